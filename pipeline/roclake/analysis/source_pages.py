"""Reads a range of lines from a source file, in bounded memory."""

import io
from dataclasses import dataclass
from json import detect_encoding
from typing import BinaryIO, TextIO

from roclake.settings.caps import MIB
from roclake.settings.queries import SourceCodeSettings
from roclake.support.errors import AnalysisRefused, UsageError

_CHUNK = 2**20


@dataclass(frozen=True)
class Lines:
    lines: list[str]
    total: int
    """Line ends plus one, so a file that ends in one has an empty last line."""


def read_lines(
    name: str, stream: BinaryIO, start: int, count: int, limits: SourceCodeSettings
) -> Lines:
    """`start` counts from 1. Text is decoded as a snapshot is, so both give the same lines."""
    if start < 1 or not 1 <= count <= limits.max_lines:
        cause = f"a page has 1 to {limits.max_lines} lines, counted from 1"
        raise UsageError(name, cause, "Ask for less, or raise source_code.max_lines")
    if (size := stream.seek(0, io.SEEK_END)) > limits.max_file_mib * MIB:
        cause = f"{size} bytes are over the {limits.max_file_mib:g} MiB limit of a source file"
        raise AnalysisRefused(name, cause, "Raise source_code.max_file_mib in the settings")

    def read_as(encoding: str, errors: str) -> Lines:
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, errors)
        try:
            return _page(name, text, start - 1, start - 1 + count, limits.max_page_mib)
        finally:
            text.detach()

    stream.seek(0)
    try:
        return read_as(detect_encoding(stream.read(4)), "strict")
    except UnicodeError:
        return read_as("cp1252", "replace")


def _page(name: str, text: TextIO, first: int, stop: int, max_mib: float) -> Lines:
    pieces: list[str] = []
    ends = size = 0
    while chunk := text.read(_CHUNK):
        if "\0" in chunk:
            raise AnalysisRefused(name, "it holds a NUL, so it is no text", "Map in a source file")
        before, ends = ends, ends + chunk.count("\n")
        if ends < first or before >= stop:
            continue
        parts = chunk.split("\n", stop - before)[max(first - before, 0) : stop - before]
        pieces.append("\n".join(parts))
        size += sum(len(part.encode()) for part in parts)
        if size > max_mib * MIB:
            cause = f"the page from line {first + 1} is over the {max_mib:g} MiB limit"
            remedy = "Ask for fewer lines, or raise source_code.max_page_mib in the settings"
            raise AnalysisRefused(name, cause, remedy)
    return Lines("".join(pieces).split("\n") if first <= ends else [], ends + 1)
