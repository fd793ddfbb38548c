import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.viewer import READERS
from roclake.settings import Settings
from roclake.settings.archive import ArchiveSettings
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder
from tests.support.viewer import (
    ORIGIN,
    SAMPLE_COLUMNS,
    capture,
    dispatch,
    instruction,
    pack,
    sample,
    sealed,
    timed_archive,
    trace_archive,
)


def read(data, **caps):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.ROCPROF-capture").write_bytes(data)
        [found] = read_folder(folder, READERS, Settings(archive=ArchiveSettings(**caps)))
    return found


def test_the_420_byte_example_loads(shared, roclake, inbox):
    [manifest] = re.findall(rb'^\{"capture":.*', (shared / "formats/viewer.md").read_bytes(), re.M)
    assert (inbox / "tiny.rocprof-capture").write_bytes(sealed(manifest)) == 420

    assert roclake.ingest(inbox)["ingested"] == 1

    query = "SELECT kernel_name, start_ns, duration_ns, agent, grid_size, workgroup_size, grid_x"
    assert [tuple(row.values()) for row in roclake.rows(f"{query} FROM dispatches")] == [
        ("axpy", 7000, 50, 1, 256, 64, None)
    ]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_timed_records_reach_their_views_with_exact_times(version):
    found = read(timed_archive(version))

    def cells(view, *names):
        return [tuple(row[name] for name in names) for row in found.rows(view)]

    assert cells("dispatches", "dispatch_id", "pid", "agent", "end_ns", "grid_y", "vgpr_count") == [
        (41, 7, 2, ORIGIN + 50, 2, 12),
        (42, 7, 2, ORIGIN + 90, 2, None),
    ]
    assert found.column("dispatches", "correlation_id") == [None, 1]
    assert cells("api_calls", "name", "tid", "correlation_id") == [("hipLaunchKernel", 8, 1)]
    assert found.column("markers", "name") == ["step"]
    assert cells("counters", "dispatch_id", "kernel_name", "value") == [(41, "axpy", 4)]
    assert cells("counter_samples", "counter_name", "timestamp_ns", "value") == [
        ("sclk", ORIGIN + 3, 1700),
        ("BUSY", ORIGIN + 5, 0.5),
    ]
    assert cells("pc_samples", "timestamp_ns", "exec_mask", "source") == [(ORIGIN, 2**64 - 1, None)]
    assert cells("agents", "agent", "arch") == [(2, "gfx942")]
    assert found.column("code_objects", "load_base") == [2**64 - 1]


@pytest.mark.parametrize("version", [1, 2])
def test_a_trace_is_put_back_on_each_shader_engines_own_clock(version):
    found = read(trace_archive(version))

    assert found.column("waves", "begin_cycle") == [100]
    assert found.column("occupancy", "cycle") == [100, 120]
    assert found.column("occupancy", "kernel_name") == ["axpy", "axpy"]
    assert found.column("wave_instructions", "address") == [0x104, 0x108]
    assert found.column("instruction_listing", "kernel_name") == ["axpy", "axpy"]
    assert found.column("instruction_listing", "stall_reasons") == [[("waitcnt", 2)], None]
    for view, cycle in (
        ("trace_counters", 108),
        ("other_simd_instructions", 105),
        ("trace_clocks", 1),
    ):
        assert found.column(view, "cycle") == [cycle]
    assert found.rows("source_files") == [{"path": "/src/a.hip", "text": "x = 0;\n", "bytes": 7}]
    assert found.capture.warnings == ["Its 1 decoderEvents are in the raw copy only."]


def changed(key, value, build=trace_archive, **options):
    """An archive in whose manifest a dotted path has another value."""

    def edit(manifest):
        *steps, last = (int(step) if step.isdigit() else step for step in key.split("."))
        for step in steps:
            manifest = manifest[step]
        manifest[last] = value

    return build(edit=edit, **options)


def with_instructions(*chunks):
    members = {f"instructions/{n}.json": chunk for n, chunk in enumerate(chunks)}
    return pack(capture(), members, instruction_chunks=list(members))


def with_samples(count, *chunks):
    members = {f"observations/{n}.json": chunk for n, chunk in enumerate(chunks)}
    model = capture(pcSamplingObservations={"columns": SAMPLE_COLUMNS, "rows": []})
    return pack(model, members, 3, observation_chunks=list(members), observation_count=count)


WAVE = {"id": "waves/0.json", "se": 0, "simd": 0, "slot": 0, "wid": 0, "start": 0, "end": 1}
REFUSED = {
    "does not start as": b"PK\x05\x06 something else",
    "versions 1 to 3": b"RPCAP004" + trace_archive()[8:],
    "over the limit of 134217728": b"RPCAP002" + (2**27 + 1).to_bytes(8, "little") + bytes(32),
    "cut short at byte 99": trace_archive()[:99],
    "cut short: ": trace_archive()[:-1],
    "bytes after its end": trace_archive() + b"\n",
    "member 'unused' does not match": pack(capture(), {"unused": b"a"})[:-1] + b"b",
    "listed twice": changed("files.1.path", "waves/0.json"),
    "ends before it starts, or": changed("capture.end", -1),
    "`start` is wrong": changed("capture.start", float("nan")),
    "`unit` is wrong": changed("capture.unit", "ms"),
    "origin '1e3'": changed("capture.origin", "1e3"),
    "has no kernel": changed("capture.intervals.0.kernel", None),
    "is not a list": changed("capture.hostCalls", None),
    "wave ends before": changed("capture.waves.0.end", 0),
    "two waves have one id": changed("capture.waves", [WAVE, WAVE]),
    "the wave 'waves/9.json'": changed("capture.waves.0.id", "waves/9.json"),
    "the source 'gone'": changed("sources", {"/src/a.hip": "gone"}),
    "version 1 keeps": b"RPCAP001" + trace_archive()[8:],
    "version 2 keeps": b"RPCAP002" + trace_archive(1)[8:],
    "not under instructions/": changed("instruction_chunks", ["sources/0.txt"]),
    "lists a chunk twice": changed("instruction_chunks", ["instructions/2.json"] * 2),
    "over 2048 instructions": with_instructions([instruction(1)] * 2049),
    "978 instruction chunks": with_instructions(*[[]] * 978),
    "only version 3": changed("observation_count", 0),
    "needs `observation_count`": changed("observation_count", None, timed_archive, version=3),
    "no inline rows": b"RPCAP003" + timed_archive()[8:],
    "2000001 observations": with_samples(2_000_001),
    "do not add up": with_samples(2, [sample(1)]),
    "1 to 2048 observations": with_samples(0, []),
    "its 6 columns": with_samples(1, [sample(1)[1:]]),
    "too far from its origin": pack(capture(dispatches=[dispatch(end=2.0**53)])),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_each_of_the_viewers_checks_refuses_with_its_cause(cause):
    with pytest.raises(CaptureRefused, match=re.escape(cause)):
        read(REFUSED[cause])


@pytest.mark.parametrize(
    "path", ["", "/a", "./a", "a/../b", "a\\b", "c:a", "a\0", "a" * 8193], ids=lambda p: repr(p[:9])
)
def test_a_member_must_have_a_plain_relative_path(path):
    with pytest.raises(CaptureRefused, match="not a plain relative path"):
        read(pack(capture(), {path: b""}))


def test_a_path_may_have_8192_bytes_and_an_archive_977_chunks():
    assert read(pack(capture(dispatches=[dispatch()]), {"a" * 8192: b""})).rows("dispatches")
    last = [instruction(1)]
    assert len(read(with_instructions(*[[]] * 976, last)).rows("instruction_listing")) == 1


@pytest.mark.parametrize(("cap", "unit"), [("max_manifest_mib", 2**20), ("max_gib", 2**30)])
def test_the_size_caps_are_inclusive(cap, unit):
    data = trace_archive()
    size = len(data) if cap == "max_gib" else int.from_bytes(data[8:16], "little")

    assert getattr(ArchiveSettings(), cap) == 128
    assert read(data, **{cap: size / unit}).batches
    with pytest.raises(CaptureRefused, match=f"{size} .* limit of {size - 1} .*archive.{cap}"):
        read(data, **{cap: (size - 1) / unit})


def test_a_time_may_be_the_last_that_a_double_holds_exactly():
    found = read(pack(capture(origin="7", dispatches=[dispatch(end=2**53 - 1)])))

    assert found.column("dispatches", "end_ns") == [2**53 + 6]


def test_a_chunk_may_have_16_mib_and_no_more():
    chunk = json.dumps([instruction(1)]).encode()

    assert len(read(with_instructions(chunk.ljust(2**24))).rows("instruction_listing")) == 1
    with pytest.raises(CaptureRefused, match="over 16 MiB"):
        read(with_instructions(chunk.ljust(2**24 + 1)))


@pytest.mark.parametrize(
    ("cap", "count", "data"),
    [
        ("max_viewer_instructions", 3, trace_archive(1)),
        (
            "max_viewer_instructions",
            2050,
            with_instructions([instruction(1)] * 2048, [instruction(2)] * 2),
        ),
        ("max_viewer_observations", 2, with_samples(2, [sample(1)], [sample(2)])),
        ("max_files", 4, trace_archive()),
    ],
    ids=["inline", "chunked", "observations", "members"],
)
def test_the_caps_are_inclusive_and_name_their_setting(cap, count, data):
    assert getattr(ArchiveSettings(), cap) == (100_000 if cap == "max_files" else 2_000_000)
    assert read(data, **{cap: count}).batches
    with pytest.raises(CaptureRefused, match=f"{count} .* limit of {count - 1} .*archive.{cap}"):
        read(data, **{cap: count - 1})


@given(st.data())
def test_any_flipped_bit_or_cut_is_refused(data):
    archive = bytearray(trace_archive())
    at = data.draw(st.integers(0, len(archive) - 1))
    if data.draw(st.booleans()):
        del archive[at:]
    else:
        archive[at] ^= 1 << data.draw(st.integers(0, 7))

    with pytest.raises(CaptureRefused):
        read(bytes(archive))


@given(st.lists(st.tuples(st.text(), st.integers(0, 2**53 - 1)), min_size=1), st.integers(0, 2**62))
def test_any_name_and_time_comes_back_exactly(kernels, origin):
    rows = [dispatch(str(n), name, float(time), time) for n, (name, time) in enumerate(kernels)]

    found = read(pack(capture(origin=str(origin), dispatches=rows)))

    # A name is required there, so an empty one stands for none.
    assert [(r["kernel_name"], r["start_ns"] - origin) for r in found.rows("dispatches")] == [
        (name or None, time) for name, time in kernels
    ]
