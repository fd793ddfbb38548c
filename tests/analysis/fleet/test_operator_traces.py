"""Operator and collective series of whole traces, and `compare --by`."""

import json
import random

import pytest

from tests.analysis.operators.test_operator_time import operator
from tests.support.torch_jobs import Trace, label_night, vllm_step


def train(folder, night, steps=3, small=100, copy=50, suffix=""):
    """Two ranks. The first step is slow, and the ranks take turns to wait in collectives."""
    noise = random.Random(night)
    for rank in range(2):
        trace = Trace(rank, 2)
        for step in range(steps):
            scale = noise.gauss(3 if step == 0 else 1, 0.004)
            with trace.range(f"ProfilerStep#{step}"):
                with operator(trace, "aten::linear", [64, 32], [16, 32]):
                    with operator(trace, "aten::copy_", [64, 32]):
                        trace.kernel("copy", copy * scale)
                    with operator(trace, "aten::mm", [64, 32], [32, 16]):
                        trace.kernel(f"gemm{suffix}", (1050 - copy) * scale)
                wait = 5 * ((rank + step) % 2)
                trace.collective(small * scale + wait, elements=256)
                for _ in range(3):
                    trace.collective(2000 * scale + wait, elements=2**20)
        trace.write(label_night(folder, night) / f"rank{rank}.json")
    return folder


def check(roclake, folder):
    result = json.loads(roclake("check", folder, "--workload", "job", "--json").stdout)
    judged = ((one["verdict"], one["kind"], one["name"]) for one in result["judgements"])
    return result["verdict"], {one for one in judged if one[0] in ("slower", "shift")}


def test_step_counts_raise_nothing_and_one_size_of_collective_does(roclake, inbox, tmp_path):
    for night, steps in enumerate([3] * 6 + [8] * 3 + [2] * 3):
        train(inbox / str(night), night, steps, small=150 if night >= 9 else 100)
    roclake.ingest(inbox)
    assert roclake.rows("SELECT kind, name, shape, run, state FROM regressions") == [
        {
            "kind": "collective",
            "name": "all_reduce",
            "shape": "1.00 KiB, 2 ranks",
            "run": "night-9",
            "state": "confirmed",
        }
    ]
    assert check(roclake, train(tmp_path / "slower", 20, 5, small=200)) == (
        "slower",
        {("slower", "collective", "all_reduce")},
    )
    assert check(roclake, train(tmp_path / "moved", 21, small=150, copy=250)) == (
        "passed",
        {("shift", "operator", "aten::copy_"), ("shift", "kernel", "copy")},
    )


def test_a_server_has_operator_series_by_kind_of_step_but_none_of_attention(roclake, inbox):
    for night in range(9):
        trace, late = Trace(), night >= 6
        for batch in [8] * 3 + [4] * (night % 3):
            with trace.range(vllm_step([], [100 + 900 * late] * batch)):
                with operator(trace, "aten::mm", [batch, 32], [32, 16]):
                    trace.kernel("new" if late else "old", 10 * batch * (1.3 if late else 1))
                with operator(trace, "custom::decode", [batch, 8, 64]):
                    trace.kernel("paged_attention", 10 + 90 * late)
        trace.write(label_night(inbox / str(night), night) / "trace.json")
    roclake.ingest(inbox)
    assert roclake.column("SELECT DISTINCT name FROM series WHERE kind = 'operator'") == [
        "aten::mm"
    ]
    [summary] = roclake.column("SELECT summary FROM regressions")
    assert summary.startswith("aten::mm at 8x32, 32x16 bf16 in decode, 8 requests")


def test_compare_by_each_grouping(roclake, inbox):
    train(inbox / "0", 0)
    train(inbox / "1", 1, small=200, copy=100, suffix="_v2")
    trace = Trace()
    trace.kernel("gemm", 100)
    trace.write(label_night(inbox / "2", 2) / "trace.json")
    roclake.ingest(inbox)

    def rows(by, key, b="night-1"):
        result = json.loads(roclake("compare", "night-0", b, "--by", by, "--json").stdout)
        return {row["name"]: row for row in result[key]}

    about = {"rel": 0.02}
    assert rows("operator", "operators")["aten::mm"]["ratio"] == pytest.approx(0.95, **about)
    assert rows("category", "categories")["gemm"]["ratio"] == pytest.approx(0.95, **about)
    [phase] = rows("phase", "phases").values()
    assert (phase["calls_a"], phase["ratio"]) == (3, pytest.approx(7250 / 7150, **about))
    case = rows("collective", "collectives")["all_reduce"]["cases"][0]
    assert (case["shape"], case["ratio"]) == ("1.00 KiB, 2 ranks", pytest.approx(2, **about))
    assert rows("operator", "operators", "night-2")["aten::mm"]["change"] == "vanished"

    plain = [json.loads(roclake("compare", "night-0", f"night-{n}", "--json").stdout) for n in "12"]
    assert plain[0].keys() - plain[1].keys() == {"operators"}
    assert "neither side" in roclake("compare", "night-2", "night-2", "--by", "phase").output
    peers = roclake.column("SELECT capture_id FROM captures WHERE run = 'night-0'")
    assert "aten::mm" in roclake("compare", *peers).stdout


def test_compare_across_vendors_shows_each_side_against_its_own_roofline(roclake, shared):
    roclake.ingest(shared / "workloads/qwen-h100", shared / "workloads/qwen-mi300")
    output = roclake("compare", "qwen-h100", "qwen-mi300", "--by", "operator", "--markdown").stdout
    rows = {line.split("|")[1].strip(): line for line in output.splitlines() if "|" in line}
    cells = {name: [cell.strip() for cell in line.split("|")[-4:-1]] for name, line in rows.items()}
    # The products take 4.21 ms at the H100's 989 TFLOP/s, and 3.18 ms at the MI300X's 1,307.
    assert cells["aten::mm"] == ["+29.9%", "63%", "37%"]
    assert cells["aten::mul"][0] == "-32.8%"
