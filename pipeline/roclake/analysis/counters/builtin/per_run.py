"""The built-in metrics of one run: of each kernel, and of dispatches across passes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.counters.builtin.ceilings import Gpu, judge, metric_peaks
from roclake.analysis.counters.builtin.formulas import VARIABLES, formulas_for, inputs_of
from roclake.analysis.counters.builtin.passes import join_passes, split_metrics
from roclake.analysis.counters.per_dispatch import DURATION
from roclake.settings import Settings

Row = dict[str, Any]

# A pass is all that a run recorded with one set of counters, on any rank. The inputs of rates
# come from the timed dispatches alone, scaled up to all of them.
_PASSES = """
WITH totals AS (
    SELECT gpu_model, arch, cu_count, xcc_count, clock_hz, counter_set, kernel_name, counter_name,
        sum(dispatches)::BIGINT AS launches, sum(launch_order) AS checksum,
        sum(total) / if(counter_name = upper(counter_name), 1, launches) AS whole,
        sum(timed_total) * launches / sum(timed_dispatches) AS timed,
        sum(timed_ns) * launches / sum(timed_dispatches) AS duration_ns,
        list({'capture_id': capture_id, 'agent': agent}) AS devices
    FROM metric_inputs WHERE capture_id IN (SELECT unnest($captures::TEXT[]))
    GROUP BY gpu_model, arch, cu_count, xcc_count, clock_hz, counter_set, kernel_name, counter_name
)
SELECT gpu_model, arch, cu_count, xcc_count, clock_hz, counter_set, kernel_name,
    min(launches) AS dispatches, concat(min(launches), ' ', min(checksum)) AS signature,
    min(duration_ns) AS duration_ns, min(devices) AS devices,
    map(list(counter_name), list(whole)) AS totals,
    map(list(counter_name), list(coalesce(timed, whole))) AS timed_totals
FROM totals GROUP BY ALL ORDER BY ALL
"""
# A rank's GPUs are matched in order. Two processes on one GPU that have no ranks cannot be told
# apart, so they get no signature.
_KEYED = """
WITH placed AS (
    SELECT *, dense_rank() OVER (PARTITION BY rank ORDER BY host, agent) AS gpu FROM _pass
)
SELECT *, concat_ws(' ', coalesce(rank, -1), gpu, launch, kernel_name) AS key,
    if(min(capture_id) OVER kernel = max(capture_id) OVER kernel,
        concat(count(*) OVER kernel, ' ', sum(launch_order) OVER kernel), NULL) AS signature
FROM placed WINDOW kernel AS (PARTITION BY rank, gpu, kernel_name)
"""
JOINED_COLUMNS = ["capture_id", "dispatch_id", "kernel_name", "agent"]


class RunCounters:
    def __init__(self, catalog: duckdb.DuckDBPyConnection, captures: Sequence[str]) -> None:
        self._catalog = catalog
        self._passes: dict[Gpu, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        totals = catalog.sql(_PASSES, params={"captures": captures}).to_arrow_table()
        for row in totals.to_pylist():
            gpu = Gpu(*(row[name] for name in totals.column_names[: len(Gpu._fields)]))
            self._passes[gpu][row["counter_set"]].append(row)

    def kernel_metrics(self, settings: Settings, details: Mapping[str, str]) -> Iterator[Row]:
        """`details` are those of the run's captures, which may hold measured peaks."""
        for gpu, passes in self._passes.items():
            peaks = metric_peaks(gpu, settings, details)
            by_kernel: dict[str, dict[str, Row]] = defaultdict(dict)
            rows = [
                row
                for rates in (False, True)
                for row in _evaluate(gpu, [_table(gpu, one, rates) for one in passes.values()])
                if row["metric"].endswith("_per_s") == rates
            ]
            # Where several passes give a metric, the best comes last.
            rows.sort(key=lambda r: (r["value"] is not None, not r["note"], r["dispatches"]))
            for row in rows:
                by_kernel[row["kernel_name"]][row["metric"]] = row | {"gpu_model": gpu.model}
            for metrics in by_kernel.values():
                yield from judge([metrics[name] for name in sorted(metrics)], peaks)

    def joined_metrics(self, read: Callable[[str], pa.Table | None]) -> Iterator[pa.Table]:
        """`read` gives a capture's `dispatch_inputs`, with its `capture_id`, `host` and `rank`."""
        for gpu, passes in self._passes.items():
            inputs = [inputs_of(_table(gpu, rows, rates=True)) for rows in passes.values()]
            if not split_metrics(gpu.arch, inputs)[1]:
                continue
            agents: dict[str, set[int | None]] = defaultdict(set)
            for kernel in chain.from_iterable(passes.values()):
                for device in kernel["devices"]:
                    agents[device["capture_id"]].add(device["agent"])
            by_inputs: dict[frozenset[str], list[pa.Table]] = defaultdict(list)
            for capture_id in sorted(agents):
                if rows := read(capture_id):
                    own = pa.array(agents[capture_id], pa.int64())
                    rows = rows.filter(pc.is_in(rows["agent"], own))
                    by_inputs[inputs_of(rows) - VARIABLES].append(rows)
            keyed = [self._keyed(by_inputs[one]) for one in sorted(by_inputs, key=sorted)]
            yield from join_passes(gpu.arch, keyed, JOINED_COLUMNS)

    def _keyed(self, captures: Sequence[pa.Table]) -> pa.Table:
        self._catalog.register("_pass", pa.concat_tables(captures, promote_options="default"))
        keyed = self._catalog.sql(_KEYED).to_arrow_table()
        self._catalog.unregister("_pass")
        return keyed


def _table(gpu: Gpu, kernels: Sequence[Row], rates: bool) -> pa.Table:
    """One pass, with a row for each kernel."""
    return pa.Table.from_pylist(
        [
            {name: kernel[name] for name in ("kernel_name", "dispatches", "signature")}
            | {"key": kernel["kernel_name"] or ""}
            | dict(kernel["timed_totals" if rates else "totals"])
            | {DURATION: kernel["duration_ns"] if rates else None}
            | gpu.variables
            for kernel in kernels
        ]
    )


def _evaluate(gpu: Gpu, passes: Sequence[pa.Table]) -> Iterator[Row]:
    kept = ["kernel_name", "dispatches"]
    for rows in passes:
        formulas, kernels = formulas_for(gpu.arch, inputs_of(rows)), rows.select(kept).to_pylist()
        for metric, values in formulas.evaluate(formulas.metrics, rows).items():
            named = {"metric": metric, "note": formulas.caveat(metric)}
            for kernel, value in zip(kernels, values.tolist(), strict=True):
                yield kernel | named | {"value": None if np.isnan(value) else value}
    for rows in join_passes(gpu.arch, passes, kept):
        yield from rows.to_pylist()
