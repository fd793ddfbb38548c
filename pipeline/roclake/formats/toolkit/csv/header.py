"""Finding a table's header among the first lines of a file."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

Signature = Collection[str]
"""Names that a header must have. Their order, case and spacing do not matter."""

MAX_LINES_ABOVE = 200
_DELIMITERS = ",;\t|"
_LINE_END = re.compile(r"\r*\n|\r")
_FILLERS = (" ", "_", "-", '"', "#", "\t", "\xa0", "\ufeff")


def column_key(name: str) -> str:
    """A column name normalized to ignore case and spacing."""
    for filler in _FILLERS:
        name = name.replace(filler, "")
    return name.lower()


_name_key = lru_cache(maxsize=1024)(column_key)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    """As written, without quotes and padding."""
    delimiter: str
    line: int
    """From 1."""
    line_end: str
    """Empty if the text stops with the header."""
    quoted: bool

    def __contains__(self, name: str) -> bool:
        return self.position(name) is not None

    def has(self, signature: Signature) -> bool:
        return all(name in self for name in signature)

    def position(self, name: str) -> int | None:
        """The column of that exact name, else the first that differs only in case and spacing."""
        exact = self._by_name.get(name)
        return self._by_key.get(_name_key(name)) if exact is None else exact

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: at for at, name in reversed(list(enumerate(self.names)))}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {_name_key(name): at for at, name in reversed(list(enumerate(self.names)))}


def find_header(
    text: str, *signatures: Signature, lines_above: int = MAX_LINES_ABOVE
) -> Header | None:
    """The first line that has all the names of any one signature. Title lines may precede it."""
    wanted = _present([_keys(tuple(signature)) for signature in signatures], _normalized(text))
    if not wanted:
        return None
    start = 0
    for number in range(1, lines_above + 2):
        end = _LINE_END.search(text, start)
        line = text[start : end.start() if end else None]
        normalized = column_key(line)
        possible = _present(wanted, normalized)
        # A line of JSON can contain all the names, and is slow to split.
        if possible and not normalized.startswith("{"):
            for delimiter in _DELIMITERS:
                names = _split(line, delimiter)
                header = Header(names, delimiter, number, end[0] if end else "", '"' in line)
                if any(map(header.has, possible)):
                    return header
        if end is None:
            break
        start = end.end()
    return None


def first_cell(text: str, header: Header, name: str) -> str | None:
    """One cell of the line under the header, without validation."""
    lines = _LINE_END.split(text, header.line + 1)
    cells = _split(lines[header.line], header.delimiter) if len(lines) > header.line + 1 else ()
    at = header.position(name)
    return cells[at] if at is not None and len(cells) == len(header.names) else None


def _present(wanted: list[tuple[str, ...]], normalized: str) -> list[tuple[str, ...]]:
    return [keys for keys in wanted if all(key in normalized for key in keys)]


@lru_cache(maxsize=1)
def _normalized(text: str) -> str:
    """Cached, because every reader searches the same text in turn."""
    return column_key(text)


@lru_cache(maxsize=256)
def _keys(signature: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(column_key(name) for name in signature)


def _split(line: str, delimiter: str) -> tuple[str, ...]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return ()
    return tuple(cell.strip().lstrip("\ufeff").strip('"') for cell in cells)
