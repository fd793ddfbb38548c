"""Writes .rgp files in both containers, from their published layouts."""

import struct

import zstandard

GFX9_SQTT, GFX11_SQTT = 6, 11


def chunk(kind, body, major=0):
    return struct.pack("<BB2xHHi4x", kind, 0, 0, major, 16 + len(body)) + body


def b00p(*chunks):
    """A chunk may be a function of its offset in the file."""
    data = b"B00P" + struct.pack("<4I9i", 1, 6, 1, 56, 30, 15, 10, 24, 2, 126, 0, 0, 0)
    for part in chunks:
        data += part(len(data)) if callable(part) else part
    return data


def device(name="STRIX_HALO", timestamp_hz=100_000_000, level=13):
    body = bytearray(768)
    for layout, offset, *values in (
        ("Q", 24, 2_900_000_000),
        ("I", 40, 0x1586),
        ("II", 56, 2, 20),
        ("I", 96, level),
        ("256s", 152, name.encode()),
        ("Q", 424, timestamp_hz),
    ):
        struct.pack_into(f"<{layout}", body, offset, *values)
    return chunk(0, bytes(body[16:]))


def derived_spm(timestamps=(500, 520, 545), counters=None, components=0):
    """`counters` maps a name to its description, usage and values. The first is in a group."""
    counters = {"Hit": ("demo", 1, (10, 55.5, 0))} if counters is None else counters
    count = len(timestamps)
    body = struct.pack(
        f"<7I{count}Q", 44, 0, count, 1, len(counters), components, 4096, *timestamps
    )
    body += struct.pack("<5I5sI", 29, 20, 5, 0, 1, b"Cache", 0)
    for name, (description, usage, _) in counters.items():
        name, text = name.encode(), description.encode()
        size = 24 + len(name + text)
        body += struct.pack("<6I", size, 24, len(name), len(text), 0, usage) + name + text
    body += struct.pack("<5I3s", 23, 20, 3, 0, 5, b"raw") * components
    for *_, values in counters.values():
        body += struct.pack(f"<{count}d", *values)
    return chunk(128, body + struct.pack(f"<{count}d", *[-1] * count) * components)


def raw_spm(major=2):
    body = struct.pack("<6I2Q", 0, 40, 2, 1, 20, 4096, 100, 150)
    return chunk(8, body + struct.pack("<5I2H", 7, 1, 43, 36, 2, 9, 65535), major)


def thread_trace(engine, data, sqtt_version=GFX9_SQTT):
    def at(offset):
        descriptor = chunk(1, struct.pack("<IIHHI", engine, sqtt_version, 1, 0, 1))
        return descriptor + chunk(2, struct.pack("<II", offset + 32 + 24, len(data)) + data)

    return at


def pipeline(elf, pipeline_hash, base, name="blur"):
    elf += bytes(-len(elf) % 4)
    load = struct.pack("<I4x4Q", 0, base, pipeline_hash, pipeline_hash, 0)
    correlation = struct.pack("<3Q64s", 1, pipeline_hash, pipeline_hash, name.encode())
    return (
        chunk(9, struct.pack("<5I", 0, 0, 0, 1, len(elf)) + elf)
        + chunk(10, struct.pack("<4I", 0, 0, 40, 1) + load)
        + chunk(11, struct.pack("<4I", 0, 0, 88, 1) + correlation)
    )


def rdf(*chunks, compress=False, version=3):
    """Each chunk is its name, version, header and data."""
    body, index = b"", b""
    for name, chunk_version, header, data in chunks:
        stored = zstandard.compress(data) if compress else data
        at = 32 + len(body)
        extents = (at, len(header), at + len(header), len(stored), len(data) * compress)
        index += struct.pack("<16sB3xI5q", name.encode(), compress, chunk_version, *extents)
        body += header + stored
    return b"AMD_RDF " + struct.pack("<IIqq", version, 0, 32 + len(body), len(index)) + body + index


RDF_COUNTERS = (
    ("AsicInfo", 9, b"", b"opaque"),
    ("SpmSession", 2, struct.pack("<5I", 1, 0, 4096, 2, 1), struct.pack("<2Q", 100, 150)),
    ("SpmCounterData", 2, struct.pack("<5I", 1, 7, 1, 43, 4), struct.pack("<2I", 9, 70000)),
)


def rdf_thread_trace(engine, data):
    return ("SqttData", 5, struct.pack("<6IQI4x", 1, engine, GFX9_SQTT, 1, 0, 1, 0, 1), data)


def rdf_pipeline(elf, pipeline_hash, base, name="blur"):
    load = struct.pack("<II4Q", 1, 0, base, pipeline_hash, 0, 0)
    correlation = struct.pack("<I4x3Q64s", 1, 1, pipeline_hash, 0, name.encode())
    return (
        ("CodeObject", 2, struct.pack("<I4x2Q", 1, pipeline_hash, 0), elf),
        ("COLoadEvent", 3, struct.pack("<I", 1), load),
        ("PsoCorrelation", 3, struct.pack("<I", 1), correlation),
    )
