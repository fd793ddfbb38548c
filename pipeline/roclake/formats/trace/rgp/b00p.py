"""The older container, which Mesa's RADV and tinygrad write: a header, then chunks end to end."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from enum import IntEnum

from roclake.formats.trace.rgp import spm
from roclake.formats.trace.rgp.content import Block, Content, Device, EmbeddedTrace, require_count
from roclake.settings import Settings

_HEADER_BYTES = 56
_CHUNK_HEADER_BYTES = 16
_GENERATIONS = {3: "gfx8", 5: "gfx9", 7: "gfx10", 9: "gfx10", 12: "gfx11", 13: "gfx11", 16: "gfx12"}
# In the ELF's MessagePack note: the key, an array of two, and an unsigned integer of any width.
_PIPELINE_HASH = re.compile(
    rb"\.internal_pipeline_hash\x92(?:\xcf(.{8})|\xce(.{4})|\xcd(.{2})|\xcc(.)|([\0-\x7f]))", re.S
)


class _Type(IntEnum):
    DEVICE = 0
    TRACE_DESCRIPTOR = 1
    TRACE_DATA = 2
    RAW_SPM = 8
    CODE_OBJECTS = 9
    LOADER_EVENTS = 10
    PIPELINES = 11
    DERIVED_SPM = 128


def read_b00p(file: Block, settings: Settings) -> Content:
    major, minor, _, first, *clock = file.cut(0, _HEADER_BYTES, "its header").unpack("4I6i", 4)
    content = Content(f"B00P {major}.{minor}", _recorded_at(*clock))
    chunks: dict[int, Block] = {}
    descriptor = None
    for kind, offset, chunk in _walk(file, first, settings):
        chunks.setdefault(kind, chunk)
        if kind == _Type.TRACE_DESCRIPTOR:
            descriptor = chunk.unpack("II4xI", 16)
        elif kind == _Type.TRACE_DATA:
            if descriptor is None:
                raise chunk.damaged("holds a thread trace that no descriptor precedes")
            start, size = chunk.unpack("II", 16)
            payload = chunk.cut(start - offset, size, "its thread trace")
            engine, sqtt_version, cu = descriptor
            content.traces.append(EmbeddedTrace(engine, sqtt_version, cu, payload.data))
    _read_singles(chunks, content, settings)
    return content


def _walk(file: Block, offset: int, settings: Settings) -> Iterator[tuple[int, int, Block]]:
    if not _HEADER_BYTES <= offset < len(file):
        raise file.damaged(f"has no chunk at byte {offset}, where its header puts the first")
    count = 0
    while offset < len(file):
        count += 1
        require_count(file.origin, count, "chunks", settings)
        kind, size = file.cut(offset, _CHUNK_HEADER_BYTES, "a chunk header").unpack("B7xi", 0)
        # The viewer stops silently here, which would hide a truncated file.
        if size < _CHUNK_HEADER_BYTES:
            raise file.damaged(f"has a chunk of {size} bytes at byte {offset}")
        yield kind, offset, file.cut(offset, size, f"chunk {count} (type {kind})")
        offset += size


def _read_singles(chunks: dict[int, Block], content: Content, settings: Settings) -> None:
    """Read the chunk types of which only the first chunk is used."""
    if chunk := chunks.get(_Type.DEVICE):
        content.device = _device(chunk)
    if chunk := chunks.get(_Type.CODE_OBJECTS):
        content.code_objects = list(_code_objects(chunk))
    if chunk := chunks.get(_Type.LOADER_EVENTS):
        events = (record.unpack("I4xQQ", 0) for record in _records(chunk))
        content.loads = [(pipeline, base) for unload, base, pipeline in events if not unload]
    if chunk := chunks.get(_Type.PIPELINES):
        content.pipelines = list(filter(None, (record.text(24, 64) for record in _records(chunk))))
    if chunk := chunks.get(_Type.DERIVED_SPM):
        spm.read_derived(chunk, content, settings)
    elif chunk := chunks.get(_Type.RAW_SPM):
        minor, major = chunk.unpack("HH", 4)
        if major == 2:
            spm.read_raw(chunk, content, settings)
        else:
            content.unread.append(f"raw SPM counters of version {major}.{minor}")


def _recorded_at(
    second: int, minute: int, hour: int, day: int, month: int, year: int
) -> datetime | None:
    """C's `struct tm`, in a local time whose zone is not recorded."""
    with suppress(ValueError, OverflowError):
        if year >= 100:
            return datetime(1900 + year, month + 1, day, hour, minute, second, tzinfo=UTC)
    return None


def _device(chunk: Block) -> Device:
    shader_hz, device_id, engines, cus = chunk.unpack("Q8xI12xII", 24)
    (level,) = chunk.unpack("I", 96)
    # Early versions of the chunk end inside the name.
    name = chunk.text(152, min(256, len(chunk) - 152))
    (timestamp_hz,) = chunk.unpack("Q", 424) if len(chunk) >= 432 else (0,)
    return Device(name, device_id, _GENERATIONS.get(level), engines, cus, shader_hz, timestamp_hz)


def _code_objects(chunk: Block) -> Iterator[tuple[int | None, memoryview]]:
    offset = 32
    for _ in range(chunk.unpack("I", 28)[0]):
        elf = chunk.cut(offset + 4, chunk.unpack("I", offset)[0], "a code object")
        if not len(elf):
            raise elf.damaged("is empty")
        offset += 4 + len(elf)
        match = _PIPELINE_HASH.search(elf.data)
        yield int.from_bytes(match[match.lastindex or 0], "big") if match else None, elf.data


def _records(chunk: Block) -> Iterator[Block]:
    size, count = chunk.unpack("II", 24)
    return (chunk.cut(32 + index * size, size, "a record") for index in range(count))
