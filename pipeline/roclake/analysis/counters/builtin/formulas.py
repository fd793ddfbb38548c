"""Chooses the built-in definitions that a set of counters allows, and evaluates them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
import pyarrow as pa

from roclake.analysis.counters.per_dispatch import DURATION, lacking
from roclake.analysis.counters.tensors import Tensor, evaluate
from roclake.analysis.groups import Floats
from roclake.settings.formulas.definitions import parse_definitions
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition

FILES: dict[str | None, tuple[str, ...]] = {
    "gfx90a": ("gfx90a", "instinct", "common", "profiler", "analyzed"),
    "gfx942": ("gfx942", "cdna3", "instinct", "common", "profiler", "analyzed"),
    "gfx950": ("gfx950", "cdna3", "instinct", "common", "profiler", "analyzed"),
    None: ("common", "profiler", "analyzed"),
}
"""By architecture. Of two definitions with one name, the first that has its inputs is used."""

ANALYZED = "Mean"
"""Starts the names of the inputs that come from `profiler_metrics`."""
GPU_VARIABLES = ("CU_COUNT", "XCC_COUNT", "CLOCK_HZ")
VARIABLES = frozenset((DURATION, *GPU_VARIABLES))
ROWS_AT_ONCE = 10_000
"""Few enough for the default limits. The user's limits apply to the user's definitions only."""

_LIMITS = CounterLimits()
_GFX950_READS = (
    "On gfx950 this can miss half of the bytes read. "
    "Collect TCC_EA0_RDREQ_32B, TCC_EA0_RDREQ_64B and TCC_EA0_RDREQ_128B."
)


@cache
def _file(name: str) -> list[Definition]:
    text = (files(__package__) / f"{name}.counters").read_text()
    return parse_definitions(f"{name}.counters", text, _LIMITS)


@cache
def counter_names() -> frozenset[str]:
    """Every counter that some built-in definition reads."""
    every = [one for names in FILES.values() for name in names for one in _file(name)]
    used = {step.text for one in every for step in one.references}
    return frozenset(used - {one.name for one in every} - VARIABLES)


class Formulas:
    """The definitions of one architecture that can be computed from the inputs."""

    def __init__(self, arch: str | None, inputs: Collection[str]) -> None:
        self._arch, self._inputs = arch, inputs
        self._candidates: dict[str, list[Definition]] = defaultdict(list)
        for name in FILES.get(arch, ()):
            for definition in _file(name):
                self._candidates[definition.name].append(definition)
        self._chosen: dict[str, Definition] = {}
        possible = [name for name in self._candidates if self._choose(name)]
        self.metrics = [name for name in possible if not name.startswith("_")]
        self.needs = lacking(list(self._chosen.values()), set())
        """The counters and variables that each definition reads, directly or not."""

    def caveat(self, metric: str) -> str | None:
        if any(name.startswith(ANALYZED) for name in self.needs[metric]):
            return "From rocprof-compute's analysis: a mean over dispatches."
        undercounts = not self.needs[metric].isdisjoint(("TCC_BUBBLE", "FETCH_SIZE"))
        return _GFX950_READS if self._arch == "gfx950" and undercounts else None

    def evaluate(self, names: Iterable[str], rows: pa.Table) -> dict[str, Floats]:
        """`rows` has a column for each input that the named definitions need."""
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        inputs = set().union(*(self.needs[name] for name in parts))
        definitions = [one for name, one in self._chosen.items() if self.needs[name] <= inputs]
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows.slice(start, ROWS_AT_ONCE)
            results = evaluate(definitions, {n: _tensor(some[n]) for n in inputs}, _LIMITS)
            for name, values in parts.items():
                values.append(results[name].values.ravel())
        return {name: np.concatenate(values) for name, values in parts.items()}

    def _choose(self, name: str) -> bool:
        if name in self._inputs or name in self._chosen:
            return True
        for definition in self._candidates.get(name, ()):
            if all(self._choose(step.text) for step in definition.references):
                self._chosen[name] = definition
                return True
        return False


@lru_cache(maxsize=256)
def formulas_for(arch: str | None, inputs: frozenset[str]) -> Formulas:
    return Formulas(arch, inputs)


def inputs_of(rows: pa.Table) -> frozenset[str]:
    """The counters and variables that have a value in some row."""
    known = (counter_names() | VARIABLES).intersection(rows.column_names)
    return frozenset(name for name in known if rows[name].null_count < len(rows))


def _tensor(column: pa.ChunkedArray) -> Tensor:
    return Tensor(column.cast(pa.float64(), safe=False).to_numpy().reshape(1, 1, 1, 1, -1))
