"""Finds, in one pass, where the large arrays and objects of a JSON text can be split."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from roclake.formats.toolkit.json import scanning
from roclake.formats.toolkit.json.columns import Malformed
from roclake.formats.toolkit.json.compiling import fastest

SPACE = bytes(range(1, 33))


class Piece(NamedTuple):
    """Adjacent children of a container, without the commas or brackets around them."""

    start: int
    end: int
    children: int


class Outline:
    def __init__(self, start: int, piece_bytes: int, deepest: int = scanning.MAX_DEPTH) -> None:
        self.pieces: dict[int, list[Piece]] = defaultdict(list)
        """The pieces of each container of `piece_bytes` or more, by its start offset."""
        self.root: int | None = None
        self.end: int | None = None
        """The offset after the root's closing bracket, once it has been read."""
        self._position = start
        self._limits = (piece_bytes, deepest)
        self._state = np.zeros(4, np.int64)
        self._stack = np.zeros((scanning.MAX_DEPTH, 5), np.int64)
        self._cuts = np.empty((4096, 3), np.int64)

    def feed(self, chunk: bytes) -> None:
        if self.root is None:
            chunk = self._skip_space(chunk)
            if chunk[:1] not in b"[{":
                raise Malformed("the text is not a JSON object or array", self._position)
            self.root = self._position if chunk else None
        while chunk and self.end is None:
            chunk = chunk[self._scan(chunk) :]
        if self._skip_space(chunk):
            raise Malformed("other text follows the JSON value", self._position)

    def _skip_space(self, chunk: bytes) -> bytes:
        rest = chunk.lstrip(SPACE)
        self._position += len(chunk) - len(rest)
        return rest

    def _scan(self, chunk: bytes) -> int:
        taken = fastest(scanning.outline)(
            chunk, self._position, *self._limits, self._state, self._stack, self._cuts
        )
        if taken < 0:
            too_deep = f"the JSON nests over {scanning.MAX_DEPTH} deep"
            what = too_deep if chunk[~taken] in b"[{" else "the text is not valid JSON"
            raise Malformed(what, self._position + ~taken)
        for container, end, children in self._cuts[: self._state[scanning.CUTS]].tolist():
            pieces = self.pieces[container]
            pieces.append(Piece((pieces[-1].end if pieces else container) + 1, end, children))
        self._position += taken
        if self._state[scanning.DEPTH] == 0:
            self.end = self._position
        return taken
