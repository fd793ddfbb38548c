"""What a process loaded: its code objects, and their kernels, whether or not they ran."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Rows
from roclake.formats.rocpd import device
from roclake.formats.rocpd.arrays import unless_zero
from roclake.formats.rocpd.tableset import UNSIGNED, TableSet, fields_of, integers, texts

# Stored column -> the column of `kernel_symbols`.
SYMBOL = {
    "display_name": "recorded_name",
    "kernel_name": "mangled_name",
    "kernel_object": "descriptor_address",
    "kernarg_segment_size": "argument_bytes",
    "kernarg_segment_alignment": "argument_alignment",
    **device.SYMBOL,
}


def code_objects(tables: TableSet) -> Iterator[Rows]:
    columns = integers("id", "agent_id", "load_delta") | texts("uri", "storage_type", "extdata")
    columns |= {"load_base": UNSIGNED, "load_size": UNSIGNED}
    for batch in tables.scan("info_code_object", columns):
        own = {"code_object_id": batch["id"], "agent": tables.agents(batch["agent_id"])}
        own["loader_record"] = _unless(batch["extdata"], "{}")
        rows = pa.record_batch(fields_of(batch) | own)
        # Code object 0 stands for an unknown one.
        yield "code_objects", rows.filter(unless_zero(batch["id"]).is_valid())


def kernel_symbols(tables: TableSet) -> Iterator[Rows]:
    columns = integers("id", *SYMBOL) | texts("display_name", "kernel_name", "extdata")
    for batch in tables.scan("info_kernel_symbol", columns | {"kernel_object": UNSIGNED}):
        fields = {ours: batch[stored] for stored, ours in SYMBOL.items()}
        fields |= {name: _unless(fields[name], "") for name in ("recorded_name", "mangled_name")}
        fields["kernel_id"] = batch["id"]
        fields["code_object_id"] = unless_zero(batch["code_object_id"])
        fields["loader_record"] = _unless(batch["extdata"], "{}")
        # One without a name only gives a dispatch something to refer to.
        is_named = pc.or_(fields["recorded_name"].is_valid(), fields["mangled_name"].is_valid())
        yield "kernel_symbols", pa.record_batch(fields).filter(is_named)


def _unless(column: pa.Array, blank: str) -> pa.Array:
    plain = column.cast(pa.string())
    return pc.if_else(pc.equal(plain, blank), None, plain)
