"""Tensor definitions over the counters of dispatches, each dispatch on its own."""

from collections.abc import Sequence, Set

import numpy as np
import pyarrow as pa

from roclake.analysis.counters.grids import Grids, as_rows, labels_of
from roclake.analysis.counters.recorded import PER_DISPATCH, Query, spelling
from roclake.analysis.counters.tensors import Tensor, evaluate, require_names
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition
from roclake.support.errors import AnalysisRefused, RoclakeError

DURATION = "DURATION_NS"

_INSTANCE = 2
_COUNTS = """
SELECT counter_name, count(*) AS points FROM counters
WHERE dispatch_id IS NOT NULL AND counter_name IS NOT NULL GROUP BY ALL
"""
_DISPATCHES = """
SELECT * FROM (
    SELECT dispatch_id, min(kernel_name::TEXT) AS kernel_name, min(agent) AS agent
    FROM counters WHERE dispatch_id IS NOT NULL GROUP BY ALL
) LEFT JOIN (
    SELECT dispatch_id, CASE count(*) WHEN 1 THEN min(duration_ns) END::DOUBLE AS duration_ns
    FROM dispatches WHERE NOT overrun GROUP BY ALL
) USING (dispatch_id)
ORDER BY dispatch_id
"""
_POINTS = """
SELECT list_position($names::TEXT[], counter_name::TEXT) - 1 AS code, NULL::BIGINT AS xcc,
    NULL::BIGINT AS se, instance AS cu, dispatch_id AS time, value
FROM counters WHERE dispatch_id IS NOT NULL AND code IS NOT NULL ORDER BY code
"""
_BY_KERNEL = """
SELECT kernel_name, counter_name, derived, count(DISTINCT dispatch_id) AS dispatches,
    median(value) AS median, avg(value) AS mean, min(value) AS min, max(value) AS max
FROM (
    SELECT kernel_name, counter_name, false AS derived, dispatch_id, sum(value) AS value
    FROM counters GROUP BY ALL
    UNION ALL
    SELECT kernel_name, counter_name, true, dispatch_id, value FROM derived_counters
)
WHERE isfinite(value) GROUP BY ALL ORDER BY kernel_name, derived, counter_name
"""


def derived_counters(events: CaptureTables) -> pa.Table | tuple[()]:
    """Captures collect different counters, so a definition with a missing input is skipped."""
    settings = events.settings.counters
    if not settings.parsed:
        return ()
    try:
        recorded = DispatchCounters(events.sql)
        needs = lacking(settings.parsed, recorded.names)
        possible = [definition for definition in settings.parsed if not needs[definition.name]]
        results = recorded.evaluate(possible, settings)
    except RoclakeError as error:
        raise AnalysisRefused(
            error.source, f"{error.source}: {error.cause}", error.remedy
        ) from None
    return pa.concat_tables(results.values()) if results else ()


def kernel_counters(events: CaptureTables) -> pa.Table:
    return events.sql(_BY_KERNEL)


def lacking(definitions: Sequence[Definition], inputs: Set[str]) -> dict[str, set[str]]:
    """The counters beyond `inputs` that each definition needs. Dependencies must come first."""
    needs: dict[str, set[str]] = {}
    for definition in definitions:
        used = (needs.get(step.text, {step.text} - inputs) for step in definition.references)
        needs[definition.name] = set().union(*used)
    return needs


class DispatchCounters:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._counters = {spelling(r["counter_name"]): r for r in query(_COUNTS, None).to_pylist()}
        self.names = {*self._counters, DURATION}

    def evaluate(
        self, definitions: Sequence[Definition], limits: CounterLimits
    ) -> dict[str, pa.Table]:
        """The rows of each definition, except constants."""
        require_names(definitions, self.names)
        constants = {name for name, needs in lacking(definitions, set()).items() if not needs}
        if len(constants) == len(definitions) or not self._counters:
            return {}
        dispatches = self._query(_DISPATCHES, None)
        used = {step.text for definition in definitions for step in definition.references}
        results = evaluate(definitions, self._inputs(used, dispatches, limits), limits)
        return {
            definition.name: _rows(definition, results[definition.name], dispatches)
            for definition in definitions
            if definition.name not in constants
        }

    def _inputs(
        self, used: set[str], dispatches: pa.Table, limits: CounterLimits
    ) -> dict[str, Tensor]:
        counters = {name: row for name, row in self._counters.items() if name in used}
        count = sum(row["points"] for row in counters.values())
        limits.require(PER_DISPATCH, count, "points", "max_input_points")
        points = self._query(_POINTS, {"names": [row["counter_name"] for row in counters.values()]})
        grids = Grids(PER_DISPATCH, dispatches["dispatch_id"].to_numpy(), limits, per_dispatch=True)
        durations = dispatches["duration_ns"].to_numpy().reshape(1, 1, 1, 1, -1)
        return {DURATION: Tensor(durations)} | grids.counters(list(counters), points)


def _rows(definition: Definition, tensor: Tensor, dispatches: pa.Table) -> pa.Table:
    instances = tensor.shape[_INSTANCE]
    if np.prod(tensor.shape) > instances:
        cause = f"{definition.name} varies along an axis that a dispatch does not have"
        raise definition.place.error(cause, "Reduce it, or use axis=INSTANCE")
    owner, instance = np.divmod(np.arange(len(dispatches) * instances), instances)
    columns = {
        "dispatch_id": dispatches["dispatch_id"].take(owner),
        "kernel_name": dispatches["kernel_name"].combine_chunks().dictionary_encode().take(owner),
        "agent": dispatches["agent"].take(owner),
        "instance": labels_of(tensor, _INSTANCE, instance),
    }
    values = np.broadcast_to(tensor.values.reshape(instances, -1), (instances, len(dispatches)))
    return as_rows(definition.name, columns, values.T.ravel())
