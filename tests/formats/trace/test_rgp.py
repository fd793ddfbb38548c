""".rgp files, written from their published layouts. No real one was available."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.trace import READERS
from roclake.formats.trace.decoder import Code
from roclake.formats.trace.disassembly.listings import ListedCode
from roclake.formats.trace.rgp.capture import parse
from roclake.formats.trace.rgp.embedded import LoadedCode
from roclake.settings import Settings
from roclake.support.errors import CaptureDeferred, CaptureRefused
from tests.support import rgp
from tests.support.code_objects import KERNEL, assemble
from tests.support.reading import read_folder
from tests.support.stand_in import stand_in
from tests.support.traces import stand_in_trace

SAMPLE = "counter_name", "timestamp_ns", "value"
BUILTIN = {"ROCLAKE_DECODER": "builtin"}


def read(folder, data, **settings):
    (folder / "frame.rgp").write_bytes(data)
    [found] = read_folder(folder, READERS, Settings(**settings))
    return found


def samples(found):
    return [tuple(row[name] for name in SAMPLE) for row in found.rows("counter_samples")]


@pytest.fixture
def real_trace(shared):
    [path] = (shared / "captures" / "att-raw" / "gfx950-torch-d6").rglob("*.att")
    return path.read_bytes()


def test_the_smallest_file_gives_the_viewers_series(roclake, inbox):
    data = rgp.b00p(rgp.derived_spm())
    assert len(data) == 208
    (inbox / "renamed").write_bytes(data)
    (inbox / "other.rgp").write_bytes(rgp.b00p(rgp.derived_spm((500, 520, 546))))

    assert roclake.ingest(inbox)["ingested"] == 2

    rows = roclake.rows(
        "SELECT timestamp_ns, value, unit, scope, is_derived, time_unit FROM counter_samples "
        "JOIN counter_info USING (capture_id, counter_name) JOIN captures USING (capture_id) "
        "WHERE source LIKE '%renamed' ORDER BY 1"
    )
    points = [(0, 10), (200, 55.5), (450, 0)]
    assert [tuple(row.values()) for row in rows] == [(*p, "%", "Cache", True, "ns") for p in points]


def test_the_device_its_clock_and_the_pipelines_are_recorded(inbox):
    counters = {"Hit": ("demo", 1, (1, 2)), "RAW": ("", 5, (0, 0))}
    chunks = rgp.device(timestamp_hz=25_000_000), rgp.chunk(77, b"new"), rgp.pipeline(b"elf", 7, 0)
    found = read(inbox, rgp.b00p(*chunks, rgp.derived_spm((8, 9), counters, components=3)))

    assert samples(found) == [("Hit", 0, 1), ("Hit", 40, 2), ("RAW", 0, 0), ("RAW", 40, 0)]
    [agent] = found.rows("agents")
    assert (agent["product"], agent["cu_count"]) == ("STRIX_HALO", 40)
    facts = found.capture.facts
    assert [facts.details[k] for k in ("arch", "device_id", "pipelines")] == [
        "gfx11",
        "0x1586",
        "blur",
    ]
    assert facts.wall_clock.isoformat() == "2026-03-24T10:15:30+00:00"
    assert "1 raw counters are all zero" in found.capture.warnings[-1]


@pytest.mark.parametrize(
    ("data", "last"),
    [
        (rgp.b00p(rgp.raw_spm()), 65535),
        (rgp.rdf(*rgp.RDF_COUNTERS), 70000),
        (rgp.rdf(*rgp.RDF_COUNTERS, compress=True), 70000),
    ],
    ids=["b00p", "rdf", "compressed rdf"],
)
def test_raw_counters_are_named_by_their_numbers(inbox, data, last):
    assert samples(read(inbox, data)) == [("block7_event43", 0, 9), ("block7_event43", 500, last)]


@pytest.mark.parametrize("container", ["b00p", "b00p without the header", "rdf"])
def test_an_embedded_trace_is_decoded(roclake, inbox, real_trace, container):
    data = {
        "b00p": rgp.b00p(rgp.thread_trace(2, real_trace), rgp.derived_spm()),
        "b00p without the header": rgp.b00p(rgp.thread_trace(2, real_trace[8:])),
        "rdf": rgp.rdf(rgp.rdf_thread_trace(2, real_trace), compress=True),
    }
    (inbox / "frame.rgp").write_bytes(data[container])

    roclake.ingest(inbox, env=BUILTIN)

    query = "SELECT waves_traced, waves_seen, instructions_traced, decoder FROM traces"
    assert [tuple(row.values()) for row in roclake.rows(query)] == [(4, 32, 2464, "builtin")]
    assert roclake.column("SELECT DISTINCT shader_engine FROM occupancy") == [2]


def test_with_no_decoder_the_counters_load_and_the_trace_follows(roclake, inbox, real_trace):
    (inbox / "a.rgp").write_bytes(rgp.b00p(rgp.thread_trace(0, real_trace), rgp.derived_spm()))
    none = {"ROCLAKE_DECODER": "amd", "ROCLAKE_DECODER_LIB": str(inbox / "none")}
    counts = "SELECT (SELECT count(*) FROM counter_samples), (SELECT count(*) FROM waves)"

    for env, expected in ((none, [3, 0]), (BUILTIN, [3, 4])):
        roclake.ingest(inbox, env=env)
        assert list(roclake.rows(counts)[0].values()) == expected


def test_with_no_decoder_and_no_counters_it_is_deferred(inbox, real_trace):
    with pytest.raises(CaptureDeferred, match="Install ROCm"):
        read(inbox, rgp.b00p(rgp.thread_trace(0, real_trace)), decoder="amd", decoder_lib="/none")


@pytest.mark.parametrize("container", ["b00p", "rdf"])
def test_a_code_object_is_matched_to_its_load_address_by_its_hash(container):
    number = 0xFEDCBA9876543210
    elf = b"\x7fELF\xb7.internal_pipeline_hash\x92" + (b"\xcf" + number.to_bytes(8, "big")) * 2
    data = rgp.b00p(rgp.pipeline(elf, number, 0x8000))
    data = data if container == "b00p" else rgp.rdf(*rgp.rdf_pipeline(elf, number, 0x8000))

    content = parse("a.rgp", data, Settings())

    [(found, stored)] = content.code_objects
    assert (found, bytes(stored).rstrip(b"\0"), content.loads) == (number, elf, [(number, 0x8000)])
    assert content.pipelines == ["blur"]


def test_absolute_addresses_are_looked_up_in_the_code_loaded_below_them():
    def at_16(text):
        return Code(np.array([16], np.uint64), np.array([4]), [text], [None], [None])

    loaded = LoadedCode(ListedCode({4096: at_16("low"), 8192: at_16("high")}), [8192, 4096])

    assert (loaded.code(0, 8208).text, loaded.code(0, 8208).address[0]) == (["high"], 8208)
    assert loaded.code(0, 4112).text == ["low"]
    assert loaded.code(0, 16) is loaded.code(0, 4116) is loaded.code(1, 4112) is None


@pytest.mark.parametrize(
    ("build", "limit", "settings", "cause"),
    [
        (lambda n: rgp.b00p(rgp.derived_spm(), *[rgp.chunk(7, b"")] * (n - 1)), 4096, {}, "chunks"),
        (lambda n: rgp.rdf(*[("Other", 1, b"", b"")] * n), 4096, {}, "chunks"),
        (lambda n: rgp.b00p(rgp.derived_spm(components=n - 1)), 4096, {}, "counters"),
        (
            lambda n: rgp.b00p(rgp.derived_spm(range(n), {})),
            9,
            {"max_records": 9},
            "SPM timestamps",
        ),
        (
            lambda n: rgp.rdf(rgp.rdf_thread_trace(0, bytes(n)), compress=True),
            2**20,
            {"max_file_mib": 1},
            "bytes",
        ),
    ],
)
def test_a_cap_passes_at_its_limit_and_refuses_one_more(build, limit, settings, cause):
    parse("a.rgp", build(limit), Settings(caps=settings))
    with pytest.raises(CaptureRefused, match=f"{limit + 1} {cause} are over"):
        parse("a.rgp", build(limit + 1), Settings(caps=settings))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "signature of neither"),
        (rgp.b00p()[:55], "too few for its header"),
        (rgp.b00p(), "no chunk at byte 56"),
        (rgp.b00p(rgp.derived_spm(), struct.pack("<8xi4x", 15)), "a chunk of 15 bytes"),
        (rgp.b00p(rgp.device()), "neither counters nor a thread trace"),
        (rgp.b00p(rgp.raw_spm(major=1)), "not read: raw SPM counters of version 1.0"),
        (rgp.b00p(rgp.thread_trace(0, b'{"no": "trace"}', rgp.GFX11_SQTT)), "header is unknown"),
        (rgp.b00p(*[rgp.thread_trace(1, bytes(9))] * 2), "has two thread traces"),
        (rgp.rdf(version=4), "RDF version 4"),
        (rgp.rdf(("SqttData", 9, b"", b"")), "not read: SqttData chunks of version 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(inbox, data, cause):
    with pytest.raises(CaptureRefused, match=cause):
        read(inbox, data)


_NAMES = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=5)


@given(st.data(), st.lists(st.integers(0, 2**64 - 1), max_size=4), st.integers(0, 3))
def test_any_counters_come_back_and_any_cut_is_refused(data, timestamps, components):
    values = st.tuples(*[st.floats(allow_nan=False)] * len(timestamps))
    counters = data.draw(st.dictionaries(_NAMES, st.tuples(_NAMES, st.just(4), values), max_size=3))
    file = rgp.b00p(rgp.derived_spm(timestamps, counters, components))

    series = parse("a.rgp", file, Settings()).series

    assert {s.name: (s.description, 4, tuple(s.values)) for s in series} == counters
    assert all(s.timestamps.tolist() == timestamps for s in series)
    with pytest.raises(CaptureRefused):
        parse("a.rgp", file[: data.draw(st.integers(0, len(file) - 1))], Settings())


def test_an_embedded_trace_is_stitched_against_an_embedded_code_object(inbox, tmp_path):
    base = 0x8000_0000_0000
    elf = assemble(KERNEL, tmp_path / "kernel").read_bytes()
    trace = rgp.thread_trace(0, stand_in_trace("absolute", base + 0x1000))

    found = read(inbox, rgp.b00p(rgp.pipeline(elf, 7, base), trace), decoder_lib=str(stand_in()))

    addresses = [address - base for address in found.column("wave_instructions", "address")]
    assert addresses == [0x1000, 0x1008, 0x100C, 0x1014, 0x1018]
    assert set(found.column("occupancy", "kernel_name")) == {"axpy(float*)"}
    assert found.column("instruction_listing", "address")[0] == base + 0x1000
