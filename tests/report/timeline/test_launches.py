"""What a timeline takes from the whole capture: launches, colours, and the longest spans."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.api.timeline import TimelineOptions, inline_timeline
from roclake.report.timeline.colours import colours_of
from roclake.settings import Settings
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Call, Copy, Kernel, Process
from tests.support.timelines import Document
from tests.support.torch_jobs import AUTOGRAD, Trace

TAG = "</title><script>"


def write_training(path):
    trace = Trace()
    trace.leftover("old", 900)
    with trace.range("step"):
        with trace.range(f"forward{TAG}"), trace.span("cpu_op", "aten::linear"):
            with trace.span("cpu_op", f"aten::mm{TAG}", **{"Input Dims": [[8, 4], [4, 2]]}):
                trace.kernel(f"gemm{TAG}", 100)
            trace.memset(5)
        trace.kernel("loss", 30)
        trace.kernel("backward", 50, tid=AUTOGRAD)
    trace.write(path)


def write_two_gpus(process):
    process.agents(gpus=2)
    process.kernels(
        [
            Kernel("a", 1000, 1000, correlation=2),
            Kernel("b", 9000, 500, correlation=90),
            Kernel("c", 3000, 4000, correlation=91, agent=2),
        ]
    )
    process.copies([Copy("HOST_TO_DEVICE", 2500, 1500, correlation=92)])
    process.api_calls([Call("hipLaunchKernel", 0, 500, correlation=1)])
    process.api_calls([Call("hsa_signal_store_screlease", 100, 100, correlation=2)], api="hsa")


@pytest.fixture(scope="module")
def roclake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    write_training(folder / "in/train/trace.json")
    write_two_gpus(Process(folder / "in/two"))
    many = Process(folder / "in/many")
    many.kernels([Kernel(f"k{n}", n * 1000, 100 + n, correlation=7) for n in range(30)])
    many.markers([Call("k29", 0, 50, correlation=7)])
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "in")
    return roclake


@pytest.fixture(scope="module")
def draw(roclake):
    ids = {row["workload"]: row["capture_id"] for row in roclake.rows("FROM captures")}

    def run(workload, *edges, **options):
        settings = Settings(lake=str(roclake.lake))
        drawn, text = inline_timeline(settings, ids[workload], TimelineOptions(*edges, **options))
        document = Document(text)
        assert "script" not in document.tags
        [page] = document.pages
        page.drawn, page.text = drawn, text
        titles = (record["title"].split("\n") for record in page.records.values())
        page.hovers = {lines[0]: lines[2:] for lines in titles}
        return page

    return run


def test_gpu_work_names_its_launch_operator_and_marker(draw):
    hovers = draw("train", kinds=["dispatch", "memset"]).hovers

    assert hovers == {
        "old": ["Leftover: queued before profiling began"],
        f"gemm{TAG}": [
            "Launched by hipLaunchKernel at 904 µs",
            f"Operator: aten::mm{TAG} [[8,4],[4,2]]",
            f"Marker: forward{TAG}",
        ],
        "Memset": [
            "Launched by hipMemsetAsync at 1.025 ms",
            "Operator: aten::linear",
            f"Marker: forward{TAG}",
        ],
        "loss": ["Launched by hipLaunchKernel at 1.052 ms", "Marker: step"],
        "backward": ["Launched by hipLaunchKernel at 1.102 ms"],
    }


def test_the_host_names_what_it_launched_even_beyond_the_range(draw):
    hovers, gemm = draw("train", "900us", "910us").hovers, f"gemm{TAG}, 100 µs from 914 µs"

    assert hovers["hipLaunchKernel"] == hovers[f"aten::mm{TAG}"] == [f"Launched {gemm}"]
    assert hovers["aten::linear"][0] == "Launched 2 GPU operations, 105 µs in sum"
    assert hovers["step"] == ["Launched 3 GPU operations, 135 µs in sum", f"Longest: {gemm}"]


def test_the_launch_is_the_hip_call_around_an_hsa_call_or_else_the_open_range(draw):
    hovers = draw("two").hovers

    assert hovers["a"] == ["Launched by hipLaunchKernel at 0 ns"]
    assert hovers["hipLaunchKernel"] == ["Launched a, 1 µs from 1 µs"]
    assert hovers["hsa_signal_store_screlease"] == hovers["b"] == []
    assert draw("many").hovers["k3"] == ["Marker: k29"]


def test_lanes_name_gpus_as_the_dashboard_does_and_set_leftovers_apart(draw, roclake):
    numbers = roclake.column("SELECT gpu FROM gpu_time WHERE gpu NOTNULL ORDER BY agent")

    assert list(draw("two", kinds=["dispatch"]).lanes) == [f"GPU {n} Q1" for n in numbers]
    assert list(draw("train").lanes)[:3] == [
        "GPU stream 0",
        "GPU stream 0, leftover",
        "Memsets, GPU",
    ]


def test_the_longest_gaps_count_hidden_copies_and_no_other_gpu(draw):
    page = draw("two", lanes=["GPU 0"])

    assert [(k.name, k.duration) for k in page.drawn.longest_kernels] == [("a", 1000), ("b", 500)]
    assert [(g.gpu, g.start, g.duration, g.name) for g in page.drawn.longest_gaps] == [
        ("GPU 0", 4000, 5000, "b"),
        ("GPU 0", 2000, 500, "HOST_TO_DEVICE"),
    ]
    assert [g.start for g in draw("two", 0, 4000).drawn.longest_gaps] == [2000]


def test_each_listed_range_shows_its_span_closely(draw, roclake):
    whole = draw("train")
    kernels, gaps = whole.drawn.longest_kernels, whole.drawn.longest_gaps

    assert [kernel.name for kernel in kernels] == [f"gemm{TAG}", "backward", "loss"]
    assert sum(gap.duration for gap in gaps) == roclake.value(
        "SELECT idle_ns FROM gpu_time JOIN captures USING (capture_id) WHERE workload = 'train'"
    )
    for span in (kernels[0], gaps[0]):
        assert f"<code>{span.range}</code>" in whole.text
        close = draw("train", *span.range.split(":"))
        assert close.start < span.start < span.start + span.duration < close.end
        assert close.end - close.start < 1.5 * span.duration


def test_a_colour_means_one_kernel_in_every_drawing(draw):
    pages = [draw("many"), draw("many", "15us", "22us"), draw("many", "25us", kinds=["dispatch"])]
    whole = pages[0].records

    assert len({record["colour"] for record in whole.values()} - {"other", "host"}) == 12
    for page in pages:
        legend = dict(re.findall(r'<i class="(c\d+)"></i><code>(.*?)</code>', page.text))
        for key, record in page.records.items():
            name, colour = record["title"].split("\n")[0], record["colour"]
            assert colour == whole[key]["colour"]
            assert f".{colour} {{ --colour" in page.text
            if key.startswith("dispatch") and int(name[1:]) >= 18:
                assert html.unescape(legend[colour]) == name
            else:
                assert colour not in legend


@given(st.lists(st.text("abc", max_size=4), unique=True, max_size=12))
def test_colours_differ_and_do_not_depend_on_rank(names):
    colours = colours_of(names)

    assert len(set(colours.values())) == len(names)
    assert colours == colours_of(reversed(names))
