"""`roclake hotspots`, alone and against another trace."""

import json

from hypothesis import given
from hypothesis import strategies as st

from roclake.analysis.traces.comparison import align
from tests.support.rocprofv3 import write_kernel_trace
from tests.support.traces import AXPY, IMMEDIATE, Wave, run, write_folder, write_sidecars


def waves(count, *lines, **options):
    return [Wave(run(*lines, **options), simd=n % 4, slot=n // 4) for n in range(count)]


def ids(roclake, inbox):
    """In the order of their folders' names."""
    return [capture["capture_id"] for capture in roclake.ingest(inbox)["captures"]]


def as_json(roclake, *arguments):
    return json.loads(roclake("hotspots", *arguments, "--json").stdout)


def test_instructions_and_source_lines_are_ranked_per_wave(roclake, inbox):
    write_sidecars(write_folder(inbox, waves(4, stalls={3: 60, 4: 20})))
    [capture] = ids(roclake, inbox)

    found = as_json(roclake, capture, "--top", 2)

    def costs(rows, name):
        return [(row[name], row["cycles_per_wave"], row["share"]) for row in rows]

    instructions, lines = found["instructions"], found["source_lines"]
    assert costs(instructions, "instruction") == [(AXPY[2][0], 64, 0.64), (AXPY[3][0], 24, 0.24)]
    assert costs(lines, "text") == [("x = xs[i];", 68, 0.68), ("y += a * x;", 24, 0.24)]
    assert "never the kernel's totals" in roclake("hotspots", capture).stdout


def test_a_stall_is_found_after_addresses_and_registers_have_moved(roclake, inbox):
    moved = [("s_nop 0", IMMEDIATE, ""), *((t.replace("v1", "v7"), *rest) for t, *rest in AXPY)]
    write_folder(inbox / "new", waves(8, program=moved, stalls={3: 90}), moved, entry=0x900)
    write_folder(inbox / "old", waves(2, stalls={2: 30}))
    new, old = ids(roclake, inbox)

    found = as_json(roclake, new, "--against", old)

    changes = [
        (r["address"], r["other_address"], r["change_per_wave"]) for r in found["instructions"]
    ]
    assert changes[:2] == [(0x908, 0x104, 60), (0x900, None, 4)]
    assert [change for *_, change in changes[2:]] == [0] * 4
    assert found["source_lines"][0]["source"] == "/src/axpy.hip:3"
    assert "+60" in roclake("hotspots", new, "--against", old).stdout


def test_r17_a_trace_with_fewer_records_is_a_lower_bound_and_no_speed_up(roclake, inbox):
    loop = [1, *[2, 3, 4] * 11, 1, 5]
    write_folder(inbox / "a whole", waves(9, *loop))
    write_folder(inbox / "b lost a wave", waves(8, *loop))
    write_folder(inbox / "c lost records", waves(9, *loop[:32]))
    whole, lost_wave, lost_records = ids(roclake, inbox)
    counts = "SELECT sum(hitcount) AS hits, max(waves_traced) AS waves FROM instruction_stats"

    assert [
        tuple(row.values()) for row in roclake.rows(f"{counts} GROUP BY capture_id ORDER BY ALL")
    ] == [
        (288, 8),
        (288, 9),
        (324, 9),
    ]
    by_wave = as_json(roclake, lost_wave, "--against", whole)
    assert {row["change_per_wave"] for row in by_wave["instructions"]} == {0}
    assert "8 and 9 waves" in by_wave["notes"][1]
    shown = roclake("hotspots", lost_records, "--against", whole).stdout
    assert "Instructions per wave differ by -11.1%" in shown
    assert all(text in shown for text in ("says nothing of speed", "lower bound", "9 waves traced"))
    assert not any(word in shown for word in ("faster", "speed-up", "improve"))
    assert roclake.rows("FROM kernel_summary") == roclake.rows("FROM regressions") == []


def test_text_from_a_trace_cannot_steer_the_terminal(roclake, inbox):
    program = [("s_nop \x1b[2J[red]", IMMEDIATE, "/a\x1b[1m:1"), AXPY[4]]
    write_folder(inbox, program=program, kernel="[bold]\x1b[0m")
    shown = roclake("hotspots", *ids(roclake, inbox)).stdout
    assert "\x1b" not in shown
    assert "s_nop \\x1b[2J[red]" in shown


def test_a_capture_that_is_no_trace_is_explained(roclake, inbox):
    write_kernel_trace(inbox, ["gemm"])
    result = roclake("hotspots", *ids(roclake, inbox))
    assert (result.exit_code, "holds no thread trace" in result.stderr) == (1, True)
    assert roclake("hotspots", "nothing").exit_code == 2


_LISTING = st.lists(st.sampled_from(["s_nop 0", "s_nop 1", "v_mov v1", "v_mov v2", "s_branch 3"]))


@given(_LISTING, _LISTING)
def test_alignment_keeps_every_instruction_once_in_order_and_pairs_like_with_like(ours, theirs):
    rows, others = ([{"instruction": t, "n": n} for n, t in enumerate(s)] for s in (ours, theirs))
    pairs = list(align(rows, others))
    assert [row for row, _ in pairs if row] == rows
    assert [other for _, other in pairs if other] == others
    assert all(a["instruction"][:5] == b["instruction"][:5] for a, b in pairs if a and b)
