"""The captures whose sources need no work. There can be millions, so they are kept compressed."""

import base64
from collections.abc import Sequence
from typing import NamedTuple, Self

import orjson
import zstandard


class UnchangedCapture(NamedTuple):
    source: str
    capture_id: str | None
    format: str
    location: str
    label_files: dict[str, str]
    """The label file that gives it each key."""


class Unchanged(NamedTuple):
    """Those of one part of a source tree."""

    captures: int
    packed: str

    @classmethod
    def of(cls, captures: Sequence[UnchangedCapture]) -> Self:
        packed = zstandard.compress(orjson.dumps(list(map(tuple, captures))), 1)
        return cls(len(captures), base64.b64encode(packed).decode())

    def unpack(self) -> list[UnchangedCapture]:
        rows = orjson.loads(zstandard.decompress(base64.b64decode(self.packed)))
        return [UnchangedCapture(*row) for row in rows]
