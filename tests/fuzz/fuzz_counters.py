"""Fuzzes definition files and scalar expressions, through to their values. See driver.py."""

import functools
import json
import re

import numpy as np

from roclake.analysis.counters import scalars
from roclake.analysis.counters.recorded import CounterSeries
from roclake.analysis.counters.tensors import Tensor, evaluate
from roclake.settings.formulas.definitions import in_order, parse_scalars, read_definitions
from roclake.support.errors import CaptureRefused, RoclakeError
from tests.fuzz.driver import Target, main
from tests.support.counters import LIMITS

_FILES = [
    "Total := sum[BUSY, axis=SE]  # engines\nRatio := BUSY / CYC\n\nBoth := (Total > 10) & -CYC",
    "A := select[BUSY, 0:3:2] - delta[CYC]\nB := remove[A, -1, axis=Time] * linear(2, axis=CU)",
    "A := max(abs(B), .5, 2e-3) | min[CYC, axis=[XCC, 3]] <= 1.\r\nB := mean[BUSY] == +1",
]
_EXPRESSIONS = ["C0 / max(C1, 1)", "Name := -(BUSY + .5) * abs(C1 - 2e3)", "min(C0, +CYC) / 1."]
_WORDS = [
    *b"+ - * / & | == < >= ( ) [ ] , : := # 0 1 2 -1 3 0.5 1e308 1e999 1e6 1e18 1e-320".split(),
    *b"A B BUSY CYC C0 C1 C99 sum mean min max abs select remove delta linear".split(),
    *b"axis SE CU XCC Time All".split(),
    *(b"\n", b"", b"(" * 70, b"-" * 70, b"+1" * 5000, b"1/0", b"linear(1e3, axis=XCC)"),
]
_WORD = re.compile(rb"[\w.]+|[:=<>]=|\S")
_VALUES = {"BUSY": [4, 6, np.nan, 8, np.nan, np.nan], "CYC": [20, 0, 10]}
_TIMES = np.array([100, 200, 300])
_PLACE = re.compile(r".*, line ([0-9]+), column ([0-9]+)", re.DOTALL)


def _swap_words(rng, data):
    for _ in range(rng.choice((1, 1, 2, 3))):
        word = rng.choice(list(_WORD.finditer(data)))
        data = data[: word.start()] + rng.choice(_WORDS) + data[rng.choice(word.span()) :]
    return data


def _refusing(run):
    @functools.wraps(run)
    def attempt(folder):
        try:
            run(folder / "input")
        except RoclakeError as error:
            place = _PLACE.fullmatch(error.source)
            assert not place or min(map(int, place.groups())) >= 1
            raise CaptureRefused(*error.args) from None

    return attempt


@_refusing
def _define(path):
    inputs = {
        name: Tensor(np.reshape(values, (1, -1, 1, 3, 1)).astype(float), (None, None, None, _TIMES))
        for name, values in _VALUES.items()
    }
    for tensor in evaluate(
        in_order(read_definitions(path, LIMITS), LIMITS), inputs, LIMITS
    ).values():
        assert tensor.values.dtype == np.float64
        assert tensor.values.size
        assert not np.isinf(tensor.values).any()
        assert all(
            n is None or len(n) == size for n, size in zip(tensor.labels, tensor.shape, strict=True)
        )


@_refusing
def _express(path):
    [definition] = parse_scalars([path.read_bytes().decode(errors="surrogateescape")], LIMITS)
    series = [CounterSeries(name, name, None, "domain", "scope", 3, "cycle") for name in _VALUES]
    inputs = dict.fromkeys(scalars.bind(definition, series), np.array([20.0, 0.0, 10.0]))
    values = scalars.compute(definition, _TIMES, inputs)
    assert values.shape == (3,)
    assert np.isfinite(values).all()


def targets():
    files = [{"id": str(n), "name": f"file {n}", "text": text} for n, text in enumerate(_FILES)]
    library = json.dumps({"version": 1, "selected": "1", "files": files})
    return {
        name: Target([{"input": text.encode()} for text in texts], run, _swap_words)
        for name, texts, run in (
            ("definitions", [*_FILES, library], _define),
            ("expressions", _EXPRESSIONS, _express),
        )
    }


if __name__ == "__main__":
    main(targets())
