"""Parses the ROCTx ranges that PyTorch's `emit_nvtx` writes for operators.

An example: `aten::mm, seq = 7, op_id = 12, sizes = [[8, 64], [64, 32]], input_op_ids = [...]`.
"""

from functools import lru_cache

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.toolkit.arrow.columns import Column, encoded, map_text

OPERATOR_RANGE = r"^(aten|autograd|c10d|prims?|_\w+)::|, (seq|op_id) = \d"
_DETAILS = r"(?s), (seq|op_id|sizes|input_op_ids) = .*"
_SIZES = r", sizes = (?P<sizes>\[[][0-9, ]*\])"


def operator_columns(ranges: Column) -> dict[str, pa.Array]:
    """The `name` and `input_dims` of each range. Any other text is a name as it stands."""
    # Each text has its own op_id, so there may be as many distinct texts as rows.
    coded = encoded(ranges)
    names = pc.replace_substring_regex(coded.dictionary, _DETAILS, "").dictionary_encode()
    sizes = pc.struct_field(pc.extract_regex(coded.dictionary, _SIZES), "sizes")
    return {
        "name": names.take(coded.indices),
        "input_dims": compact_lists(sizes).take(coded.indices),
    }


def compact_lists(texts: Column) -> pa.DictionaryArray:
    """JSON lists without spaces. Any other text gives NULL."""
    return map_text(texts, _compact_list)


@lru_cache(maxsize=4096)
def _compact_list(text: str) -> str | None:
    try:
        value = orjson.loads(text)
        return orjson.dumps(value).decode() if isinstance(value, list) else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
