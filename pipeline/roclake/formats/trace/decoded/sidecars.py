"""The files of a decoded folder that go with its waves: occupancy, clocks, counters, markers."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from roclake.formats.reader import LocalFile
from roclake.formats.trace import decoder
from roclake.formats.trace.decoded.code_json import CodeListing
from roclake.formats.trace.decoded.json_files import (
    JsonFile,
    copy_fields,
    load,
    malformed,
    parse_rows,
    rows_under,
)
from roclake.formats.trace.decoder import Array, RealtimeFrequency, Record, Samples
from roclake.formats.trace.rows import UNKNOWN_CU, kernel_column
from roclake.settings.caps import Caps

MAX_ENGINES = 2**16

_SLOT = [("cu", "u1"), ("simd", "u1"), ("slot", "u1")]
_OCCUPANCY_ROW = np.dtype([("time", "i8"), *_SLOT, ("start", "u1"), ("kernel", "i8")])
_COUNTER_ROW = np.dtype(
    [("time", "i8"), *((f"v{n}", "i8") for n in range(4)), ("cu", "u1"), ("bank", "u1")]
)
_FIELD_NAMES = {"wave_id": "slot"}


def read_occupancy(
    file: LocalFile, listing: CodeListing, caps: Caps
) -> Iterator[tuple[int, Array, pa.Array]]:
    """Each shader engine's wave starts and ends, with the names of their kernels."""
    document = load(file, caps, rows_under("[0-9]+"))
    recorded = document.mapping(document.content.get("dispatches"), "`dispatches`")
    for key, value in document.content.items():
        if not re.fullmatch("[0-9]+", key):
            continue
        listed = document.rows(value, "occupancy rows")
        caps.require_records(file.origin, "occupancy rows", listed.count)
        rows = parse_rows([listed], _OCCUPANCY_ROW)
        ids, index = np.unique(rows["kernel"], return_inverse=True)
        names = [_kernel_name(recorded.get(str(kernel)), listing) for kernel in ids]
        kernels = kernel_column(names, index)
        yield _engine_number(document, key), copy_fields(rows, decoder.OCCUPANCY), kernels


def read_realtime(file: LocalFile, caps: Caps) -> Iterator[tuple[int, Record]]:
    document = load(file, caps, rows_under("SE[0-9]+"))
    metadata = document.mapping(document.content.get("metadata"), "`metadata`")
    if metadata.get("frequency") is not None:
        yield 0, RealtimeFrequency(document.integer(metadata["frequency"], "`frequency`"))
    for key, value in document.content.items():
        if re.fullmatch("SE[0-9]+", key):
            pairs = parse_rows([document.rows(value, "clock pairs")], decoder.CLOCK_PAIR)
            yield _engine_number(document, key[2:]), Samples(pairs)


def read_counters(file: LocalFile, caps: Caps) -> Iterator[Samples]:
    document = load(file, caps, rows_under("data"))
    listed = document.rows(document.content.get("data"), "counter samples")
    caps.require_records(file.origin, "counter samples", listed.count)
    rows = parse_rows([listed], _COUNTER_ROW)
    for first in range(0, len(rows), decoder.BATCH_INSTRUCTIONS):
        part = rows[first : first + decoder.BATCH_INSTRUCTIONS]
        samples = copy_fields(part, decoder.COUNTER_SAMPLE)
        samples["values"] = np.stack([part[f"v{n}"] for n in range(4)], axis=1)
        yield Samples(samples)


def read_other_simd(file: LocalFile, caps: Caps) -> Samples:
    document = load(file, caps, rows_under("instructions"))
    usual = ["time", "duration", "category"]
    rows = _described_rows(document, "instructions", usual, decoder.OTHER_SIMD, caps)
    wgp = document.content.get("wgp")
    rows["cu"] = UNKNOWN_CU if wgp is None else document.integer(wgp, "`wgp`", 256)
    return Samples(rows)


def read_shader_data(file: LocalFile, caps: Caps) -> Samples:
    document = load(file, caps, rows_under("records"))
    usual = ["time", "value", "cu", "simd", "wave_id", "flags"]
    return Samples(_described_rows(document, "records", usual, decoder.SHADER_DATA, caps))


def _engine_number(document: JsonFile, key: str) -> int:
    return document.integer(key, "a shader engine", MAX_ENGINES)


def _described_rows(
    document: JsonFile, key: str, usual: list[str], dtype: np.dtype[np.void], caps: Caps
) -> Array:
    """Rows whose columns are named by `<key>_schema`."""
    schema = document.sequence(document.content.get(f"{key}_schema"), f"`{key}_schema`") or usual
    if any(schema.count(name) != 1 for name in usual):
        raise malformed(document.origin, f"`{key}_schema` does not name {', '.join(usual)}")
    fields = [
        (field := _FIELD_NAMES.get(name, name), dtype[field]) if name in usual else (f"_{n}", "f8")
        for n, name in enumerate(schema)
    ]
    listed = document.rows(document.content.get(key), key)
    caps.require_records(document.origin, key, listed.count)
    return copy_fields(parse_rows([listed], np.dtype(fields)), dtype)


def _kernel_name(recorded: object, listing: CodeListing) -> str | None:
    return listing.kernel_named(recorded) if recorded and isinstance(recorded, str) else None
