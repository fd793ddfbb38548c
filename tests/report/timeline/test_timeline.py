import json

import pytest

from roclake.api.timeline import TimelineOptions, inline_timeline, write_timeline
from roclake.settings import Settings
from roclake.support.errors import AnalysisRefused
from tests.support import traces
from tests.support.cli import Roclake
from tests.support.rocprofv3 import ORIGIN_NS, Call, Copy, Kernel, Process, write_pc_samples
from tests.support.timelines import Document

HOSTILE = "</title></svg><script>alert('&amp;')</script>"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    process = Process(folder / "in/step", origin_ns=ORIGIN_NS)
    process.kernels(
        [
            Kernel("gemm", 1000, 2000, queue=7),
            Kernel("lost", raw_times=(0, 0)),
            Kernel(HOSTILE, 4000, 2000, queue=2),
            Kernel("softmax", 3000, 1500, queue=7),
        ]
    )
    process.copies([Copy("HOST_TO_DEVICE", 500, 250)])
    process.api_calls([Call("hipMemcpy", 400, 500), Call("hipFree", 8000, 500)])
    process.api_calls([Call("hsa_signal_wait", 600, 100)], api="hsa")
    process.markers([Call("step", 0, 9000), Call("halfway", 4500, 0)])
    Process(folder / "in/mark").markers([Call("only", 0, 0)])
    write_pc_samples(Process(folder / "in/samples"))
    for size in (2**16, 2**16 + 1):
        Process(folder / f"in/name{size}").kernels(["é" * 100 + "k" * (size - 200)])
    waves = [
        traces.Wave(traces.run(begin=at), begin=at, slot=slot)
        for at, slot in ((1000, 10), (1020, 10), (1008, 2))
    ]
    occupancy = traces.write_folder(folder / "in/att", waves) / "occupancy.json"
    traces.edit_json(occupancy, **{"1": [[7, 0, 0, 0, 0, 1], [9, 0, 0, 0, 1, 1]]})
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "in")
    return roclake, {row["workload"]: row["capture_id"] for row in roclake.rows("FROM captures")}


@pytest.fixture
def timeline(filled, tmp_path):
    roclake, ids = filled

    def run(workload, *args, out="t.html", env=None):
        return roclake("timeline", ids[workload][:8], "--out", tmp_path / out, *args, env=env)

    return run


@pytest.fixture
def draw(timeline, tmp_path):
    def run(workload, *args):
        result = timeline(workload, *args, "--json")
        assert result.exit_code == 0, result.output
        report, data = json.loads(result.stdout), (tmp_path / "t.html").read_bytes()
        document = Document(data.decode())
        assert report["bytes"] == len(data)
        assert report["records"] == sum(len(page.records) for page in document.pages)
        assert data.count(b"does not prove coverage") == report["pages"] == len(document.pages)
        document.notes = " ".join(report["notes"])
        return document

    return run


def test_each_record_is_drawn_to_scale_in_its_lane(draw):
    document = draw("step")
    [page] = document.pages

    assert (page.start, page.end) == (0, 9000)
    assert [(lane, len(records)) for lane, records in page.lanes.items()] == [
        ("GPU Q7", 2),
        ("GPU Q2", 1),
        ("Copies HOST_TO_DEVICE", 1),
        ("Markers, thread 4242", 2),
        ("Calls, thread 4242", 3),
    ]
    whole, softmax = page.records["marker:0"], page.records["dispatch:3"]
    assert softmax["title"].startswith("softmax\n1.5 µs from 3 µs")
    assert softmax["x"] == whole["x"] + whole["width"] * 3000 / 9000
    assert softmax["width"] == whole["width"] * 1500 / 9000
    assert "Not drawn: 1 record without a valid time." in document.notes


def test_a_call_within_another_is_drawn_below_it(draw):
    calls = draw("step").pages[0].lanes["Calls, thread 4242"].values()
    y = {call["title"].split()[0]: call["y"] for call in calls}

    assert y["hipMemcpy"] == y["hipFree"] < y["hsa_signal_wait"]


def test_names_stay_text(draw):
    document = draw("step")

    assert document.pages[0].records["dispatch:2"]["title"].startswith(HOSTILE)
    assert "script" not in document.tags


def test_a_span_is_on_every_page_that_it_overlaps_and_a_point_on_one(draw):
    first, second = draw("step", "--pages", 2, "--kind", "dispatch", "--kind", "marker").pages

    assert (first.end, second.start) == (4500, 4500)
    assert set(first.records) == {"dispatch:0", "dispatch:2", "dispatch:3", "marker:0"}
    assert set(second.records) == {"dispatch:2", "marker:0", "marker:1"}


@pytest.mark.parametrize("window", ["3us:4µs", "3,000:0.004 ms", f"@{ORIGIN_NS + 3000}:4000"])
def test_a_range_leaves_out_what_only_touches_it(draw, window):
    [page] = draw("step", "--range", window, "--match", "agent 1").pages

    assert (page.start, page.end, set(page.records)) == (3000, 4000, {"dispatch:3"})


def test_lanes_are_dealt_over_pages(draw):
    assert [len(page.lanes) for page in draw("step", "--lanes", 2).pages] == [2, 2, 1]


def test_an_empty_range_and_a_lone_mark_each_give_a_page(draw):
    empty = draw("step", "--range", "1s:2s")

    assert [page.records for page in empty.pages] == [{}]
    assert "No record" in empty.notes
    assert [list(page.records) for page in draw("mark").pages] == [["marker:0"]]


def test_a_thread_trace_shows_each_wave_in_its_slot_on_its_own_cycles(draw):
    document = draw("att", "--match", "CU1 ")

    assert {
        lane: [r["title"] for r in waves.values()]
        for lane, waves in document.pages[0].lanes.items()
    } == {
        "SE0 CU1 S0 slot2": ["axpy\n20 cycles from 1008 cycles"],
        "SE0 CU1 S0 slot10": [
            "axpy\n20 cycles from 1000 cycles",
            "axpy\n20 cycles from 1020 cycles",
        ],
    }
    assert "Not drawn: 2 waves with only a start or only an end." in document.notes


@pytest.mark.parametrize(
    ("workload", "args", "setting", "status", "message"),
    [
        ("step", ("--range", "5us:1us"), "", 2, "is empty. The capture runs from 0 to 9,000 ns"),
        ("step", ("--range", "5us"), "", 2, "is not LO:HI"),
        ("step", ("--range", "1,5us:"), "", 2, "is not a time"),
        ("step", ("--range", f":{'9' * 20}s"), "", 2, "is not a time"),
        ("att", ("--range", "1ms:"), "", 2, "counts in cycles"),
        ("step", ("--kind", "gpu"), "", 2, "Choose from dispatch"),
        ("step", ("--pages", 65), "", 2, "Choose from 1 to 64"),
        ("step", ("--lanes", 25), "", 2, "Choose from 1 to 24"),
        ("step", (), "MAX_RECORDS=8", 1, "9 records, over the limit of 8"),
        ("step", ("--lanes", 1), "MAX_PAGES=4", 1, "raise timeline.max_pages"),
        ("name65537", (), "", 1, "65,537 bytes for one name, over the limit of 65,536"),
        ("samples", (), "", 1, "it has no timed kernel"),
    ],
)
def test_a_refusal_leaves_no_file(timeline, tmp_path, workload, args, setting, status, message):
    env = dict([f"ROCLAKE_TIMELINE__{setting}".split("=")]) if setting else None
    result = timeline(workload, *args, env=env)

    assert result.exit_code == status
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_highest_options_and_the_longest_name_pass(draw):
    assert len(draw("step", "--pages", 64, "--lanes", 24).pages) == 64
    assert len(draw("name65536").pages[0].records) == 1


def test_the_size_limit_is_exact_and_a_late_refusal_spares_the_old_file(filled, tmp_path):
    settings, capture, out = Settings(lake=str(filled[0].lake)), filled[1]["step"], tmp_path / "t"
    drawn, text = inline_timeline(settings, capture, TimelineOptions())

    write_timeline(settings, capture, out, TimelineOptions(max_bytes=drawn.bytes))
    with pytest.raises(AnalysisRefused, match="bytes asked for"):
        write_timeline(settings, capture, out, TimelineOptions(max_bytes=drawn.bytes - 1))

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [text.encode()]


@pytest.mark.parametrize("name", ["results.db", "notes.html"])
def test_a_file_that_is_no_timeline_is_not_replaced(timeline, tmp_path, name):
    (tmp_path / name).write_text("precious")

    result = timeline("step", out=name)

    assert (result.exit_code, "it exists" in result.stderr) == (2, True)
    assert (tmp_path / name).read_text() == "precious"
