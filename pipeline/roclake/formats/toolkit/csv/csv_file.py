"""Reads one CSV file as typed batches.

Each block is parsed by Arrow. If that fails, Arrow reads the cells as text and `NumberParser`
converts them. If that fails too, `RowSplitter` splits the block row by row.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from json import detect_encoding
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from roclake.formats.toolkit.csv.blocks import BLOCK_BYTES, line_blocks
from roclake.formats.toolkit.csv.digits import KEPT_DIGITS, LastDigits
from roclake.formats.toolkit.csv.header import Header, Signature, find_header
from roclake.formats.toolkit.csv.numbers import CLOCK, RESTORE, BadValue, NumberParser
from roclake.formats.toolkit.csv.rows import BadRow, RowSplitter
from roclake.settings.caps import MIB
from roclake.support.errors import COPY_AGAIN, CaptureRefused

_HEAD_BYTES = 2 * MIB
_TAIL_BYTES = 256 * 1024
_TOTALS = re.compile(rb"(grand )?totals?:?|sum:?", re.IGNORECASE)
_PEEK_BYTES = 64 * 1024
_SHOWN_CHARACTERS = 40
_REPLACEMENT = "\ufffd"


class CsvFile:
    def __init__(
        self,
        path: Path,
        origin: str,
        *signatures: Signature,
        warnings: list[str] | None = None,
        written_quoted: bool = False,
    ) -> None:
        """Find the header that has any one signature. `origin` is the name that errors give.

        `written_quoted` says that every version of the profiler puts quotes in the header.
        """
        self.path, self.origin = path, origin
        self.warnings = [] if warnings is None else warnings
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        header = find_header(head.decode(detect_encoding(head), errors="replace"), *signatures)
        if header is None:
            raise CaptureRefused(
                origin,
                f"no line near its start has the columns {', '.join(signatures[0])}",
                "Restore the header line, or ingest the profiler's own file",
            )
        if not header.line_end:
            raise CaptureRefused(origin, f"it stops in its header, line {header.line}", COPY_AGAIN)
        self.header: Header = header
        self.resaved = written_quoted and not header.quoted
        self.times_optional = False
        """Set it if rows are useful without times. Rounded times are then null, not refused."""
        self.lost_times = False
        """Whether rounded timestamps were found."""

    def batches(
        self,
        columns: Mapping[str, pa.DataType],
        *,
        free_text: str | None = None,
        block_bytes: int | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Yield at least one batch of those `columns` that the file has, under the names given.

        Types are integers, floats, CLOCK, and plain or dictionary strings. An empty cell is null.
        `free_text` names the column, if any, in which the writer may not have doubled quotes.
        A small `block_bytes` makes reading only the first batch cheap.
        """
        clocks = [name for name, type in columns.items() if type == CLOCK and name in self.header]
        are_truncated = self.times_optional and clocks and self._are_truncated(clocks, free_text)
        for batch in _CsvPass(self, columns, free_text).batches(self._blocks(block_bytes)):
            yield _without_values(batch, clocks) if are_truncated else batch

    def lose_times(self) -> None:
        self.lost_times = True
        self.warn(
            "a spreadsheet rounded timestamps. They are NULL, so their rows have no duration or "
            "rate. For times, ingest the profiler's own file"
        )

    def _are_truncated(self, clocks: list[str], free_text: str | None) -> bool:
        """Detect timestamps truncated to 15 digits. Stops at the first precise timestamp."""
        look = _CsvPass(self, dict.fromkeys(clocks, CLOCK), free_text)
        for batch in look.batches(self._blocks(_PEEK_BYTES)):
            latest = max(pc.max(column).as_py() or 0 for column in batch.columns)
            if look.digits.are_precise or (latest < 10**KEPT_DIGITS and not look.digits.example):
                return False
        return look.digits.are_truncated

    def _blocks(self, block_bytes: int | None) -> Iterator[bytes]:
        return line_blocks(self.path, self.origin, self.header, block_bytes or BLOCK_BYTES)

    def warn(self, problem: str) -> None:
        message = f"In {self.origin.rpartition('/')[2]}, {problem}."
        if message not in self.warnings:
            self.warnings.append(message)


def _without_values(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    for name in names:
        batch = batch.set_column(
            batch.schema.get_field_index(name), name, pa.nulls(len(batch), pa.int64())
        )
    return batch


def _is_text(type: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(type) or pa.types.is_string(type))


class _CsvPass:
    """One pass over a file, from its first row to its last."""

    def __init__(
        self, file: CsvFile, columns: Mapping[str, pa.DataType], free_text: str | None
    ) -> None:
        self._file, self._header = file, file.header
        found = {name: self._header.position(name) for name in columns}
        self._positions = {name: at for name, at in found.items() if at is not None}
        self._clocks = [at for name, at in self._positions.items() if columns[name] == CLOCK]
        self._schema = pa.schema(
            (name, pa.int64() if columns[name] == CLOCK else columns[name])
            for name in self._positions
        )
        self._free_text = self._header.position(free_text) if free_text else None
        self._line = self._header.line + 1
        self._numbers = NumberParser(self._header.delimiter)
        self.digits = LastDigits(resaved=file.resaved)
        self._bad_bytes = 0

    def batches(self, blocks: Iterator[bytes]) -> Iterator[pa.RecordBatch]:
        block = next(blocks, b"")
        if not block:
            yield pa.RecordBatch.from_pylist([], self._schema)
        while block:
            following = next(blocks, b"")
            batch, unfinished = self._parse(block, final=not following)
            self.digits.see(batch[n] for n, at in self._positions.items() if at in self._clocks)
            yield batch
            self._line += _count_lines(block) - _count_lines(unfinished)
            block = unfinished + following
        if self._bad_bytes:
            reading = "were read as Windows-1252" if self._saved_on_windows else "became U+FFFD"
            self._file.warn(f"{self._bad_bytes} bytes that are not UTF-8 {reading}")
        self._require_every_digit()

    def _require_every_digit(self) -> None:
        loss = f"its timestamps to {KEPT_DIGITS} digits, as in {self.digits.example}"
        if self._numbers.saw_rounded or (self.digits.are_truncated and self._file.times_optional):
            self._file.lose_times()
        elif self.digits.are_truncated:
            raise CaptureRefused(self._file.origin, f"a spreadsheet cut {loss}", RESTORE)
        elif self.digits.may_be_truncated:
            self._file.warn(f"either the clock is coarse or a spreadsheet cut {loss}")

    def _parse(self, block: bytes, *, final: bool) -> tuple[pa.RecordBatch, bytes]:
        if final:
            block = self._without_totals(block)
        if block.endswith(b"\n"):
            for typed in (True, False):
                with suppress(pa.ArrowInvalid, BadValue):
                    batch = self._parse_with_arrow(block, typed=typed)
                    if self._has_suspect_text(batch):
                        break
                    return _without_blank_rows(batch), b""
        return self._row_by_row(block, final=final)

    def _without_totals(self, block: bytes) -> bytes:
        """Drop a final totals row. Unlike a kernel named `total`, it has empty cells."""
        tail = block[-_TAIL_BYTES:].rstrip()
        start = tail.rfind(b"\n") + 1
        cells = [cell.strip(b'" ') for cell in tail[start:].split(self._header.delimiter.encode())]
        if not (_TOTALS.fullmatch(cells[0]) and b"" in cells[: len(self._header.names)]):
            return block
        self._file.warn("the last row holds totals and was left out")
        return block[: max(len(block) - _TAIL_BYTES, 0) + start]

    def _parse_with_arrow(self, block: bytes, *, typed: bool) -> pa.RecordBatch:
        wanted = [str(at) for at in self._positions.values()]
        types = self._schema.types if typed else [pa.string()] * len(wanted)
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=[str(at) for at in range(len(self._header.names))],
                block_size=len(block) + 1,
                use_threads=False,
            ),
            csv.ParseOptions(delimiter=self._header.delimiter, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict(zip(wanted, types, strict=True)),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        arrays = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        return pa.record_batch(arrays, schema=self._schema) if typed else self._convert(arrays)

    def _has_suspect_text(self, batch: pa.RecordBatch) -> bool:
        """Arrow accepts unescaped quotes and padding silently, but leaves them in the values."""
        for column in batch.columns:
            if _is_text(column.type):
                texts = column.dictionary if pa.types.is_dictionary(column.type) else column
                if pc.any(pc.match_substring(texts, '"')).as_py():
                    return True
                if not pc.ascii_trim_whitespace(texts).equals(texts):
                    return True
        return False

    def _convert(self, columns: list[pa.Array]) -> pa.RecordBatch:
        arrays = []
        for field, cells in zip(self._schema, columns, strict=True):
            if _is_text(field.type):
                arrays.append(cells.cast(field.type))
                continue
            optional = self._file.times_optional and self._positions[field.name] in self._clocks
            try:
                arrays.append(self._numbers.parse(cells, field.type, null_rounded=optional))
            except BadValue as bad:
                shown = cells[bad.row].as_py()[:_SHOWN_CHARACTERS]
                problem = f"{field.name} {shown!r} {bad.problem}"
                raise BadValue(bad.row, problem, bad.remedy) from None
        return pa.record_batch(arrays, schema=self._schema)

    def _row_by_row(self, block: bytes, *, final: bool) -> tuple[pa.RecordBatch, bytes]:
        text = self._decode(block)
        try:
            rows = self._splitter.split(text, final=final)
        except BadRow as bad:
            raise self._bad_row_error(bad) from None
        if rows.cells and not block.endswith(b"\n"):
            self._require_whole(rows.cells[-1], text, self._line + rows.lines[-1])
        columns = [
            pa.array([cells[at] or None for cells in rows.cells], pa.string())
            for at in self._positions.values()
        ]
        try:
            batch = self._convert(columns)
        except BadValue as bad:
            cause = f"line {self._line + rows.lines[bad.row]}: {bad.problem}"
            raise CaptureRefused(self._file.origin, cause, bad.remedy) from None
        lines = rows.unfinished_lines
        unfinished = b"\n".join(block.rsplit(b"\n", lines + 1)[-lines - 1 :]) if lines else b""
        return _without_blank_rows(batch), unfinished

    @cached_property
    def _splitter(self) -> RowSplitter:
        return RowSplitter(self._header, self._free_text)

    @property
    def _saved_on_windows(self) -> bool:
        return self._header.line_end != "\n" or not self._header.quoted

    def _decode(self, block: bytes) -> str:
        with suppress(UnicodeDecodeError):
            return block.decode()
        text = block.decode(errors="surrogateescape")
        text, count = re.subn("[\udc80-\udcff]", self._replace_byte, text)
        self._bad_bytes += count
        return text

    def _replace_byte(self, escaped: re.Match[str]) -> str:
        byte = escaped[0].encode(errors="surrogateescape")
        return byte.decode("cp1252", errors="replace") if self._saved_on_windows else _REPLACEMENT

    def _require_whole(self, cells: list[str], text: str, line: int) -> None:
        """Refuse a truncated last row. A missing line feed is no proof: editors drop it too."""
        at = len(self._header.names) - 1
        if text.endswith(('"', "\r")) or at >= len(cells):
            return
        last = cells[at]
        longest_clock = max((len(cells[clock]) for clock in self._clocks), default=0)
        if not last or (at in self._clocks and last != "0" and len(last) < longest_clock):
            cause = f"line {line} is cut short in its last field, {self._header.names[at]}"
            raise CaptureRefused(self._file.origin, cause, COPY_AGAIN)
        if at not in self._clocks:
            self._file.warn(f"line {line} has no line end, so its last value may be cut short")

    def _bad_row_error(self, bad: BadRow) -> CaptureRefused:
        line, width = self._line + bad.line, self._splitter.width
        if bad.fields < width and bad.last:
            cause = f"line {line} is cut short after {bad.fields} of {width} fields"
            return CaptureRefused(self._file.origin, cause, COPY_AGAIN)
        return CaptureRefused(
            self._file.origin,
            f"line {line} has {bad.fields} readable fields where the header has {width}",
            "Correct or delete that line, or ingest the profiler's own file",
        )


def _count_lines(block: bytes) -> int:
    """Four times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not batch.num_columns or not all(column.null_count for column in batch.columns):
        return batch
    filled = batch.column(0).is_valid()
    for column in batch.columns[1:]:
        filled = pc.or_(filled, column.is_valid())
    return batch.filter(filled)
