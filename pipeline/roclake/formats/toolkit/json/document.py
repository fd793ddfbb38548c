"""A JSON file whose values stay on disk until they are read."""

import codecs
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import pyarrow as pa

from roclake.formats.toolkit.json import compiling
from roclake.formats.toolkit.json.columns import Malformed, Shredder
from roclake.formats.toolkit.json.fields import Field
from roclake.formats.toolkit.json.outline import SPACE, Outline, Piece
from roclake.settings.caps import MIB
from roclake.support.errors import COPY_AGAIN, CaptureRefused

PIECE_BYTES = 4 * MIB
MAX_VALUE_BYTES = 32 * MIB
MAX_MEMBERS = 100_000
_HEAD_BYTES = 64 * 1024
_KEY = re.compile(rb'[\x01- ]*("(?:[^"\\]|\\.)*+")[\x01- ]*:', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRAY_BACKSLASH = re.compile(rb'\\[^"/bfnrtu]')


class InvalidJson(CaptureRefused):
    """The text is not JSON, or not of the shape that was asked for."""


class CutShort(InvalidJson):
    """The text ends before its root value does."""


@contextmanager
def open_json(
    path: Path, origin: str, scratch: Path | None = None, piece_bytes: int = PIECE_BYTES
) -> Iterator["Document"]:
    """Open a file whose root is an object or an array. Errors name it as `origin`."""
    with ExitStack() as stack:
        stream: BinaryIO = stack.enter_context(path.open("rb"))
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0)
        if not encoding.startswith("utf-8"):
            text = stack.enter_context(io.TextIOWrapper(stream, encoding, "replace", newline=""))
            recoded = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            shutil.copyfileobj(text, codecs.getwriter("utf-8")(recoded))
            recoded.seek(0)
            stream = recoded
        yield Document(stream, origin, piece_bytes)


class Document:
    def __init__(self, stream: BinaryIO, origin: str, piece_bytes: int) -> None:
        self.origin = origin
        self.replaced_bytes = 0
        """Bytes of the whole file that are not UTF-8. They read as U+FFFD."""
        self.stray_backslashes = 0
        """Backslashes that start no valid escape. They are kept as written."""
        self._descriptor = stream.fileno()
        compiling.expect(os.fstat(self._descriptor).st_size)
        outline = Outline(stream.tell(), piece_bytes)
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        open_escape = b""
        while chunk := stream.read(min(piece_bytes, MIB)):
            with self.refusing():
                outline.feed(chunk)
            if open_escape or b"\\" in chunk:
                escapes = (open_escape + chunk).replace(b"\\\\", b"")
                self.stray_backslashes += len(_STRAY_BACKSLASH.findall(escapes))
                open_escape = b"\\" if escapes.endswith(b"\\") else b""
            if not chunk.isascii() or decoder.getstate()[0]:
                self.replaced_bytes += _SURROGATE.subn("", decoder.decode(chunk))[1]
        if outline.root is None or outline.end is None:
            cause = f"the JSON is cut short at byte {stream.tell()}"
            raise CutShort(origin, cause, COPY_AGAIN)
        self.pieces = dict(outline.pieces)
        self.root = Node(self, outline.root, outline.end, "the document")

    @property
    def warnings(self) -> list[str]:
        name = self.origin.rpartition("/")[2]
        faults = {
            "bytes that are not UTF-8 became U+FFFD": self.replaced_bytes,
            "backslashes that start no escape were kept as written": self.stray_backslashes,
        }
        return [f"In {name}, {count} {what}." for what, count in faults.items() if count]

    def read(self, start: int, end: int) -> bytes:
        # Not mmap: a file that shrinks under a mapping kills the process.
        if end - start > MAX_VALUE_BYTES:
            raise CaptureRefused(
                self.origin,
                f"the single value at byte {start} is over {MAX_VALUE_BYTES // MIB} MiB",
                "Check that the file is as the profiler wrote it",
            )
        return os.pread(self._descriptor, end - start, start)

    def refusal(self, what: str, position: int) -> CaptureRefused:
        return InvalidJson(self.origin, f"at byte {position}, {what}", COPY_AGAIN)

    @contextmanager
    def refusing(self, base: int = 0) -> Iterator[None]:
        try:
            yield
        except Malformed as error:
            raise self.refusal(error.what, base + error.position) from None


class Node:
    """One value. Using it as the wrong type, or reading a missing key, refuses the capture."""

    def __init__(self, document: Document, start: int, end: int, label: str) -> None:
        self._document = document
        self._start, self._end = start, end
        self.label = label

    @property
    def is_object(self) -> bool:
        return self._document.read(self._start, self._start + 1) == b"{"

    @property
    def is_array(self) -> bool:
        return self._document.read(self._start, self._start + 1) == b"["

    def load(self) -> Any:
        """The value as Python objects. For small values only: over 32 MiB is refused."""
        return self._parse(self._document.read(self._start, self._end), self._start)

    def __getitem__(self, key: str) -> "Node":
        if key not in self.members:
            raise self._refusal(f"has no {key!r}")
        return self.members[key]

    def get(self, *keys: str) -> "Node | None":
        """The value under a series of keys, or None if there is no such path."""
        node = self
        for key in keys:
            if not node.is_object or key not in node.members:
                return None
            node = node.members[key]
        return node

    @cached_property
    def members(self) -> Mapping[str, "Node"]:
        if not self.is_object:
            raise self._refusal("is not an object")
        if self.count > MAX_MEMBERS:
            raise self._refusal(f"has over {MAX_MEMBERS} keys")
        members = {}
        for start, end, _ in self._children():
            match = _KEY.match(self._document.read(start, min(end, start + _HEAD_BYTES)))
            if not match:
                raise self._document.refusal("the text is not valid JSON", start)
            key = self._parse(match[1], start)
            members[key] = self._child(start + match.end(), end, repr(key))
        return members

    def elements(self) -> Iterator["Node"]:
        """Each element of a short array. `tables` is for long ones."""
        self._require_array()
        for start, end, _ in self._children():
            yield self._child(start, end, f"an element of {self.label}")

    @property
    def count(self) -> int:
        """The number of elements or members, without parsing them."""
        return sum(piece.children for piece in self._pieces)

    def tables(self, fields: Mapping[str, Field]) -> Iterator[pa.Table]:
        """A row per element, in tables of a few MiB of text each. An empty array gives none."""
        self._require_array()
        shredder = Shredder(fields)
        for start, end, children in self._pieces:
            with self._document.refusing(start):
                table = shredder.table(self._document.read(start, end), children)
            if len(table) != children:
                raise self._document.refusal("the text is not valid JSON", end)
            yield table

    def table(self, fields: Mapping[str, Field]) -> pa.Table:
        """All the rows of `tables` at once."""
        schema = pa.schema([(name, field.type) for name, field in fields.items()])
        return pa.concat_tables(list(self.tables(fields)) or [schema.empty_table()])

    @cached_property
    def _pieces(self) -> list[Piece]:
        if not (self.is_array or self.is_object):
            raise self._refusal("is not a list")
        pieces = self._document.pieces.get(self._start)
        if pieces is None:
            # A piece as long as the container leaves it whole, and counts its children.
            data = self._document.read(self._start, self._end).rstrip(SPACE)
            pieces = self._cut(data, self._start, len(data) - 1)
        elif self._document.read(pieces[-1].end + 1, self._end).strip(SPACE):
            raise self._document.refusal("other text follows the JSON value", pieces[-1].end + 1)
        if len(pieces) == 1 and self._first_text(pieces[0].start, pieces[0].end) is None:
            return []
        return pieces

    def _children(self) -> Iterator[Piece]:
        for piece in self._pieces:
            if piece.children == 1:
                yield piece
            else:
                data = self._document.read(piece.start, piece.end)
                yield from self._cut(b"[%b]" % data, piece.start - 1, 1)

    def _cut(self, container: bytes, start: int, piece_bytes: int) -> list[Piece]:
        outline = Outline(start, piece_bytes, deepest=1)
        with self._document.refusing():
            outline.feed(container)
        if outline.end is None:
            raise self._refusal("changed while it was read")
        return outline.pieces[start]

    def _child(self, start: int, end: int, label: str) -> "Node":
        first = self._first_text(start, end)
        if first is None:
            raise self._document.refusal("the text is not valid JSON", end)
        return Node(self._document, first, end, label)

    def _first_text(self, start: int, end: int) -> int | None:
        for at in range(start, end, 4096):
            data = self._document.read(at, min(end, at + 4096))
            if rest := data.lstrip(SPACE):
                return at + len(data) - len(rest)
        return None

    def _parse(self, data: bytes, start: int) -> Any:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(data)
        # The standard parser also takes NaN, raw control characters and half a surrogate pair.
        decoded = data.decode(errors="replace")
        try:
            value = json.loads(decoded, strict=False)
        except RecursionError:
            raise self._document.refusal("the JSON is nested too deeply", start) from None
        except ValueError as error:
            before = decoded[: getattr(error, "pos", 0)].encode()
            raise self._document.refusal(
                "the text is not valid JSON", start + len(before)
            ) from None
        return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))

    def _require_array(self) -> None:
        if not self.is_array:
            raise self._refusal("is not a list")

    def _refusal(self, what: str) -> CaptureRefused:
        return self._document.refusal(f"{self.label} {what}", self._start)
