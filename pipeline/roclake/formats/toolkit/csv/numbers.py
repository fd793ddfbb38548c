"""Parses numbers as spreadsheets and scripts format them. Those that lost digits are refused."""

from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

CLOCK = pa.duration("ns")
"""The type of a timestamp column. It is returned as int64, and checked for lost digits."""

_MISSING = ("", "-", "na", "n/a", "#n/a", "none", "null", "nan")
_EXACT_IN_A_DOUBLE = 2**53
_SPACERS = "[ '\u2019_\u00a0\u202f]"
_SCIENTIFIC = r"^-?\d{1,20}([.,]\d{1,20})?e\+?\d{1,2}$"
_FLOAT = r"^-?(?P<whole>\d+)[.,]?(?P<fraction>\d*)(?:e\+?(?P<exponent>\d{1,2}))?$"
_DECIMAL = r"^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_WHOLE = r"^(-?\d{1,20}|0x[0-9a-f]{1,16})$"

RESTORE = "Ingest the profiler's own file, or import it into the spreadsheet as text"
_CORRECT = "Correct that value, or ingest the profiler's own file"


class BadValue(Exception):
    """One cell cannot be read. The caller knows its file, line and column."""

    def __init__(self, row: int, problem: str, remedy: str = _CORRECT) -> None:
        super().__init__(row, problem, remedy)
        self.row, self.problem, self.remedy = row, problem, remedy


class NumberParser:
    """One per file, because earlier values can show what a comma means in later ones."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_mark: str | None = None
        self.saw_rounded = False

    def parse(self, cells: pa.Array, type: pa.DataType, *, null_rounded: bool = False) -> pa.Array:
        """Turn a column of text into `type`, or raise BadValue.

        With `null_rounded`, a whole number that lost digits is null, and sets `saw_rounded`.
        """
        with suppress(pa.ArrowInvalid):
            return cells.cast(type)
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        cells = pc.if_else(pc.is_in(cells, pa.array(_MISSING)), None, cells)
        # Spreadsheets keep a number as text by writing it as '123 or ="123".
        cells = pc.replace_substring_regex(cells, r"""^(?:'|="|\+)([^"]*)"?$""", r"\1")
        cells = pc.replace_substring_regex(cells, rf"(\d){_SPACERS}(\d\d)", r"\1\2")
        if pa.types.is_floating(type):
            return self._decimals(cells).cast(type)
        if null_rounded and (rounded := _are_rounded(cells)).true_count:
            self.saw_rounded = True
            cells = pc.if_else(rounded, None, cells)
        return _integers(cells, type, self._delimiter)

    def _decimals(self, cells: pa.Array) -> pa.Array:
        self._decimal_mark = _decimal_mark_in(cells) or self._decimal_mark
        if self._decimal_mark is None and self._delimiter != ";":
            _refuse_first(
                pc.match_substring(cells, ","),
                "may have a decimal comma or a thousands separator",
                "Save the file without thousands separators, and with decimal points",
            )
        has_commas = pc.any(pc.match_substring(cells, ",")).as_py()
        if self._decimal_mark == "," or (self._decimal_mark is None and has_commas):
            cells = pc.replace_substring(_without_groups(cells, ".", r"(,\d*)?"), ",", ".")
        else:
            cells = _without_groups(cells, ",", r"(\.\d*)?")
        _refuse_first(pc.invert(_matches(cells, _DECIMAL)), "is not a number")
        return cells


def _grouped_by(mark: str) -> str:
    return rf"-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+"


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _refuse_first(faulty: pa.Array, problem: str, remedy: str = _CORRECT) -> None:
    if (row := pc.index(faulty, True).as_py()) >= 0:
        raise BadValue(row, problem, remedy)


def _without_groups(cells: pa.Array, mark: str, fraction: str) -> pa.Array:
    grouped = _matches(cells, rf"^{_grouped_by(mark)}{fraction}$")
    return pc.if_else(grouped, pc.replace_substring(cells, mark, ""), cells)


def _decimal_mark_in(cells: pa.Array) -> str | None:
    """The decimal mark: one that cannot separate thousands, or the opposite of a repeated one."""
    for mark, other in (",.", ".,"):
        could_group = _matches(cells, rf"^{_grouped_by(mark)}(\{other}\d*)?$")
        is_decimal = pc.and_not(pc.match_substring(cells, mark), could_group)
        other_groups = _matches(cells, rf"^-?\d+\{other}\d{{3}}\{other}")
        if pc.any(pc.or_(is_decimal, other_groups)).as_py():
            return mark
    return None


def _integers(cells: pa.Array, type: pa.DataType, delimiter: str) -> pa.Array:
    cells = _written_out(cells)
    if delimiter != "," and not pc.any(_matches(cells, r"\d[.,]\d{3}[.,]\d{3}")).as_py():
        _refuse_first(
            _matches(cells, r"^-?[1-9]\d{0,2}[.,]000$"),
            "may have decimals or a thousands separator",
            "Save the file with plain whole numbers",
        )
    elif delimiter == ",":
        cells = pc.replace_substring_regex(cells, r"^(-?\d{1,3})\.000$", r"\1")
    cells = _without_groups(_without_groups(cells, ",", r"(\.0+)?"), ".", "(,0+)?")
    was_float = _matches(cells, r"^-?\d+[.,]0*$")
    cells = pc.replace_substring_regex(cells, r"[.,]0*$", "")
    _refuse_first(pc.invert(_matches(cells, _WHOLE)), "is not a whole number")
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(type)
        _refuse_first(
            pc.and_(was_float, pc.greater(numbers, pa.scalar(_EXACT_IN_A_DOUBLE, type))),
            "went through floating point, which lost its last digits",
            RESTORE,
        )
        return numbers
    return pa.array(
        [_in_range(row, cell, type) for row, cell in enumerate(cells.to_pylist())], type
    )


def _are_rounded(cells: pa.Array) -> pa.Array:
    """Scientific notation with too few digits, and floats that are too large to be exact."""
    parts = pc.extract_regex(cells, _FLOAT)
    whole, fraction, exponent = (pc.struct_field(parts, index) for index in range(3))
    exponent = pc.if_else(pc.equal(exponent, ""), "0", exponent)
    number = pc.binary_join_element_wise(whole, ".", fraction, "0e", exponent, "")
    too_short = pc.greater(exponent.cast(pa.int32()), pc.utf8_length(fraction))
    too_large = pc.greater_equal(number.cast(pa.float64()), float(_EXACT_IN_A_DOUBLE))
    is_float = pc.invert(_matches(cells, r"^-?\d+$"))
    return pc.and_(is_float, pc.or_(too_short, too_large)).fill_null(False)


def _written_out(cells: pa.Array) -> pa.Array:
    """Expand scientific notation where it still has every digit."""
    scientific = _matches(cells, _SCIENTIFIC).fill_null(False)
    expanded = []
    for row in pc.indices_nonzero(scientific).to_pylist():
        number = Decimal(cells[row].as_py().replace(",", "."))
        if int(number.as_tuple().exponent) > 0 or abs(number) > _EXACT_IN_A_DOUBLE:
            raise BadValue(row, "was rounded by a spreadsheet, so its digits are lost", RESTORE)
        expanded.append(f"{number.normalize():f}")
    return pc.replace_with_mask(cells, scientific, pa.array(expanded, pa.string()))


def _in_range(row: int, cell: str | None, type: pa.DataType) -> int | None:
    if cell is None:
        return None
    number = int(cell, 16 if cell.startswith("0x") else 10)
    signed = pa.types.is_signed_integer(type)
    if signed and 2**63 <= number < 2**64:
        # Profilers print an unset or underflowed unsigned field this way.
        return None
    lowest = -(2 ** (type.bit_width - 1)) if signed else 0
    if not lowest <= number < lowest + 2**type.bit_width:
        raise BadValue(row, "is out of range")
    return number
