"""The newer container (RDF), which AMD's own drivers write: chunks found through an index."""

from collections import defaultdict
from collections.abc import Iterator

import zstandard

from roclake.formats.trace.rgp import spm
from roclake.formats.trace.rgp.content import Block, Content, EmbeddedTrace, require_count
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused

_VERSION = 3
_ENTRY_BYTES = 64
_CHUNK_VERSIONS = {
    "SqttData": (4, 5),
    "SpmSession": (2,),
    "SpmCounterData": (2,),
    "CodeObject": (2,),
    "COLoadEvent": (3,),
    "PsoCorrelation": (3,),
}

Chunk = tuple[Block, Block]
"""Its header and its data."""


def read_rdf(file: Block, settings: Settings) -> Content:
    version, index_at, index_size = file.cut(0, 32, "its header").unpack("I4xqq", 8)
    if version != _VERSION:
        cause = f"it is RDF version {version}, and only version {_VERSION} is read"
        raise CaptureRefused(file.origin, cause, "Open it in Radeon GPU Profiler")
    content = Content(f"RDF {version}")
    chunks: dict[str, list[Chunk]] = defaultdict(list)
    index = file.cut(index_at, index_size, "its index")
    for name, chunk in _chunks(file, index, content, settings):
        chunks[name].append(chunk)
    for header, data in chunks["SqttData"]:
        engine, sqtt_version, cu = header.unpack("4xII8xI", 0)
        content.traces.append(EmbeddedTrace(engine, sqtt_version, cu, data.data))
    content.code_objects = [(h.unpack("Q", 8)[0], data.data) for h, data in chunks["CodeObject"]]
    events = (record.unpack("4xIQQ", 0) for record in _records(chunks["COLoadEvent"], 40))
    content.loads = [(pipeline, base) for unload, base, pipeline in events if not unload]
    pipelines = (record.text(32, 64) for record in _records(chunks["PsoCorrelation"], 96))
    content.pipelines = list(filter(None, pipelines))
    _read_counters(chunks, content, settings)
    return content


def _chunks(
    file: Block, index: Block, content: Content, settings: Settings
) -> Iterator[tuple[str, Chunk]]:
    if len(index) % _ENTRY_BYTES:
        raise index.damaged(f"has {len(index)} bytes, which is no whole number of entries")
    require_count(file.origin, len(index) // _ENTRY_BYTES, "chunks", settings)
    unpacked_bytes = 0
    for at in range(0, len(index), _ENTRY_BYTES):
        name = index.text(at, 16)
        compression, version, header_at, header_size = index.unpack("B3xI2q", at + 16)
        data_at, data_size, full_size = index.unpack("3q", at + 40)
        header = file.cut(header_at, header_size, f"the header of its {name!r} chunk")
        data = file.cut(data_at, data_size, f"its {name!r} chunk")
        if name not in _CHUNK_VERSIONS:
            continue
        if version not in _CHUNK_VERSIONS[name]:
            content.unread.append(f"{name} chunks of version {version}")
            continue
        unpacked_bytes += max(full_size, 0) if compression else len(data)
        settings.caps.require_file_size(file.origin, unpacked_bytes)
        yield name, (header, _unpacked(data, compression, full_size))


def _unpacked(data: Block, compression: int, size: int) -> Block:
    if not compression:
        return data
    if compression != 1 or size < 0:
        raise data.damaged(f"has the unknown compression {compression}, or a negative size")
    try:
        unpacked = zstandard.ZstdDecompressor().stream_reader(data.data).read(size + 1)
    except zstandard.ZstdError as error:
        raise data.damaged(f"does not unpack ({error})") from None
    if len(unpacked) != size:
        raise data.damaged(f"does not unpack to the {size} bytes that the index gives")
    return Block(data.origin, data.what, memoryview(unpacked))


def _records(chunks: list[Chunk], size: int) -> Iterator[Block]:
    for header, data in chunks:
        for index in range(header.unpack("I", 0)[0]):
            yield data.cut(index * size, size, "a record")


def _read_counters(chunks: dict[str, list[Chunk]], content: Content, settings: Settings) -> None:
    timestamps = {}
    for header, data in chunks["SpmSession"]:
        device, _, content.sample_interval, samples = header.unpack("4I", 0)
        settings.caps.require_records(data.origin, "SPM timestamps", samples)
        timestamps[device] = data.array("<u8", 0, samples)
    for count, (header, data) in enumerate(chunks["SpmCounterData"], 1):
        require_count(data.origin, count, "counters", settings)
        device, block, instance, event, width = header.unpack("5I", 0)
        if device not in timestamps:
            content.unread.append("counters with no readable SpmSession chunk")
            continue
        counter = (block, instance, event)
        content.series.append(spm.raw_series(data, timestamps[device], counter, width))
