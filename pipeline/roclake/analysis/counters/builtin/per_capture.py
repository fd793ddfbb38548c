"""The built-in metrics of one capture's dispatches, and the totals that kernels' metrics need."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.counters.builtin.formulas import (
    ANALYZED,
    FILES,
    counter_names,
    formulas_for,
    inputs_of,
)
from roclake.analysis.gpu_models import model_name
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.lake.engine import literal

READS = ("dispatches", "agents")

_ALIASES = {"FETCH_SIZE": "FetchSize", "WRITE_SIZE": "WriteSize"}
_DESCRIBED = ("product", "arch", "vendor", "cu_count", "memory_bytes")
# `launch_order` is a checksum of the grids in order, by which two passes are compared.
_DISPATCHES = """
WITH recorded AS (
    SELECT dispatch_id, min(kernel_name::TEXT) AS kernel_name, min(agent) AS agent, {sums}
    FROM counters WHERE dispatch_id IS NOT NULL GROUP BY dispatch_id
), timed AS (
    SELECT dispatch_id, min(grid_size) AS grid_size,
        if(count(*) = 1, min(duration_ns) FILTER (duration_ns > 0 AND NOT overrun), NULL)::DOUBLE
            AS DURATION_NS
    FROM dispatches GROUP BY dispatch_id
), gpus AS (
    SELECT agent, min(nullif(arch::TEXT, '')) AS arch, max(cu_count) AS CU_COUNT,
        max(xcc_count) AS XCC_COUNT, 1e6 * max(max_clock_mhz) AS CLOCK_HZ
    FROM agents GROUP BY agent
)
SELECT * EXCLUDE grid_size,
    row_number() OVER (PARTITION BY agent, kernel_name ORDER BY dispatch_id) AS launch,
    launch * (coalesce(grid_size, 1) % 1000003) % 1000003 AS launch_order
FROM recorded LEFT JOIN timed USING (dispatch_id) LEFT JOIN gpus USING (agent)
WHERE arch IS NULL OR arch IN ({architectures})
"""
# The profiler's percentages have lower-case letters, and are weighted by time.
_TOTALS = """
SELECT agent, arch, CU_COUNT AS cu_count, XCC_COUNT AS xcc_count, CLOCK_HZ AS clock_hz,
    kernel_name, counter_set, counter_name,
    count(*) AS dispatches, sum(launch_order)::BIGINT AS launch_order,
    if(counter_name = upper(counter_name), sum(value),
        count(*) * coalesce(weighted_avg(value, DURATION_NS), avg(value))) AS total,
    count(DURATION_NS) AS timed_dispatches,
    sum(value) FILTER (DURATION_NS IS NOT NULL) AS timed_total, sum(DURATION_NS) AS timed_ns
FROM (
    UNPIVOT (SELECT *, concat_ws(' ', {present}) AS counter_set FROM ({dispatches}))
    ON {names} INTO NAME counter_name VALUE value
)
GROUP BY agent, arch, CU_COUNT, XCC_COUNT, CLOCK_HZ, kernel_name, counter_set, counter_name
ORDER BY agent, kernel_name, counter_set, counter_name
"""
# The database does not say which GPU a kernel's metrics are from, and describes only one model.
_ANALYZED = f"""
WITH kernels AS (
    SELECT kernel_name::TEXT AS kernel_name, min(agent) AS agent, count(*) AS dispatches
    FROM dispatches GROUP BY ALL
), means AS (
    SELECT kernel_name::TEXT AS kernel_name, avg(value) AS value,
        '{ANALYZED}' || regexp_replace(name::TEXT, '[^A-Za-z0-9]', '', 'g') AS counter_name
    FROM profiler_metrics
    WHERE panel = 'System Speed-of-Light' AND statistic = 'Avg' AND isfinite(value) GROUP BY ALL
)
SELECT agent, arch::TEXT AS arch, cu_count, xcc_count, 1e6 * max_clock_mhz AS clock_hz, kernel_name,
    string_agg(counter_name, ' ' ORDER BY counter_name) OVER (PARTITION BY kernel_name)
        AS counter_set,
    counter_name, dispatches, 0::BIGINT AS launch_order, value * dispatches AS total,
    0::BIGINT AS timed_dispatches, NULL::DOUBLE AS timed_total, NULL::DOUBLE AS timed_ns
FROM means JOIN kernels USING (kernel_name) LEFT JOIN agents USING (agent)
WHERE counter_name IN (SELECT unnest($names::TEXT[])) ORDER BY kernel_name, counter_name
"""


def pass_metrics(events: CaptureTables) -> Iterator[pa.Table]:
    for batch in dispatch_inputs(events):
        for arch in pc.unique(batch["arch"]).to_pylist():
            rows = batch.filter(pc.field("arch") == arch if arch else pc.field("arch").is_null())
            formulas = formulas_for(arch, inputs_of(rows))
            owners = rows.select(["dispatch_id", "kernel_name", "agent"])
            owners = owners.set_column(1, "kernel_name", pc.dictionary_encode(rows["kernel_name"]))
            results = [
                owners.append_column("metric", repeated(metric, len(rows)))
                .append_column("value", pa.array(values, from_pandas=True))
                .append_column("note", repeated(formulas.caveat(metric), len(rows)))
                for metric, values in formulas.evaluate(formulas.metrics, rows).items()
            ]
            if results:
                yield pa.concat_tables(results).unify_dictionaries().combine_chunks()


def metric_inputs(events: CaptureTables) -> pa.Table | tuple[()]:
    if spellings := events.shared(_spellings):
        present = (f"if({name} IS NULL, NULL, '{name}')" for name in spellings)
        totals = events.sql(
            _TOTALS.format(
                dispatches=_query(spellings), names=", ".join(spellings), present=", ".join(present)
            )
        )
    elif events.has("profiler_metrics"):
        totals = events.sql(_ANALYZED, {"names": sorted(counter_names())})
    else:
        return ()
    agents = events.columns("agents", ["agent", *_DESCRIBED])
    models = [model_name(*(agent[name] for name in _DESCRIBED)) for agent in agents.to_pylist()]
    positions = pc.index_in(totals["agent"], agents["agent"].combine_chunks())
    return totals.append_column("gpu_model", pa.array(models, pa.string()).take(positions))


def dispatch_inputs(events: CaptureTables) -> Iterator[pa.Table]:
    """A row for each dispatch, with a column for each counter and variable of the formulas."""
    if spellings := events.shared(_spellings):
        for batch in events.stream(_query(spellings) + "ORDER BY dispatch_id"):
            yield pa.table(batch)


def repeated(text: str | None, count: int) -> pa.DictionaryArray:
    codes = pa.nulls(count, pa.int32()) if text is None else np.zeros(count, np.int32)
    return pa.DictionaryArray.from_arrays(codes, [text or ""])


def _spellings(events: CaptureTables) -> dict[str, list[str]]:
    """How the capture spells each input. A recorded sum comes before its instances."""
    recorded: set[str] = set()
    for batch in events.batches("counters", ["counter_name"]):
        recorded.update(pc.unique(batch["counter_name"]).to_pylist())
    spellings = {
        name: [one for one in (f"{name}_sum", name, _ALIASES.get(name, name)) if one in recorded]
        for name in sorted(counter_names())
    }
    return {name: list(dict.fromkeys(found)) for name, found in spellings.items() if found}


def _query(spellings: dict[str, list[str]]) -> str:
    def total(spelling: str) -> str:
        return f"sum(CASE WHEN counter_name = {literal(spelling)} THEN value END)"

    sums = []
    for name, found in spellings.items():
        value = f"coalesce({', '.join(map(total, found))})"
        sums.append(f"if(isfinite({value}), {value}, NULL) AS {name}")
    architectures = ", ".join(literal(arch) for arch in FILES if arch)
    return _DISPATCHES.format(sums=", ".join(sums), architectures=architectures)
