"""Stores schema 3.1's additions in a schema 4 file, which has no tables or columns for them.

A column becomes a key of its row's `extdata`. A row of a whole table becomes the `extdata` of an
event of its own, whose category names that table. Both kinds of table have such a category, so a
reader knows where to look.
"""

from collections.abc import Mapping
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.toolkit.arrow.columns import map_text, per_distinct
from roclake.formats.toolkit.sqlite import Kind
from roclake.schema.tables.table import INT, TEXT

CATEGORY_PREFIX = "roclake:"
WHOLE_TABLES = ("graph_launch", "hip_event", "gpu_pc_sample", "disassembly_data")
TABLES = (*WHOLE_TABLES, "kernel_dispatch", "memory_copy", "pmc_event", "info_pmc")


def packed(columns: Mapping[str, Any], extdata: pa.Array | None) -> pa.Array:
    """A JSON object for each row, of its integers and texts and of what `extdata` has."""
    members = [_member(name, column) for name, column in columns.items()]
    if extdata is not None:
        existing = map_text(extdata, lambda text: "" if text == "{}" else f",{text[1:-1]}")
        members.append(existing.cast(TEXT))
    listed = pc.binary_join_element_wise(*members, "", null_handling="replace")
    return pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(listed, 1), "}", "")


def unpacked(extdata: pa.Array, name: str, kind: Kind) -> pa.Array:
    """Extract one key from JSON written by `packed`, where every quote in a string is escaped."""
    value = r'"(?:[^"\\]|\\.)*"' if kind is Kind.TEXT else r"-?\d{1,19}"
    matches = pc.extract_regex(extdata.cast(TEXT), f'[{{,]"{name}":(?P<value>{value})[,}}]')
    found = pc.struct_field(matches, "value")
    if kind is Kind.TEXT:
        return map_text(found, _text)
    return found.cast(pa.decimal128(19)).cast(INT, safe=False).view(kind.value)


def _member(name: str, column: Any) -> Any:
    if isinstance(column, int):
        return f',"{name}":{column}'
    if pa.types.is_integer(column.type):
        values = (column.view(INT) if column.type == pa.uint64() else column).cast(TEXT)
    else:
        values = per_distinct(column, lambda text: orjson.dumps(text).decode(), TEXT)
    return pc.binary_join_element_wise(f',"{name}":', values, "")


def _text(quoted: str) -> str | None:
    try:
        return str(orjson.loads(quoted))
    except orjson.JSONDecodeError:
        return None
