"""A message in a file, read in pieces that end where a field does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.protobuf import framing
from roclake.formats.toolkit.protobuf.fields import Damaged, Fields, binary, parse, repeated
from roclake.settings.caps import MIB
from roclake.support.errors import COPY_AGAIN, CaptureRefused

PIECE_BYTES = 4 * MIB
MAX_VALUE_BYTES = 128 * MIB
_BATCH_ROWS = 64 * 1024


@contextmanager
def open_message(file: LocalFile, what: str) -> Iterator["Message"]:
    """The message that fills a file. `what` names the format, as in `a JAX profile`."""
    with file.path.open("rb") as stream, refusing_damage(file, what):
        yield Message(stream, 0, file.path.stat().st_size)


@contextmanager
def refusing_damage(file: LocalFile, what: str) -> Iterator[None]:
    try:
        yield
    except Damaged as damage:
        cause = f"it cannot be read as {what}: {damage}"
        raise CaptureRefused(file.origin, cause, COPY_AGAIN) from None


class Message:
    def __init__(self, stream: BinaryIO, start: int, end: int) -> None:
        self._stream, self._start, self._end = stream, start, end

    def children(self, number: int, limit: int) -> list["Message"]:
        """The messages of a field, unread. It visits each field, so is not for a list of events."""
        found = []
        for tag, start, end in self._fields(self._start, self._end):
            if tag == number << 3 | framing.DELIMITED:
                found.append(Message(self._stream, start, end))
                if len(found) > limit:
                    raise Damaged(f"the message at byte {self._start} has over {limit} parts")
        return found

    def values(self, fields: Fields) -> dict[str, Any]:
        """Those of the fields that it has, as `parse` gives them."""
        found: dict[str, Any] = {}
        for piece in self._pieces(fields):
            for declared, value in piece.ListFields():
                if fields[declared.name].repeated:
                    found.setdefault(declared.name, []).extend(value)
                else:
                    found[declared.name] = value
        return found

    def batches(self, number: int) -> Iterator[pa.Array]:
        """The messages of a repeated field, for `decode`. No batch is empty."""
        for piece in self._pieces({"items": repeated(binary(number))}):
            for first in range(0, len(piece.items), _BATCH_ROWS):
                yield pa.array(piece.items[first : first + _BATCH_ROWS], pa.binary())

    def _pieces(self, fields: Fields) -> Iterator[Any]:
        at = self._start
        while at < self._end:
            data = self._read(at, min(at + PIECE_BYTES, self._end))
            if at + len(data) < self._end:
                data = data[: framing.whole_fields()(np.frombuffer(data, np.uint8))]
            if not data:  # one field is larger than a piece
                tag, _, end = next(self._fields(at, self._end))
                if all(field.number != tag >> 3 for field in fields.values()):
                    at = end
                    continue
                if end - at > MAX_VALUE_BYTES:
                    raise Damaged(f"the field at byte {at} is over {MAX_VALUE_BYTES // MIB} MiB")
                data = self._read(at, end)
            try:
                piece = parse(data, fields)
            except Damaged:
                for _ in self._fields(at, at + len(data)):  # which may raise a more exact cause
                    pass
                raise
            yield piece
            at += len(data)

    def _fields(self, at: int, until: int) -> Iterator[tuple[int, int, int]]:
        """Each field's tag, and the span of its value."""
        while at < until:
            header = self._read(at, min(at + framing.HEADER_BYTES, until))
            tag, start, end = framing.field_at(header, 0)
            if end == framing.INVALID:
                raise Damaged(f"it is not protobuf from byte {at}")
            if end == framing.INCOMPLETE or at + end > until:
                raise Damaged(f"it is cut short at byte {until}, in the field that starts at {at}")
            yield tag, at + start, at + end
            at += end

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(end - start)
