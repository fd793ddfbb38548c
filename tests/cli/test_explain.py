"""`explain` and `opportunities`, as commands and as MCP tools."""

import json
import re

import pytest

from tests.support.assistant import asking
from tests.support.cli import Roclake
from tests.support.queued_jobs import Job, save

HOSTILE = "evil::\x1b[31m[link](http://x) <b>|*"


def job(name="aten::mm", length=4000):
    built = Job()
    for _ in built.steps():
        built.mm(length)
        built.operator(name, [[8, 8]], "other_kernel", 1000)
        built.block()
        built.now += 1000
    return built


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    top = tmp_path_factory.mktemp("explain")
    save(top / "inbox", "train", job(length=4100))
    save(top / "inbox", "train", job(), night=1, gpu_hours=100)
    save(top / "inbox", "[odd](name)", job(HOSTILE), night=2)
    save(top / "inbox", "too-fast", job(length=400), night=3)
    roclake = Roclake(top / "lake")
    roclake.ingest(top / "inbox")
    return roclake


def test_a_file_needs_no_lake_and_leaves_nothing(roclake, inbox, tmp_path):
    job().write(inbox / "trace.json")
    scratch = tmp_path / "scratch"
    result = roclake("explain", inbox / "trace.json", env={"ROCLAKE_SCRATCH": str(scratch)})
    assert result.exit_code == 0
    assert "Operators explain 100% of GPU time" in result.stdout
    assert re.search(r"mm +8192x8192 bf16 .* 275 TFLOP/s +21%", result.stdout)
    on_gpu, on_host = result.stdout.split("include the profiler's own overhead")
    assert "(9.79 ms) roofline: aten::mm" in on_gpu
    assert "host_sync: hipStreamSynchronize" in on_host
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["trace.json"]
    assert not roclake.lake.exists()


def test_what_cannot_be_explained_gets_a_cause_and_a_remedy(roclake, inbox, stored):
    assert "no such file, and no lake" in roclake("explain", "missing.json").stderr
    assert "no capture or run has that name" in stored("explain", "missing.json").stderr
    assert "it holds no capture" in roclake("explain", inbox).stderr
    save(inbox, "a", job())
    save(inbox, "b", job())
    result = roclake("explain", inbox)
    assert (result.exit_code, "it holds 2 runs" in result.stderr) == (2, True)
    cut = inbox / "a/night-0/rank0.json"
    cut.write_bytes(cut.read_bytes()[:-300])
    assert "rank0.json" in roclake("explain", cut).stderr
    assert stored("opportunities", "--workload", "nothing").exit_code == 2


def test_a_workload_means_its_latest_run_and_agrees_with_the_view(stored):
    found = json.loads(stored("explain", "train", "--json").stdout)
    assert found["run"] == "night-1"
    assert sum(found["breakdown"].values()) == found["window_ns"]
    ranked = json.loads(stored("opportunities", "--workload", "train", "--json").stdout)
    assert [row["side"] for row in ranked] == ["gpu", "host"]
    for own, row in zip(found["opportunities"], ranked, strict=True):
        assert own.items() <= row.items()
    ask = asking(stored.lake)
    assert ask("explain", capture=found["capture_ids"][0][:8]).items() >= found.items()
    assert ask("opportunities", workload="train")["rows"] == ranked


def test_a_row_that_beats_its_roofline_is_flagged_and_not_ranked(stored):
    text = stored("explain", "too-fast").stdout
    assert "210%!" in text
    assert "It is not ranked" in text
    assert "roofline: aten::mm" not in text


def test_text_from_a_capture_stays_text(stored):
    assert "\x1b" not in stored("explain", "night-2").stdout
    assert r"evil::\x1b" in stored("explain", "night-2").stdout
    for command in (["explain", "night-2"], ["opportunities"]):
        text = stored(*command, "--markdown").stdout
        assert r"\[odd\](name)" in text
        assert not re.search(r"\x1b|<b>|(?<!\\)\]\(", text)


def test_the_list_is_cut_and_says_so(stored):
    text = stored("opportunities", "--top", 1).stdout
    assert len(re.findall(r"^1\. ", text, flags=re.M)) == 2
    assert "And 1 more" in text
    assert "GPU-hours" in text


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("workloads/vllm-mixed", "_matmul_ogs"),
        ("workloads/vllm-decode/graph_execution.json.gz", "vllm::moe_forward"),
        ("workloads/mi200-vcopy-roofline", "memory-bound"),
        ("workloads/mi300x-rounded-times", "l2 hit rate"),
        ("captures/kineto/ddp-4rank-fused", "straggler: rank 3"),
    ],
)
def test_a_real_capture_fits_one_screen(roclake, shared, source, shown):
    text = roclake("explain", shared / source, env={"ROCLAKE_WORKERS": "0"}).stdout
    assert shown in text
    assert "Operators explain" in text
    assert len(text.splitlines()) <= 44
    assert max(map(len, text.splitlines())) <= 100
