"""Splits rows that a strict CSV parser rejects. Used only for blocks that have such a row."""

import re
from dataclasses import dataclass, field

from roclake.formats.toolkit.csv.header import Header, column_key

_MAX_LINES_IN_A_ROW = 200


class BadRow(Exception):
    """A row that cannot be parsed. `line` counts from 0 within the block."""

    def __init__(self, line: int, fields: int, *, last: bool) -> None:
        super().__init__(line, fields, last)
        self.line, self.fields, self.last = line, fields, last


@dataclass
class SplitRows:
    cells: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Where each row starts, from 0 within the block."""
    unfinished_lines: int = 0
    """Lines at the end whose row goes on in the next block."""


class RowSplitter:
    def __init__(self, header: Header, free_text: int | None) -> None:
        """`free_text` is the column in which quotes may not have been doubled."""
        self._delimiter = header.delimiter
        self._free_text = free_text
        # A spreadsheet may pad the header, or the rows, with empty cells.
        self.width = max(at for at, name in enumerate(header.names) if name) + 1
        self._header_key = self._key(self._delimiter.join(header.names))
        mark = re.escape(self._delimiter)
        self._cell = re.compile(rf' *"((?:[^"]++|"")*+)" *(?={mark}|\Z)|(?! *")([^{mark}\n]*+)')
        plain = rf'(?:"[^"\n]*+"|"{{4}}|[^"{mark}\n]*+)'
        before = free_text or 0
        after = max(self.width - before - 1, 0)
        self._around_text = re.compile(
            rf'((?:{plain}{mark}){{{before}}})"(.*)"((?:{mark}{plain}){{{after}}})', re.DOTALL
        )

    def split(self, text: str, *, final: bool) -> SplitRows:
        lines = text.removesuffix("\n").split("\n")
        rows = SplitRows()
        at = 0
        while at < len(lines):
            if self._is_skipped(lines[at]):
                at += 1
                continue
            cells, end = self._row_from(lines, at)
            if cells is None:
                if end == len(lines) and not final:
                    rows.unfinished_lines = end - at
                    break
                last = final and (end == len(lines) or not "".join(lines[at + 1 :]).strip())
                raise BadRow(at, self._count_fields(lines[at]), last=last)
            rows.cells.append(cells)
            rows.lines.append(at)
            at = end
        return rows

    def cells_of(self, row: str) -> list[str] | None:
        """The cells of one whole row, or None if it is not one."""
        row = row.rstrip("\r")
        cells, whole = self._standard(row)
        if whole and len(cells) >= self.width and not any(cells[self.width :]):
            return cells
        return self._undoubled(row)

    def _row_from(self, lines: list[str], start: int) -> tuple[list[str] | None, int]:
        """Join lines until they form a row, since a name may contain line breaks."""
        end = start + 1
        cells = self.cells_of(lines[start])
        while cells is None and '"' in lines[start] and end < len(lines):
            if end - start >= _MAX_LINES_IN_A_ROW or self._is_complete_row(lines[end]):
                break
            end += 1
            cells = self.cells_of("\n".join(lines[start:end]))
        return cells, end

    def _is_complete_row(self, line: str) -> bool:
        """A complete row is never treated as the continuation of a damaged one."""
        closes_a_quote = line.count('"') % 2 == 1
        return bool(self._undoubled(line.rstrip("\r")) if closes_a_quote else self.cells_of(line))

    def _standard(self, row: str) -> tuple[list[str], bool]:
        """The cells before the first quoting error, and whether the whole row parsed."""
        if '"' not in row and "\n" not in row:
            return [cell.strip() for cell in row.split(self._delimiter)], True
        cells, at = [], 0
        while match := self._cell.match(row, at):
            cells.append(match[2].strip() if match[1] is None else match[1].replace('""', '"'))
            at = match.end()
            if not row.startswith(self._delimiter, at):
                return cells, at == len(row)
            at += 1
        return cells, False

    def _undoubled(self, row: str) -> list[str] | None:
        """Parse a row with unescaped quotes: match cells from both ends, and the rest is text."""
        match = None if self._free_text is None else self._around_text.fullmatch(row)
        if match is None:
            return None
        before, after = self._standard(match[1])[0][:-1], self._standard(match[3])[0][1:]
        cells = [*before, match[2], *after]
        return cells if len(cells) == self.width else None

    def _count_fields(self, line: str) -> int:
        return len(self._standard(line.rstrip("\r").removesuffix(self._delimiter))[0])

    def _is_skipped(self, line: str) -> bool:
        """A blank row, a comment, a Markdown code fence or a repeated header."""
        is_blank = not line.strip(f' \t\r\x1a"{self._delimiter}') and line.count('"') % 2 == 0
        return is_blank or line.startswith(("#", "```")) or self._key(line) == self._header_key

    def _key(self, line: str) -> str:
        return column_key(line).rstrip(f"\r{self._delimiter}")
