import json
import os
import shutil

import numpy as np
import pytest

from tests.support.cli import Roclake
from tests.support.fleet import write_capture
from tests.support.rocprofv3 import Kernel

USUAL = {"gemm": 100_000, "softmax": 30_000}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """From night 8 of 12, `train` is slower everywhere and `serve` on one host."""
    folder, random = tmp_path_factory.mktemp("fleet"), np.random.default_rng(0)
    for night in range(12):
        late = night >= 8
        for workload, hosts in {"train": "ab", "serve": "abc", "quiet": "a"}.items():
            for host in hosts:
                slow = late and (workload == "train" or host == "c")
                times = USUAL | {"gemm": 130_000} if slow else USUAL
                times = {name: ns * random.normal(1, 0.01) for name, ns in times.items()}
                labels = {"workload": workload, "host": host, "commit": "new" if late else "old"}
                write_capture(folder / f"in/{workload}-{night}-{host}", times, night, **labels)
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "in")
    return roclake


@pytest.fixture
def own(fleet, roclake):
    """A copy of that lake, to change."""
    shutil.copytree(fleet.lake, roclake.lake)
    return roclake


@pytest.fixture(scope="module")
def gemm(shared, tmp_path_factory):
    roclake = Roclake(tmp_path_factory.mktemp("gemm") / "lake")
    roclake.ingest(shared / "captures/rocpd")
    return lambda a, b: json.loads(roclake("compare", a, b, "--json").stdout)


def listed(roclake):
    return {row["workload"]: row for row in json.loads(roclake("regressions", "--json").stdout)}


def test_a_fleet_regression_and_a_slow_host_are_told_apart_and_the_rest_is_quiet(fleet):
    result = fleet("regressions", "--json")
    assert result.exit_code == 3
    keys = ("workload", "kernel_name", "state", "scope", "host", "run")
    assert [tuple(row[key] for key in keys) for row in json.loads(result.stdout)] == [
        ("train", "gemm", "confirmed", "fleet", None, "night-8"),
        ("serve", "gemm", "confirmed", "host", "c", "night-8"),
    ]
    assert fleet("regressions", "--workload", "quiet").exit_code == 0
    assert fleet("regressions", "--workload", "absent").exit_code == 2


def test_every_workload_that_is_named_counts(fleet):
    for names in (("train", "quiet"), ("quiet", "train")):
        result = fleet("regressions", "--json", "--workload", names[0], "--workload", names[1])
        assert result.exit_code == 3
        assert [row["workload"] for row in json.loads(result.stdout)] == ["train"]
    both = fleet("regressions", "--workload", "train", "--workload", "serve")
    assert both.stdout == fleet("regressions").stdout
    mistyped = fleet("regressions", "--workload", "trian", "--workload", "quiet")
    assert (mistyped.exit_code, mistyped.stdout) == (2, "")
    assert "trian: no such workload" in mistyped.stderr


def test_the_table_says_what_else_changed_and_its_compare_command_works(fleet):
    text = fleet("regressions", "--workload", "train").stdout
    assert "commit: old → new" in text
    [command] = [line.split()[1:] for line in text.splitlines() if "roclake compare" in line]
    assert "A regression" in fleet(*command).stdout


def test_decisions_survive_a_rebuild_and_relabelling_and_can_be_undone(own):
    before = listed(own)
    train, serve = before["train"]["regression_id"], before["serve"]["group_id"]
    assert own("triage", train[:6], "accept", "--note", "more precise").exit_code == 0
    assert own("regressions").exit_code == 3
    assert own("triage", serve, "false-alarm").exit_code == 0
    own("relabel", "--where", "workload = 'train'", "--set", "workload=pretrain")
    own("publish", "--rebuild")
    assert own("regressions").exit_code == 0
    row = listed(own)["pretrain"]
    assert (row["regression_id"], row["state"]) == (train, "confirmed")
    assert (row["triage"], row["triage_note"]) == ("accepted", "more precise")
    own("triage", train, "reopen")
    assert listed(own)["pretrain"]["open"]
    assert own("triage", "zz", "mute").exit_code == 2


def test_triage_prints_the_rows_as_its_decision_left_them(own):
    result = own("triage", listed(own)["train"]["group_id"], "accept", "--note", "ok", "--json")

    [row] = json.loads(result.stdout)
    assert (result.exit_code, row) == (0, listed(own)["train"])
    assert (row["open"], row["triage"], row["triage_note"]) == (False, "accepted", "ok")


@pytest.mark.parametrize(("action", "still_open"), [("mute", 0), ("accept", 1)])
def test_only_a_mute_covers_later_changes(own, inbox, action, still_open):
    own("triage", listed(own)["train"]["regression_id"], action)
    for night in range(12, 16):
        write_capture(inbox / str(night), USUAL | {"gemm": 200_000}, night, workload="train")
    own.ingest(inbox)
    opens = own.column("SELECT open FROM regressions WHERE workload = 'train'")
    assert (len(opens), sum(opens)) == (2, still_open)


@pytest.mark.parametrize(
    ("workload", "kernels", "flags", "status"),
    [
        ("quiet", USUAL | {"gemm": 102_000}, [], 0),
        ("quiet", USUAL | {"gemm": 115_000}, [], 3),
        ("quiet", USUAL | {"gemm": 115_000}, ["--max-slowdown", 20], 0),
        ("quiet", USUAL | {"gemm": 100_500}, ["--max-slowdown", 0], 0),
        ("quiet", {"renamed": 150_000, "softmax": 30_000}, [], 3),
        ("train", USUAL | {"gemm": 130_000}, [], 0),
        ("quiet", USUAL | {"gemm": 200_000}, ["--max-slowdown", "nan"], 2),
        ("absent", USUAL, [], 1),
        ("quiet", USUAL, ["--label", "world_size=8"], 1),
    ],
)
def test_check_gates_and_writes_nothing(fleet, inbox, workload, kernels, flags, status):
    def files():
        return {path: path.stat().st_mtime_ns for path in fleet.lake.rglob("*")}

    write_capture(inbox / "pr", kernels)
    before = files()
    result = fleet("check", inbox, "--workload", workload, "--workers", 0, *flags)
    assert result.exit_code == status, result.output
    assert files() == before


@pytest.mark.parametrize("fault", ["no capture", "no kernels", "gap", "cut short"])
def test_r16_check_passes_nothing_without_evidence(fleet, inbox, fault):
    if fault != "no capture":
        process = write_capture(inbox / "pr", {"gemm": 50_000})
        process.api_calls(["hipLaunchKernel"] * (6 if fault == "gap" else 3))
        trace = process.path("kernel_trace.csv")
        if fault == "no kernels":
            trace.unlink()
        elif fault == "cut short":
            trace.write_bytes(trace.read_bytes()[:-30])
    result = fleet("check", inbox, "--workload", "quiet", "--workers", 0)
    assert (result.exit_code, result.stdout) == (1, "")


def test_a_short_baseline_can_fail_a_change_but_pass_none(roclake, inbox):
    for folder, gemm_ns in {"main": 100_000, "same": 100_000, "slow": 200_000}.items():
        write_capture(inbox / folder, {"gemm": gemm_ns}, workload="w")
    roclake.ingest(inbox / "main")
    same, slow = (roclake("check", inbox / pr, "--workload", "w") for pr in ("same", "slow"))
    assert (same.exit_code, slow.exit_code) == (1, 3)
    assert "baseline: 1 of 5 runs" in roclake("regressions").stdout


def test_check_says_when_noise_would_hide_a_doubling(fleet, roclake, inbox):
    for night, gemm_ns in enumerate([100_000, 300_000, 60_000, 200_000]):
        write_capture(inbox / f"main/{night}", {"gemm": gemm_ns}, night, workload="quiet")
    roclake.ingest(inbox / "main")
    write_capture(inbox / "pr", USUAL)
    noisy, steady = (
        lake("check", inbox / "pr", "--workload", "quiet") for lake in (roclake, fleet)
    )
    assert (noisy.exit_code, steady.exit_code) == (0, 0)
    assert "could double and pass" in noisy.stdout
    assert "could double" not in steady.stdout


def test_compare_counts_the_replaced_kernels_that_it_does_not_name(roclake, inbox):
    hidden = "void at::native::(anonymous namespace)::fill<float>(float*, long, long, long)"
    write_capture(inbox / "a", {"a": 500, "b": 400, "c": 300, "d": 200, "e": 100}, 1)
    write_capture(inbox / "b", {hidden: 100}, 2)
    roclake.ingest(inbox)
    shown = roclake("compare", "night-1", "night-2").stdout
    assert "at::native::fill<float> replaced a, b, c and 2 more: a net gain" in shown


def test_compare_splits_a_change_into_count_and_speed_and_keeps_names_as_text(roclake, inbox):
    name = "a|b<img src=x>"
    write_capture(inbox / "a", [Kernel(name, duration=100)] * 10, 1, workload="w")
    write_capture(inbox / "b", [Kernel(name, duration=130)] * 15, 2, workload="w")
    roclake.ingest(inbox)
    [kernel] = json.loads(roclake("compare", "night-1", "w/night-2", "--json").stdout)["kernels"]
    assert (kernel["from_count_ns"], kernel["from_speed_ns"]) == (500, 450)
    markdown = roclake("compare", inbox / "a", inbox / "b", "--markdown").stdout
    assert r"| a\|b&lt;img src=x&gt; | calls | 10 | 15 |" in markdown
    assert roclake("compare", "night", "night-1").exit_code == 2


def test_r16_compare_calls_missing_kernels_no_improvement(roclake, inbox):
    write_capture(inbox / "whole", ["k"] * 4, 1)
    write_capture(inbox / "gap", ["k"], 2).api_calls(["hipLaunchKernel"] * 4)
    none = write_capture(inbox / "none", ["k"], 3)
    none.api_calls(["hipLaunchKernel"])
    none.path("kernel_trace.csv").unlink()
    roclake.ingest(inbox)
    result = json.loads(roclake("compare", "night-1", "night-2", "--json").stdout)
    assert (result["verdict"], result["kernels"][0]["change"]) == ("unknown", "unknown")
    assert "no kernel times" in roclake("compare", "night-1", "night-3").stderr

    write_capture(inbox / "fast", {"k": 10}, 4)
    roclake.ingest(inbox)
    result = json.loads(roclake("compare", "night-2", "night-4", "--json").stdout)
    assert (result["verdict"], result["kernels"][0]["change"]) == ("unknown", "unknown")


def test_a_real_improvement_comes_with_fewer_registers(gemm):
    result = gemm("gemm-1121", "gemm-1126")
    assert result["verdict"] == "improvement"
    assert result["kernels"][0]["from_speed_ns"] == 4_511_477 - 9_949_989
    assert result["kernels"][0]["what_changed"] == [
        {"what": "vector registers", "before": "44", "after": "28"}
    ]


def test_a_real_replaced_kernel_comes_with_its_net_gain(gemm):
    replaced = gemm("gemm-1126", "gemm-1211")["replaced"]
    assert replaced["net_ns"] == 2_905_374 - 4_511_477
    assert "64x64x4" in replaced["vanished"][0]
    assert "128x128x16" in replaced["new"][0]


def test_a_real_change_of_shape_is_not_called_an_improvement(gemm):
    result = gemm("gemm-1215", "gemm-1230a")
    assert (result["verdict"], result["kernels"][0]["change"]) == ("shape", "shape")


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_the_verdict_outlasts_a_reader_that_leaves_early(fleet, flags):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed_pipe:
        result = fleet.run("regressions", *flags, stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (3, "")


def test_a_locale_that_lacks_a_character_gets_an_escape(fleet):
    result = fleet.run("regressions", env={"PYTHONIOENCODING": "latin-1"}, encoding="latin-1")
    assert (result.returncode, result.stderr) == (3, "")
    assert r"commit: old \u2192 new" in result.stdout
