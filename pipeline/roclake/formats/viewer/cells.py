"""Parses numbers from the viewer's display text. Text that does not parse gives NULL."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from roclake.schema.tables.table import INT, TEXT, UINT

_LARGEST_UNSIGNED = str(2**64 - 1)


def integer_in(texts: Any, pattern: str = "^{}$") -> Any:
    """The integer at the `{}` of `pattern`."""
    found = pc.extract_regex(texts, pattern.replace("{}", "(?P<n>-?[0-9]{1,18})"))
    return pc.struct_field(found, "n").cast(INT)


def last_integer(texts: Any) -> Any:
    """Of `2`, `Agent 2` or `<guid>:2`."""
    return integer_in(texts, "(?:^|[ :]){}$")


def unsigned(texts: Any) -> Any:
    """Decimal, or hexadecimal after `0x`."""
    is_short = pc.match_substring_regex(texts, "^([0-9]{1,19}|0x[0-9a-fA-F]{1,16})$")
    is_long = pc.match_substring_regex(texts, "^[0-9]{20}$")
    fits = pc.or_(is_short, pc.and_(is_long, pc.less_equal(texts, _LARGEST_UNSIGNED)))
    return null_unless(fits, texts).cast(UINT)


def signed(numbers: Any) -> Any:
    return null_unless(pc.less(numbers, pa.scalar(2**63, UINT)), numbers).cast(INT)


def real(texts: Any) -> Any:
    is_number = pc.match_substring_regex(texts, r"^-?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$")
    return null_unless(is_number, texts).cast(pa.float64())


def null_if(texts: Any, placeholder: str = "") -> Any:
    return null_unless(pc.not_equal(texts, pa.scalar(placeholder, TEXT)), texts)


def null_unless(condition: Any, values: Any) -> Any:
    return pc.if_else(condition, values, pa.scalar(None, values.type))
