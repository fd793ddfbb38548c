"""Events of the GPU driver (KFD). They are regions, with their details as JSON in the event."""

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd.tableset import TEXT, TableSet, fields_of
from roclake.formats.rocprofv3 import records
from roclake.schema.tables.table import INT, UINT


def events(tables: TableSet, regions: pa.RecordBatch) -> Rows:
    details = tables.value("event", regions["event_id"], "extdata", TEXT).cast(pa.string())
    columns = fields_of(regions)
    for name in ("agent", "src_agent", "dst_agent"):
        columns[name] = tables.agents(_number(details, f"{name}_id").cast(INT, safe=False))
    columns["address"] = _number(details, "(?:start_)?address")
    columns["end_address"] = _number(details, "end_address")
    columns["dropped"] = _number(details, "count").cast(INT, safe=False)
    return records.kfd_events(columns)


def _number(details: pa.Array, key: str) -> pa.Array:
    """Each event has its own JSON, too many to parse one by one."""
    found = pc.extract_regex(details, rf'"{key}"\s*:\s*(?P<digits>\d{{1,19}})\b')
    return pc.struct_field(found, "digits").cast(UINT)
