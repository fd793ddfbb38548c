"""Each limit at its default value, which passes, and one past it, which is refused."""

import json
from itertools import chain, repeat

import numpy as np
import pytest

from roclake.analysis.counters import tensors
from roclake.analysis.counters.sampled import read_inputs
from roclake.settings.formulas.definitions import parse_scalars, read_definitions
from roclake.support.errors import AnalysisRefused
from tests.support.counters import LIMITS, Recorded, parsed, samples

KIB, MIB = 2**10, 2**20


def holds(setting, value, attempt):
    attempt(value)
    with pytest.raises(
        AnalysisRefused, match=f"{value + 1:,}.* of {value:,}. Raise counters.{setting} "
    ):
        attempt(value + 1)


def evaluated(text, cells=1):
    raw = tensors.Tensor(np.zeros((1, 1, 1, cells, 1)))
    return tensors.evaluate(parsed(text), {"R": raw}, LIMITS)


def sampled(count, name="A"):
    return f"SELECT '{name}' AS counter_name, range AS timestamp_ns, 1 AS value FROM range({count})"


def long_sum(characters):
    return "R" + "+1" * (characters // 2 - 1) + "0" * (1 + characters % 2)


def padded(size):
    return "A := 1 #".ljust(size, "x")


@pytest.mark.parametrize(
    ("setting", "value", "attempt"),
    [
        ("max_file_kib", 256 * KIB, lambda n: parsed(padded(n))),
        ("max_expression_chars", 8192, lambda n: evaluated(f"A := {long_sum(n)}")),
        ("max_nesting", 64, lambda n: evaluated(f"A := {'(' * n}R{')' * n}")),
        ("max_nesting", 64, lambda n: evaluated(f"A := {'-' * n}R")),
        ("max_nesting", 64, lambda n: evaluated(f"A := {'sum[' * n}R{']' * n}")),
        ("max_nesting", 64, lambda n: parse_scalars([f"{'abs(' * n}C0{')' * n}"], LIMITS)),
        (
            "max_chain",
            64,
            lambda n: evaluated("\n".join(f"A{i} := A{i - 1}" for i in range(1, n)) + "\nA0 := R"),
        ),
        ("max_tensor_cells", 2_000_000, lambda n: evaluated(f"A := sum[linear({n})]")),
        (
            "max_created_cells",
            8_000_000,
            # Three negations, a literal, the line, two sums and their total.
            lambda n: evaluated(f"A := sum[---R] + sum[linear({n - 6_000_004})]", 2_000_000),
        ),
        ("max_result_cells", 2_000_000, lambda n: evaluated("A := R\nB := 1", n - 1)),
        ("max_scalar_chars", 4096, lambda n: parse_scalars([long_sum(n)], LIMITS)),
        ("max_scalar_name_chars", 256, lambda n: parse_scalars([f"{'n' * n} := C0"], LIMITS)),
        ("max_scalar_expressions", 64, lambda n: parse_scalars(["C0"] * n, LIMITS)),
        (
            "max_scalar_points",
            500_000,
            lambda n: Recorded(counter_samples=sampled(n)).scalars("A-A"),
        ),
        (
            "max_input_points",
            1_000_000,
            lambda n: Recorded(
                counter_samples=f"{sampled(1)} UNION ALL {sampled(n - 1, 'Unused')}"
            ).tensors("X := sum[A]"),
        ),
        (
            "max_input_points",
            1_000_000,
            lambda n: Recorded(
                counters="SELECT 'A' AS counter_name, range // 1000 AS dispatch_id, "
                f"range % 1000 AS instance, 1 AS value FROM range({n})"
            ).per_dispatch("X := sum[A]"),
        ),
    ],
)
def test_limits_of_expressions(setting, value, attempt):
    holds(setting, value, attempt)


def test_the_cost_of_scalar_expressions_adds_up():
    capture = Recorded(counter_samples=f"{sampled(1000)} UNION ALL {sampled(1, 'R')}")
    thousand = long_sum(1000).replace("R", "A")
    holds(
        "max_scalar_cost",
        2_000_000,
        lambda n: capture.scalars(thousand, thousand, *["R"] * (n % 2)),
    )


def inputs_of(*lengths):
    rows = [
        r for n, size in enumerate(lengths) for r in samples(f"N{n}", [(1, 1)], instance=size - 1)
    ]
    capture = Recorded(counter_samples=rows)
    return read_inputs(capture.query, capture.series, LIMITS)


def test_a_raw_tensor_is_limited_too():
    holds("max_tensor_cells", 2_000_000, inputs_of)


def test_the_two_clocks_count_among_the_raw_cells():
    holds("max_input_cells", 4_000_000, lambda n: inputs_of(2_000_000, n - 2_000_002))


def test_a_vast_tensor_is_refused_before_it_is_made():
    with pytest.raises(AnalysisRefused, match="1,000,000,000,000 cells in one tensor"):
        evaluated("A := linear(1e6) * linear(1e6, axis=SE)")


def test_evaluation_may_take_30_seconds(monkeypatch):
    def taking(seconds):
        monkeypatch.setattr(tensors.time, "thread_time", chain([0], repeat(seconds)).__next__)
        evaluated("A := R + 1")

    holds("max_seconds", 30, taking)


@pytest.mark.parametrize(
    ("setting", "value", "files"),
    [
        ("max_library_files", 32, lambda n: {f"f{i}": "A := 1" for i in range(n)}),
        ("max_library_name_chars", 120, lambda n: {"é" * n: "A := 1"}),
        ("max_file_kib", 256 * KIB, lambda n: {"a": "A := 1", "unselected": padded(n)}),
        (
            "max_library_mib",
            2 * MIB,
            lambda n: {f"f{i}": padded(256 * KIB) for i in range(8)} | {"z": "#" * (n - 2 * MIB)},
        ),
    ],
)
def test_limits_of_a_library(tmp_path, setting, value, files):
    def read(count):
        listed = [{"id": name, "name": name, "text": text} for name, text in files(count).items()]
        path = tmp_path / "library.json"
        path.write_text(json.dumps({"version": 1, "selected": listed[0]["id"], "files": listed}))
        assert [one.name for one in read_definitions(path, LIMITS)] == ["A"]

    holds(setting, value, read)
