import json
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.api import archive
from roclake.settings import Settings
from tests.support.assistant import all_rows, asking
from tests.support.cli import Roclake
from tests.support.rocprofv3 import write_kernel_trace
from tests.support.traces import AXPY, ENTRY, VALU, Wave, run, write_folder

WAVES = [
    Wave(run(1, 2, 3, 4, 2, 3, 4, 5, stalls={3: 5 * n}, begin=at), at, n % 2, simd=n // 2)
    for n, at in enumerate((1000, 1004, 1032, 1060, 1100))
]


def loaded(folder, waves, program=AXPY):
    write_folder(folder / "inbox", waves, program)
    roclake = Roclake(folder / "lake")
    [capture] = roclake.ingest(folder / "inbox")["captures"]
    return roclake, capture["capture_id"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    roclake, capture = loaded(tmp_path_factory.mktemp("waves"), WAVES)
    other = write_folder(roclake.lake.parent / "other")
    roclake.ingest(other)
    return roclake, capture


def page(trace, *flags):
    roclake, capture = trace
    result = roclake("waves", capture[:8], "--json", *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@settings(max_examples=8)
@given(st.integers(995, 1200), st.integers(1, 90), st.sets(st.sampled_from(range(5))))
def test_a_window_holds_waves_that_overlap_and_instructions_that_start_in_it(
    trace, lo, width, chosen
):
    hi = lo + width
    ids = {row["begin_cycle"]: row["wave_id"] for row in page(trace)["rows"]}
    waves = [WAVES[n] for n in chosen] or WAVES
    flags = ["--range", f"{lo}:{hi}", *(f"--wave={ids[WAVES[n].begin]}" for n in chosen)]
    tokens = [(w, t) for w in waves for t in w.tokens if lo <= t[0] < hi]
    sums = defaultdict(lambda: (0, 0, 0))
    for _, (_, _, stall, duration, line) in tokens:
        hits, latency, stalls = sums[line]
        sums[line] = hits + 1, latency + duration, stalls + stall

    listed, issued, stats = (
        page(trace, *flags, "--show", show)["rows"] for show in ("waves", "instructions", "stats")
    )

    assert {r["begin_cycle"] for r in listed} == {
        w.begin for w in waves if w.begin < hi and w.end > lo
    }
    assert [(r["wave_id"], r["start_cycle"], r["instruction"]) for r in issued] == sorted(
        (ids[wave.begin], token[0], AXPY[token[4] - 1][0]) for wave, token in tokens
    )
    assert [(r["address"], r["hitcount"], r["latency"], r["stall"]) for r in stats] == [
        (ENTRY + 4 * (line - 1), *sums[line]) for line in sorted(sums)
    ]


@pytest.mark.parametrize(
    ("flags", "begins"),
    [
        (["--range", ":1004"], [1000]),
        (["--range", ":1,005"], [1000, 1004]),
        (["--range", "1031:1032"], [1000, 1004]),
        (["--range", "1032:1033"], [1004, 1032]),
        (["--shader-engine", 1], [1004, 1060]),
        (["--shader-engine", 0, "--simd", 1, "--cu", 1], [1032]),
        (["--cu", 0], []),
    ],
)
def test_a_window_is_half_open_and_can_keep_to_a_place(trace, flags, begins):
    assert sorted(row["begin_cycle"] for row in page(trace, *flags)["rows"]) == begins


def test_the_table_says_how_to_go_on_and_that_a_trace_is_a_sample(trace):
    roclake, capture = trace
    text = roclake("waves", capture, "--show", "stats", "--limit", 2).stdout
    assert "0x104" in text
    assert "axpy.hip:3" in text
    assert "Rows 1 to 2 of 5. For more, add --offset 2." in text
    assert "lower bound" in text


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--range", "9:9"], "not after its start"),
        (["--range", "1.5ms:2ms"], "not LO:HI"),
        (["--range", "9"], "not LO:HI"),
        (["--wave", 5], "no wave 5"),
    ],
)
def test_a_wrong_window_is_wrong_usage(trace, flags, reason):
    roclake, capture = trace
    result = roclake("waves", capture, *flags)
    assert result.exit_code == 2
    assert reason in result.stderr


def test_a_capture_without_waves_is_refused_and_not_shown_as_empty(roclake, inbox):
    write_kernel_trace(inbox)
    [capture] = roclake.ingest(inbox)["captures"]
    result = roclake("waves", capture["capture_id"])
    assert result.exit_code == 1
    assert "no thread trace" in result.stderr


def test_an_archived_trace_is_refused_and_not_shown_as_empty(tmp_path):
    roclake, capture = loaded(tmp_path, WAVES)
    mine, cold = Settings(lake=str(roclake.lake)), str(tmp_path / "cold")
    archive.retire_batch(mine, cold, *archive.plan_retirement(mine, cold, 0), archive.Retired())
    roclake("publish")
    assert "archive restore" in roclake("waves", capture).stderr


def test_4097_waves_500001_tokens_and_65537_instructions_are_no_wall(tmp_path):
    program = [(f"v_mov_b32 v0, {n}", VALU, "") for n in range(65_537)]
    lines = [n % 65_537 + 1 for n in range(500_001 - 4096)]
    waves = [Wave(run(*lines, program=program), simd=1)]
    waves += [Wave(run(1, program=program, begin=at), at) for at in range(0, 4096 * 8, 8)]
    trace = loaded(tmp_path, waves, program)

    assert page(trace, "--limit", 0)["total"] == 4097
    last = page(trace, "--show", "instructions", "--offset", 500_000)
    assert (last["total"], len(last["rows"])) == (500_001, 1)
    stats = asking(trace[0].lake)("waves", capture=trace[1], show="stats", wave_ids=range(4097))
    assert (stats["total"], stats["rows"][0]["waves"]) == (65_537, 4097)
    assert stats["rows"][0]["hitcount"] == 4096 + lines.count(1)


def test_statistics_over_all_waves_of_a_real_trace_equal_the_profilers(roclake, shared):
    [folder] = (shared / "captures" / "att-decoded" / "gfx950-flydsl-hgemm").glob("ui_output_*")
    [capture] = roclake.ingest(folder)["captures"]
    code = json.loads((folder / "code.json").read_text())["code"]

    rows = all_rows(asking(roclake.lake), "waves", capture=capture["capture_id"], show="stats")

    assert [[r["address"], r["hitcount"], r["latency"], r["stall"], r["idle"]] for r in rows] == [
        row[5:10] for row in code if row[6]
    ]
