"""Reads one .rgp file into the views."""

import hashlib
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from roclake.formats.reader import Capture, Rows, Source
from roclake.formats.trace.decoder import BATCH_INSTRUCTIONS, RawTrace
from roclake.formats.trace.decoding import Decoding
from roclake.formats.trace.rgp import B00P_MAGIC, RDF_MAGIC, embedded
from roclake.formats.trace.rgp.b00p import read_b00p
from roclake.formats.trace.rgp.content import DEFAULT_TIMESTAMP_HZ, Block, Content, SpmSeries
from roclake.formats.trace.rgp.rdf import read_rdf
from roclake.settings import Settings
from roclake.support.errors import CaptureDeferred, CaptureRefused

_AGENT = 0
_MAX_PIPELINE_NAMES = 64


def parse(origin: str, data: bytes, settings: Settings) -> Content:
    file = Block(origin, "the file", memoryview(data))
    if data.startswith(RDF_MAGIC):
        return read_rdf(file, settings)
    if data.startswith(B00P_MAGIC):
        return read_b00p(file, settings)
    raise file.damaged("starts with the signature of neither .rgp container")


def read_rgp(source: Source) -> Iterator[Capture]:
    data = source.files[0].path.read_bytes()
    content = parse(source.location, data, source.settings)
    traces = embedded.extract_traces(content, source)
    if not traces and not content.series:
        found = "".join(f"; not read: {part}" for part in dict.fromkeys(content.unread))
        raise CaptureRefused(
            source.location,
            f"it has neither counters nor a thread trace that can be decoded{found}",
            "Record it again with cache counters or instruction timing on",
        )
    capture = Capture(warnings=[f"Not read: {part}." for part in dict.fromkeys(content.unread)])
    _describe(capture, content)

    def rows() -> Generator[Rows, None, None]:
        yield from _device_rows(content)
        yield from _counter_rows(source, content, capture)
        if traces:
            yield from _trace_rows(source, content, traces, capture)
        capture.facts.identity = hashlib.sha256(data).hexdigest()

    with closing(rows()) as batches:
        capture.rows = batches
        yield capture


def _describe(capture: Capture, content: Content) -> None:
    capture.facts.format_version, capture.facts.wall_clock = content.version, content.recorded_at
    details: dict[str, object] = {
        "pipelines": ", ".join(content.pipelines[:_MAX_PIPELINE_NAMES]),
        "spm_interval_cycles": content.sample_interval,
    }
    if device := content.device:
        details |= {
            "arch": device.generation,
            "device_id": f"0x{device.device_id:04x}",
            "topology": f"{device.shader_engines} shader engines of {device.cus_per_engine} CUs",
            "reported_shader_hz": device.shader_hz,
        }
    capture.facts.details |= {key: str(value) for key, value in details.items() if value}


def _device_rows(content: Content) -> Iterator[Rows]:
    if device := content.device:
        row = {"agent": _AGENT, "type": "GPU", "type_index": 0, "vendor": "AMD"}
        cu_count = min(device.shader_engines * device.cus_per_engine, 2**31)
        yield "agents", pa.Table.from_pylist([row | {"product": device.name, "cu_count": cu_count}])


def _counter_rows(source: Source, content: Content, capture: Capture) -> Iterator[Rows]:
    if not content.series:
        return
    total = sum(len(series.values) for series in content.series)
    source.caps.require_records(source.location, "counter samples", total)
    yield "counter_info", _counter_info(content.series)
    hertz = DEFAULT_TIMESTAMP_HZ
    if content.device and content.device.timestamp_hz:
        hertz = content.device.timestamp_hz
    first = min((s.timestamps.min() for s in content.series if len(s.timestamps)), default=0)
    for series in content.series:
        for start in range(0, len(series.values), BATCH_INSTRUCTIONS):
            part = slice(start, start + BATCH_INSTRUCTIONS)
            times_ns = np.rint((series.timestamps[part] - first) * (1e9 / hertz))
            if times_ns.max() >= 2**53:
                cause = "its SPM timestamps span an impossible time"
                raise CaptureRefused(source.location, cause, "Record a new capture")
            yield "counter_samples", _samples(series, times_ns, series.values[part])
    capture.warnings.append(
        "Its counters are timed in nanoseconds from the first sample, belong to no dispatch, and "
        "as raw events may cover only some compute units."
    )
    idle = {s.name for s in content.series if not s.description and not s.values.any()}
    if idle:
        capture.warnings.append(f"{len(idle)} raw counters are all zero and may not have counted.")


def _counter_info(all_series: list[SpmSeries]) -> pa.Table:
    described = {series.name: series for series in all_series}.values()
    columns = {
        "counter_name": pa.array([series.name for series in described], pa.string()),
        "description": pa.array([series.description for series in described], pa.string()),
        "unit": pa.array([series.unit for series in described], pa.string()),
        "block": pa.array([series.group for series in described], pa.string()),
        "is_derived": [bool(series.description) for series in described],
    }
    return pa.table(columns)


def _samples(series: SpmSeries, times_ns: np.ndarray, values: np.ndarray) -> pa.Table:
    def repeated(value: object, type_: pa.DataType) -> pa.Array:
        return pa.array([value], type_).dictionary_encode().take(np.zeros(len(values), np.int32))

    columns = {
        "counter_name": repeated(series.name, pa.string()),
        "timestamp_ns": times_ns.astype(np.int64),
        "value": values.astype(np.float64),
        "kind": repeated("streamed", pa.string()),
        "agent": np.full(len(values), _AGENT),
        "instance": pa.repeat(pa.scalar(series.instance, pa.int64()), len(values)),
        "scope": repeated(series.group, pa.string()),
    }
    return pa.table(columns)


def _trace_rows(
    source: Source, content: Content, traces: list[RawTrace], capture: Capture
) -> Iterator[Rows]:
    try:
        decoding = Decoding(source, capture)
    except CaptureDeferred as error:
        if not content.series:
            raise
        capture.notes["waves"] = f"{error.cause}. {error.remedy}"
        capture.warnings.append(f"Only its counters were read: {error.cause}.")
        capture.provisional = True
        return
    with closing(decoding):
        files = embedded.extract_code_objects(content, source)
        code_objects = decoding.disassemble(files)
        code = [embedded.LoadedCode(code_objects, list(files))] if code_objects else []
        yield from decoding.rows(traces, code)
