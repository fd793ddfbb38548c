"""Random expressions, against an evaluator that walks their trees one cell at a time."""

import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.analysis.counters.tensors import Tensor, evaluate
from roclake.support.errors import RoclakeError
from tests.fuzz.driver import fuzz
from tests.fuzz.fuzz_counters import targets
from tests.support.counters import LIMITS, parsed

BINARY = {
    "|": (1, lambda a, b: a != 0 or b != 0),
    "&": (2, lambda a, b: a != 0 and b != 0),
    "==": (3, operator.eq),
    "<": (3, operator.lt),
    ">": (3, operator.gt),
    "<=": (3, operator.le),
    ">=": (3, operator.ge),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "*": (5, operator.mul),
    "/": (5, lambda a, b: a / b if b else math.nan),
}
REDUCTIONS = {"sum": sum, "mean": lambda v: sum(v) / len(v), "min": min, "max": max}

numbers = st.sampled_from([0.0, 1.0, 2.0, 3.0, 0.5, 1e200])
trees = st.recursive(
    st.sampled_from("AB") | numbers,
    lambda inner: (
        st.tuples(st.sampled_from([*BINARY, "min", "max"]), inner, inner)
        | st.tuples(st.sampled_from(["-", "abs", *REDUCTIONS]), inner)
    ),
    max_leaves=12,
)
series = st.lists(st.sampled_from([0.0, -1.0, 2.0, 7.0, math.nan]), min_size=3, max_size=3)


def written(tree, least=0):
    """With only the parentheses that precedence and left association call for."""
    match tree:
        case (sign, left, right) if sign in BINARY:
            binding = BINARY[sign][0]
            text = f"{written(left, binding)} {sign} {written(right, binding + 1)}"
            return f"({text})" if binding < least else text
        case ("-", inner):
            return f"-{written(inner, 6)}"
        case (name, inner) if name in REDUCTIONS:
            return f"{name}[{written(inner)}]"
        case (name, *inner):
            return f"{name}({', '.join(map(written, inner))})"
    return str(tree)


def walked(tree, inputs):
    match tree:
        case (name, inner) if name in REDUCTIONS:
            kept = [cell for cell in walked(inner, inputs) if math.isfinite(cell)]
            cells = [REDUCTIONS[name](kept) if kept else math.nan]
        case (name, inner):
            cells = [-cell if name == "-" else abs(cell) for cell in walked(inner, inputs)]
        case (sign, left, right):
            apply = BINARY[sign][1] if sign in BINARY else REDUCTIONS[sign]
            pairs = np.broadcast(walked(left, inputs), walked(right, inputs))
            cells = [math.nan if np.isnan(p).any() else apply(*map(float, p)) for p in pairs]
        case _:
            cells = inputs.get(tree, [tree])
    return [float(cell) if math.isfinite(cell) else math.nan for cell in cells]


@settings(max_examples=300)
@given(trees, series, series)
def test_an_expression_means_what_its_tree_does(tree, a, b):
    inputs = {"A": a, "B": b}
    tensors = {name: Tensor(np.reshape(cells, (1, 1, 1, 3, 1))) for name, cells in inputs.items()}

    result = evaluate(parsed(f"X := {written(tree)}"), tensors, LIMITS)["X"]

    np.testing.assert_array_equal(result.values.ravel(), walked(tree, inputs))


@given(trees, st.data())
def test_a_stray_character_is_reported_where_it_stands(tree, data):
    words = written(tree).split(" ")
    words.insert(data.draw(st.integers(0, len(words))), "$")
    line = f" X := {' '.join(words)}"

    with pytest.raises(RoclakeError, match=f"line 2, column {line.index('$') + 1}: "):
        parsed(f"# first\n{line}")


@pytest.mark.parametrize("name", ["definitions", "expressions"])
def test_a_mutated_text_is_evaluated_or_refused(name, tmp_path):
    assert set(fuzz(targets()[name], range(400), tmp_path)) == {"loaded", "refused"}
