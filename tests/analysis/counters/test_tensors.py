import pytest

from roclake.analysis.counters.recorded import spelling
from roclake.analysis.counters.sampled import read_inputs
from roclake.analysis.counters.tensors import evaluate
from roclake.support.errors import AnalysisRefused, UsageError
from tests.support.counters import LIMITS, Recorded, columns, parsed, samples

_ = None


@pytest.fixture(scope="module")
def capture():
    return Recorded(
        counter_samples=[
            *samples("BUSY", [(100, 4), (200, 6)], shader_engine=0),
            *samples("BUSY", [(100, 8)], shader_engine=1),
            *samples("CYC", [(100, 20), (200, 0), (300, 10)], shader_engine=0),
        ]
    )


def values(capture, formula):
    return capture.tensors(f"X := {formula}")["X"]["value"].to_pylist()


def test_the_worked_example(capture):
    text = """
        Both := (Total > 10) & (CYC > 5)   # refers forward
        Total := sum[BUSY, axis=SE]
        Ratio := BUSY / CYC

        Avg := mean[BUSY]
        Step := delta[CYC]
    """
    tensors = evaluate(parsed(text), read_inputs(capture.query, capture.series, LIMITS), LIMITS)
    rows = capture.tensors(text)

    assert {name: (tensors[name].shape, rows[name]["value"].to_pylist()) for name in rows} == {
        "Total": ((1, 1, 1, 3), [12, 6, _]),
        "Ratio": ((1, 2, 1, 3), [0.2, _, _, 0.4, _, _]),
        "Avg": ((1, 1, 1, 1), [6]),
        "Step": ((1, 1, 1, 2), [-20, 10]),
        "Both": ((1, 1, 1, 3), [1, 0, _]),
    }
    assert rows["Step"]["timestamp_ns"].to_pylist() == [200, 300]
    assert rows["Ratio"]["shader_engine"].to_pylist() == [0, 0, 0, 1, 1, 1]
    assert columns(rows["Avg"], "shader_engine", "timestamp_ns") == [(_, _)]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1 | 0 & 0", [1]),
        ("2 & 3 == 1", [0]),
        ("3 > 2 > 1", [0]),
        ("1 + 1 <= 2", [1]),
        ("-2 * -3 - 4 / 2 - 1", [3]),
        ("1e999", [_]),
        ("1e308 * 10 > 0", [_]),
        ("0 & 1 / 0", [_]),
        ("max(CYC, 5, 15)", [20, 15, 15]),
        ("min(BUSY, 5)", [4, 5, _, 5, _, _]),
        ("max[BUSY, axis=1]", [8, 6, _]),
        ("min[BUSY, axis=time]", [4, 8]),
        ("sum[BUSY, axis=[SE, SAMPLES]]", [18]),
        ("sum[BUSY, axis=-1]", [18]),
        ("mean[BUSY, axis=3]", [5, 8]),
        ("sum[select[BUSY, 2]]", [_]),
        ("sum[CYC * 0 + 1e308]", [_]),
        ("select[CYC, -1]", [10]),
        ("select[CYC, -2:3]", [0, 10]),
        ("select[CYC, 0:NUM_SAMPLES:2]", [20, 10]),
        ("select[CYC, 0:3:1e300]", [20]),
        ("select[BUSY, NUM_SE - 1, axis=SE]", [8, _, _]),
        ("remove[CYC, -2]", [20, 10]),
        ("delta[BUSY, axis=SE]", [4, _, _]),
        ("linear(2, axis=WGP) * 10 + linear(2)", [0, 1, 10, 11]),
        ("NUM_XCC * 1000 + NUM_SE * 100 + NUM_CU * 10 + NUM_SAMPLES", [1213]),
    ],
)
def test_operations_and_missing_values(capture, formula, expected):
    assert values(capture, formula) == expected


@pytest.mark.parametrize(
    ("formula", "times"),
    [
        ("select[CYC, 0:2] + select[CYC, 1:3]", [100, 200]),
        ("select[CYC, 0] + select[CYC, 1:3]", [200, 300]),
        ("linear(2) + select[CYC, 1:3]", [200, 300]),
        ("2 * select[CYC, 1]", [200]),
    ],
)
def test_labels_come_from_the_longer_operand_or_else_the_left(capture, formula, times):
    assert capture.tensors(f"X := {formula}")["X"]["timestamp_ns"].to_pylist() == times


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("A := CYC + delta[CYC]", (1, 10), "lengths 3 and 2 along Time"),
        ("A := select[CYC, 3]", (1, 6), "3 is out of range"),
        ("A := select[CYC, -4]", (1, 6), "out of range"),
        ("A := select[CYC, 0:4]", (1, 6), "out of range"),
        ("A := select[CYC, 0:-1]", (1, 6), "out of range"),
        ("A := select[CYC, 1:1]", (1, 6), "out of range"),
        ("A := select[CYC, 0:2:0]", (1, 6), "out of range"),
        ("A := select[CYC, :2]", (1, 18), "expected a number"),
        ("A := select[CYC, 0.5]", (1, 6), "not one whole number"),
        ("A := select[CYC, CYC * 0]", (1, 6), "not one whole number"),
        ("A := select[CYC, 1 / 0]", (1, 6), "not one whole number"),
        ("A := remove[CYC, 0, axis=SE]", (1, 6), "leaves nothing"),
        ("A := delta[CYC, axis=XCC]", (1, 6), "leaves nothing"),
        ("A := delta[CYC, axis=All]", (1, 22), "not one single axis"),
        ("A := sum[CYC, axis=Lane]", (1, 20), "not an axis"),
        ("A := linear(0)", (1, 6), "is empty"),
        ("A := min(CYC)", (1, 6), "cannot take 1 argument"),
        ("A := CYC != 1", (1, 10), r"Write \(a == b\) == 0"),
        ("A := CYC ** 2", (1, 10), "no power"),
        ("A := (CYC # )", (1, 10), r"expected \) but found the end"),
        ("# one\n\n  A = CYC", (3, 3), "has no :="),
        ("2A := CYC", (1, 1), "not a name"),
        ("A := CYC\n A := 2", (2, 2), "already defined, in file, line 1"),
        ("A := 1\nCYC := 2", (2, 1), "name of a raw counter"),
        ("A := CYC\n\tB  :=  1 + cyc", (2, 13), "no counter cyc. Write CYC"),
        ("A := B\nB := C\nC := A", (1, 1), "A -> B -> C -> A"),
        ("A := CYC\nB := 1 # \0", (2, 10), "NUL"),
    ],
)
def test_a_fault_fails_the_file_and_gives_line_and_column(capture, text, place, cause):
    with pytest.raises(UsageError, match=f"file, line {place[0]}, column {place[1]}: .*{cause}"):
        capture.tensors(text)


def test_a_file_of_comments_has_no_definition():
    with pytest.raises(UsageError, match="no definition"):
        parsed("# A := 1\n\n")


@pytest.mark.parametrize(
    ("name", "counter_id", "spelt"),
    [
        ("TA_BUSY:3", None, "RAW_TA_5f_BUSY_3a_3"),
        ("TA_BUSY", 4, "TA_BUSY"),
        ("RAW_X", 4, "RAW_RAW_5f_X_ID_4"),
        ("SCLOCK", None, "RAW_SCLOCK"),
    ],
)
def test_a_counter_without_a_usable_name_is_spelt_out(name, counter_id, spelt):
    assert spelling(name, counter_id) == spelt


def test_counters_that_share_a_name_are_told_apart_by_id():
    rows = [*samples("N", [(1, 5)], counter_id=7), *samples("N", [(1, 2)], counter_id=9)]
    assert values(Recorded(counter_samples=rows), "RAW_N_ID_7 - RAW_N_ID_9") == [3]


def test_each_die_has_its_own_clock():
    first = samples("N", [(10, 1), (20, 1), (50, 1)], xcc=0)
    capture = Recorded(counter_samples=[*first, *samples("N", [(15, 1)], xcc=1)])

    assert values(capture, "SCLOCK") == [10, _, 20, 50, _, 15, _, _]
    assert values(capture, "SPM_CLOCK") == [20, _, 10, 30, _, 0, _, _]


def test_two_samples_for_one_cell_are_refused():
    with pytest.raises(AnalysisRefused, match="N has two values for one place and time"):
        Recorded(counter_samples=samples("N", [(1, 5), (1, 6)])).tensors("X := N")


def test_no_operation_crosses_from_one_dispatch_to_another():
    recorded = [(1, "H", 0, 1), (1, "H", 1, 3), (1, "M", _, 4), (2, "H", 0, 10), (3, "M", _, 0)]
    keys = ("dispatch_id", "counter_name", "instance", "value")
    capture = Recorded(
        counters=[dict(zip(keys, row, strict=True)) for row in recorded],
        dispatches=[{"dispatch_id": 1, "duration_ns": 8, "overrun": False}],
    )

    rows = capture.per_dispatch("S := sum[H]\nK := 2\nE := K * H / M\nR := M / DURATION_NS")

    assert {name: columns(rows[name], "dispatch_id", "instance", "value") for name in rows} == {
        "S": [(1, _, 4), (2, _, 10), (3, _, _)],
        "E": [(1, 0, 0.5), (1, 1, 1.5), (2, 0, _), (2, 1, _), (3, 0, _), (3, 1, _)],
        "R": [(1, _, 0.5), (2, _, _), (3, _, _)],
    }
    with pytest.raises(UsageError, match="axis that a dispatch does not have"):
        capture.per_dispatch("X := H * linear(2)")
