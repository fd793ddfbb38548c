"""Where one capture's or run's time goes, and what there is to gain."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from roclake.analysis.compare import find_captures
from roclake.analysis.diagnostics import rows_of
from roclake.analysis.fleet.history import CaptureSummary, read_captures
from roclake.analysis.fleet.models import assign_models
from roclake.analysis.opportunities.gain import Row
from roclake.analysis.opportunities.gains import gains_of
from roclake.analysis.opportunities.run_parts import COMPUTE_PARTS, IDLE_PARTS, RunParts, read_runs
from roclake.settings import Settings
from roclake.support.display import duration

Catalog = duckdb.DuckDBPyConnection

_MOST_ROWS = 20
_OWN = "capture_id IN (SELECT unnest($1::TEXT[]))"
_LATEST_RUN = """
SELECT workload || '/' || run FROM runs WHERE workload = $1 AND $1 NOT IN (SELECT run FROM runs)
ORDER BY captured_at DESC, run DESC LIMIT 1
"""
_STEPS = f"""
SELECT step_kind, sum(steps)::BIGINT AS steps, weighted_avg(gpu_ns, steps) AS gpu_ns
FROM step_kinds WHERE {_OWN} GROUP BY ALL ORDER BY sum(gpu_ns * steps) DESC, step_kind
"""
_COVERAGE = f"""
SELECT weighted_avg(operator_share, gpu_ns) AS operator_share,
    weighted_avg(shape_share, gpu_ns) AS shape_share,
    weighted_avg(modelled_share, gpu_ns) AS modelled_share, arg_max(advice, gpu_ns) AS advice
FROM operator_coverage WHERE {_OWN}
"""
_KERNELS = f"""
SELECT kernel_name, arg_max(category, total_ns) AS category, sum(calls)::BIGINT AS calls,
    sum(total_ns)::BIGINT AS total_ns,
    sum(total_ns) / nullif(sum(sum(total_ns)) OVER (), 0) AS share
FROM kernel_summary WHERE {_OWN} GROUP BY kernel_name ORDER BY 4 DESC NULLS LAST, kernel_name
"""
_COLLECTIVES = f"""
SELECT name, bytes, max(group_size) AS group_size, sum(calls / ranks) AS calls,
    weighted_avg(latency_ns, calls) AS latency_ns,
    weighted_avg(bus_bytes_per_s, calls) AS bus_bytes_per_s, min(note) AS note
FROM collective_summary SEMI JOIN (FROM captures WHERE {_OWN}) USING (workload, run)
GROUP BY name, bytes ORDER BY sum(total_ns) DESC, name, bytes LIMIT {_MOST_ROWS}
"""
_METRICS = """
SELECT kernel_name, min(bound) AS bound, min(bound_reason) AS bound_reason,
    list({metric: metric, value: value, peak: peak, peak_share: peak_share,
        achievable_share: achievable_share} ORDER BY metric) AS metrics
FROM kernel_metrics WHERE workload = $1 AND run = $2 GROUP BY kernel_name, gpu_model ORDER BY ALL
"""
_RECORDS = f"""
SELECT kind, sum(rows)::BIGINT AS rows FROM evidence WHERE {_OWN} AND rows > 0 AND kind != 'agents'
GROUP BY ALL ORDER BY rows DESC, kind
"""
_OPERATOR_COLUMNS = (
    *("name", "category", "input_dims", "input_types", "formula", "bound", "beats_roofline"),
    "peak_source",
)
_COUNTER_PASS = (
    "Counter collection runs kernels one at a time and slows them, so no gains are estimated."
)
_BLOCKED = (
    "For {} of the idle time the host was waiting for the GPU, which probably ran work that the "
    "trace lacks. That time is no gain."
)
_OUTDATED = "It was analysed by an older version: run `roclake publish` to see its gains."
_GAP = (
    "Kernels are missing from the trace, so idle time may be overstated; see the view `coverage`."
)


@dataclass
class Explanation:
    """Times and counts are those of one rank, on average."""

    workload: str
    run: str
    synthetic: bool
    capture_ids: list[str]
    gpu_model: str | None
    ranks: int
    is_counter_pass: bool
    """Its kernels ran one at a time, so its idle time says nothing."""
    window_ns: float
    """The GPU window within steps, or the whole window if there are none."""
    breakdown: dict[str, float]
    steps: list[Row]
    coverage: Row
    categories: dict[str, float]
    """Each one's share of the summed kernel time."""
    operators: list[Row]
    kernels: list[Row]
    collectives: list[Row]
    speed_of_light: list[Row]
    thread_traces: list[Row]
    opportunities: list[Row]
    records: dict[str, int]
    warnings: list[str] = field(default_factory=list)


def explain(catalog: Catalog, target: str, settings: Settings) -> Explanation:
    """`target` is a capture id or its prefix, a run, `workload/run`, a source or a workload."""
    latest = catalog.execute(_LATEST_RUN, [target]).fetchone()
    found = find_captures(catalog, latest[0] if latest else target)
    ids, (_, workload, name, _) = [row[0] for row in found], found[0]
    everything = assign_models(read_captures(catalog, [workload], settings.analysis))
    captures = [capture for capture in everything if capture.capture_id in set(ids)]
    timed = _timed(captures)
    [run] = read_runs(catalog, [timed])
    own, is_counter_pass = [capture.capture_id for capture in timed], timed[0].mode == "counters"
    kernels = [_per_rank(row, run, "calls", "total_ns") for row in rows_of(catalog, _KERNELS, own)]
    categories: Counter[str] = Counter()
    for kernel in kernels:
        categories.update({kernel["category"] or "other": kernel["share"] or 0})
    place = {kernel["kernel_name"]: number for number, kernel in enumerate(kernels)}
    metrics = rows_of(catalog, _METRICS, workload, name)
    metrics.sort(key=lambda row: place.get(row["kernel_name"], len(place)))
    warnings = [_COUNTER_PASS] * is_counter_pass + [_GAP] * any(c.verdict == "gap" for c in timed)
    warnings += [_OUTDATED] * bool(timed[0].total_ns and not run.parts and _is_old(catalog, own))
    blocked_ns = sum(part["time_ns"] for part in run.of("blocked"))
    warnings += [_BLOCKED.format(duration(blocked_ns / run.ranks))] * (
        blocked_ns > run.window_ns / 20
    )
    query = f"SELECT DISTINCT unnest(warnings) FROM captures WHERE {_OWN} ORDER BY ALL"
    return Explanation(
        workload=workload,
        run=name,
        synthetic=captures[0].synthetic,
        capture_ids=ids,
        gpu_model=timed[0].gpu_model,
        ranks=run.ranks,
        is_counter_pass=is_counter_pass,
        window_ns=run.window_ns / run.ranks,
        breakdown=_breakdown(run),
        steps=[_per_rank(row, run, "steps") for row in rows_of(catalog, _STEPS, own)],
        coverage=rows_of(catalog, _COVERAGE, own)[0],
        categories=dict(categories.most_common()),
        operators=_operators(run),
        kernels=kernels[:_MOST_ROWS],
        collectives=rows_of(catalog, _COLLECTIVES, own),
        speed_of_light=metrics[:_MOST_ROWS],
        thread_traces=rows_of(catalog, f"FROM trace_summary WHERE {_OWN} ORDER BY ALL", ids),
        opportunities=[] if is_counter_pass else gains_of(run, settings),
        records=dict(catalog.execute(_RECORDS, [ids]).fetchall()),
        warnings=warnings + [text for (text,) in catalog.execute(query, [ids]).fetchall()],
    )


def _timed(captures: Sequence[CaptureSummary]) -> list[CaptureSummary]:
    """The captures whose times count. Counter passes repeat the work, so one stands for all."""
    if traces := [c for c in captures if c.total_ns and c.mode != "counters"]:
        return traces
    return [max(captures, key=lambda c: (c.total_ns or 0, c.mode == "counters"))]


def _is_old(catalog: Catalog, ids: list[str]) -> bool:
    query = f"SELECT 1 FROM operator_coverage WHERE {_OWN}"
    return not catalog.execute(query, [ids]).fetchall()


def _per_rank(row: Row, run: RunParts, *columns: str) -> Row:
    return row | {column: row[column] and row[column] / run.ranks for column in columns}


def _breakdown(run: RunParts) -> dict[str, float]:
    groups = {
        "compute_ns": COMPUTE_PARTS,
        "exposed_communication_ns": ("communication",),
        "exposed_copy_ns": ("copy",),
        "idle_ns": IDLE_PARTS,
    }
    return {
        name: sum(part["time_ns"] for part in run.of(*kinds)) / run.ranks
        for name, kinds in groups.items()
    }


def _operators(run: RunParts) -> list[Row]:
    rows = []
    for part in sorted(run.of("operator"), key=lambda part: -part["total_ns"])[:_MOST_ROWS]:
        seconds = (part["modelled_ns"] or 0) / 1e9
        rates = {"flops_per_s": "flops", "bytes_per_s": "moved_bytes"}
        shares = {"roofline_share": "roofline_ns", "achievable_share": "achievable_ns"}
        rows.append(
            {column: part[column] for column in _OPERATOR_COLUMNS}
            | {"total_ns": part["total_ns"] / run.ranks, "share": part["total_ns"] / run.window_ns}
            | {key: _ratio(part[column], seconds) for key, column in rates.items()}
            | {key: _ratio(part[column], part["modelled_ns"]) for key, column in shares.items()}
        )
    return rows


def _ratio(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if amount is not None and whole else None
