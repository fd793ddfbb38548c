"""Lazy access to the start of one file, for readers to recognize it by."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from json import detect_encoding
from typing import BinaryIO

from roclake.formats.compression import (
    ZIP_DAMAGE,
    ZIP_ENDING,
    decompressing,
    is_compressed,
    sole_member,
    unzipping,
)
from roclake.formats.listing import plain_name

HEAD_BYTES = 64 * 1024
_MAX_LAYERS = 8
_STEP_BYTES = 4096
_SQLITE_MAGIC = b"SQLite format 3\x00"
_SQLITE_SCHEMA_BYTES = 256 * 1024
# SQLite stores these two words in capitals, and a literal start is far quicker to search for.
_CREATE_TABLE = re.compile(rb"CREATE TABLE (?i:IF NOT EXISTS )?[\"`'\[]?(\w+)")


class Probe:
    def __init__(self, path: str, size: int, opener: Callable[[], BinaryIO]) -> None:
        self.path = path
        self.size = size
        """Size on disk, before any unpacking."""
        self.damage: Exception | None = None
        """The error, if decompression has failed on truncated or corrupt data."""
        self.storage_failed = False
        """Set once a read has raised OSError."""
        self._opener = opener

    @cached_property
    def name(self) -> str:
        """The base name after decompression. Only a zip is opened to find it."""
        return plain_name(self.member or self.path)

    @cached_property
    def member(self) -> str | None:
        """The member's name, if this is a single-file zip."""
        if not self.path.lower().endswith(ZIP_ENDING):
            return None
        with self._opened() as stream:
            return sole_member(self.path, stream)

    @property
    def was_read(self) -> bool:
        return "head" in vars(self)

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB, unpacked."""
        return self.read(HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        """The head as text, whatever its encoding."""
        return self.head.decode(detect_encoding(self.head), errors="replace")

    @property
    def is_sqlite(self) -> bool:
        return self.head.startswith(_SQLITE_MAGIC)

    @cached_property
    def sqlite_tables(self) -> frozenset[str]:
        """Tables that a SQLite file declares near its start, which is where profilers put them."""
        if not self.is_sqlite:
            return frozenset()
        names = _CREATE_TABLE.findall(self.read(_SQLITE_SCHEMA_BYTES))
        return frozenset(name.decode() for name in names)

    def read(self, limit: int) -> bytes:
        """Up to `limit` unpacked bytes from the start; fewer if the compression is damaged."""
        if self.member:
            data = self._read_through([], limit)
        else:
            with self._opened() as stream:
                data = stream.read(limit)
        layers = 0
        while is_compressed(data) and layers < _MAX_LAYERS:
            layers += 1
            data = self._unpack(layers, limit)
        return data

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            with self._opener() as stream:
                yield stream
        except OSError:
            self.storage_failed = True
            raise

    def _unpack(self, layers: int, limit: int) -> bytes:
        magics: list[bytes] = []
        data = b""
        for depth in range(layers + 1):
            data = self._read_through(magics, limit if depth == layers else 8)
            magics.append(data)
        return data

    def _read_through(self, magics: list[bytes], limit: int) -> bytes:
        data = bytearray()
        with ExitStack() as stack:
            stream = stack.enter_context(self._opened())
            # Read in small steps to keep the bytes that precede a truncation.
            try:
                if self.member:
                    stream = stack.enter_context(unzipping(stream, self.member))
                for magic in magics:
                    stream = stack.enter_context(decompressing(stream, magic))
                while chunk := stream.read(min(_STEP_BYTES, limit - len(data))):
                    data += chunk
            except ZIP_DAMAGE as error:
                if getattr(error, "errno", None):
                    raise
                self.damage = error
        return bytes(data)
