"""Hidden latency, against worked examples and a cycle-by-cycle reading of its rules."""

import tempfile
from collections import defaultdict
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from roclake.analysis.rollup_registry import compute_rollups
from roclake.analysis.traces import ROLLUPS
from roclake.formats.trace import READERS
from roclake.settings import Settings
from tests.support.reading import load, read_folder
from tests.support.traces import (
    ENTRY,
    IMMEDIATE,
    LDS,
    SALU,
    VALU,
    VMEM,
    Wave,
    edit_json,
    run,
    write_folder,
    write_json,
)

PROGRAM = (
    ("v_add_f32 v0, v1, v2", VALU, ""),
    ("buffer_load_dword v0, off, s[0:3], 0", VMEM, ""),
    ("v_mfma_f32_4x4x4_f16 a[0:3], v0, v1, 0", VALU, ""),
    ("s_add_u32 s0, s1, s2", SALU, ""),
    ("s_nop 0", IMMEDIATE, ""),
    ("ds_read_b32 v0, v1", LDS, ""),
)
CLASSES = dict(enumerate(("valu", "mem", "matrix", "scalar", "other", "mem"), 1))
PARTS = ("hidden_idle_cycles", "hidden_stall_cycles", "hidden_issue_cycles")


def analysed(waves, other_simd=None):
    """Hidden idle, stall and issue, then the exposed cycles, by line."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_folder(scratch, waves, PROGRAM)
        if other_simd:
            write_json(folder / "other_simd_se0_0.json", other_simd)
            listed = {"0": [["other_simd_se0_0.json"]]}
            edit_json(folder / "filenames.json", other_simd_filenames=listed)
        [found] = read_folder(folder, READERS)
        found.capture.rows = [(v, rows) for v, batches in found.batches.items() for rows in batches]
        loaded = load(found.capture, Path(scratch))
        compute_rollups(loaded.files, loaded.facts, Settings(), Path(scratch), ROLLUPS[:2])
        rows = loaded.files["hidden_latency"].read(["address", *PARTS, "exposed_cycles"])
    return {
        (address - ENTRY) // 4 + 1: tuple(rest)
        for address, *rest in map(dict.values, rows.to_pylist())
    }


def by_the_rules(waves):
    hidden = defaultdict(lambda: (0, 0, 0))
    for simd in {wave.simd for wave in waves}:
        own = [wave for wave in waves if wave.simd == simd]
        spans = defaultdict(list)
        for time, _, stall, duration, line in (token for wave in own for token in wave.tokens):
            spans[CLASSES[line]].append((time + stall, duration - stall))
            if CLASSES[line] == "matrix":
                spans["valu"].append((time + stall, 3 * (duration - stall) // 4))
        valu, mem, matrix, scalar = (packed(spans[p]) for p in ("valu", "mem", "matrix", "scalar"))
        candidates = {
            "matrix": ((valu, 2), (matrix, 2)),
            "valu": ((valu, 2), (matrix, 3)),
            "mem": ((matrix | valu, 3), (mem, 2)),
            "scalar": ((matrix | valu | mem, 3), (scalar, 2)),
            "other": ((matrix | valu | mem | scalar, 3), (set(), 0)),
        }
        for wave in own:
            previous = wave.begin
            for time, _, stall, duration, line in wave.tokens:
                edges = (previous, time, time + stall, time + duration)
                a, b = (
                    [len(busy & set(range(*edges[n : n + 2]))) * (n < counted) for n in range(3)]
                    for busy, counted in candidates[CLASSES[line]]
                )
                chosen = a if sum(a) > sum(b) else b
                hidden[line] = tuple(x + y for x, y in zip(hidden[line], chosen, strict=True))
                previous = time + duration
    return hidden


def packed(spans):
    cycles, end = set(), 0
    for start, length in sorted(spans):
        start = max(start, end)
        end = start + length
        cycles.update(range(start, end))
    return cycles


def pair(**second):
    return [Wave([[0, VALU, 0, 12, 1]], 0), Wave([[4, VMEM, 3, 13, 2]], 0, slot=1, **second)]


def test_the_viewers_worked_example():
    assert analysed(pair()) == {1: (0, 0, 0, 12), 2: (4, 3, 5, 5)}


def test_only_waves_of_the_same_simd_hide_each_other():
    for elsewhere in ({"simd": 1}, {"cu": 2}, {"engine": 1}, {"cu": None}):
        assert analysed(pair(**elsewhere))[2] == (0, 0, 0, 17)


def test_the_other_simds_memory_instructions_hide_on_their_own_processor_only():
    waves = [Wave([[10, IMMEDIATE, 20, 24, 5]], 0)]
    for wgp, stall in ((1, 8), (None, 8), (2, 0)):
        assert analysed(waves, {"instructions": [[12, 8, VMEM]], "wgp": wgp})[5][1] == stall


_STEP = st.tuples(st.integers(0, 14), st.integers(0, 6), st.integers(0, 12), st.integers(1, 6))


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.lists(_STEP, min_size=1, max_size=8)),
        min_size=1,
        max_size=5,
    )
)
def test_any_waves_are_hidden_as_the_rules_say(drawn):
    waves = []
    for slot, (simd, steps) in enumerate(drawn):
        waves.append(Wave([], time := slot, simd=simd, slot=slot))
        for gap, stall, length, line in steps:
            time += gap
            waves[-1].tokens.append([time, PROGRAM[line - 1][1], stall, stall + length, line])
    assert {line: found[:3] for line, found in analysed(waves).items()} == by_the_rules(waves)


def test_over_its_cap_the_analysis_is_refused_and_the_capture_still_loads(roclake, inbox):
    write_folder(inbox, [Wave(run(), simd=simd) for simd in range(2)])

    [capture] = roclake.ingest(inbox, env={"ROCPROF_MAX_HIDDEN_TOKENS": "9"})["captures"]

    assert roclake.value("SELECT sum(hitcount) FROM instruction_stats") == 10
    [evidence] = roclake.rows("FROM evidence WHERE kind = 'hidden_latency'")
    assert not evidence["collected"]
    assert "over 9 tokens: the trace has 10. Raise ROCPROF_MAX_HIDDEN_TOKENS" in evidence["note"]
    assert roclake("hotspots", capture["capture_id"]).exit_code == 0
    assert (
        "no hidden-latency" in roclake("hotspots", capture["capture_id"], "--by", "exposed").stderr
    )

    roclake("publish", env={"ROCPROF_MAX_HIDDEN_TOKENS": "10"})
    assert roclake.value("SELECT count(*) FROM hidden_latency") == 5
