"""The Markdown report on a period."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from roclake.report.freshness import Freshness
from roclake.report.rows import Catalog, ChangeGroup, Row, grouped, rows, shortened
from roclake.support.display import duration, plural, workload_name
from roclake.support.errors import UsageError
from roclake.support.kernel_display import percent
from roclake.support.markdown import escaped, section

_CAVEAT = (
    "Times cover only what was profiled: the summed kernel time of a profiled run, as the median "
    "over its ranks. They are not the length or the cost of whole jobs. *Before* is the median of "
    "up to 5 runs before the period, or else of the period's first runs; *now* is that of its last "
    "3. Only runs with the same GPU model, world size and collection mode are compared."
)
_WORKLOADS = """
WITH totals AS (
    SELECT series_id, series.workload, synthetic, max(captured_at) AS last_at,
        any_value(series.name) FILTER (kind = 'step') AS step,
        list(value_ns ORDER BY captured_at, run) FILTER (captured_at < $since) AS earlier,
        list(value_ns ORDER BY captured_at, run) FILTER (captured_at >= $since) AS within
    FROM series JOIN series_points USING (series_id) WHERE kind IN ('gpu_time', 'step')
    GROUP BY series_id, series.workload, synthetic
), levels AS (
    SELECT workload, synthetic, step,
        CASE WHEN earlier IS NULL THEN least(5, len(within) // 2) ELSE 0 END AS spent,
        list_median(coalesce(earlier[-5:], within[:spent])) AS before_ns,
        list_median(within[spent + 1:][-3:]) AS now_ns
    FROM totals
    QUALIFY row_number() OVER (
        PARTITION BY workload, synthetic
        ORDER BY coalesce(len(within), 0) DESC, last_at DESC, step NULLS FIRST, series_id
    ) = 1
)
SELECT workload, synthetic, count(DISTINCT run) FILTER (captured_at >= $since) AS runs,
    any_value(before_ns) AS before_ns, any_value(now_ns) AS now_ns, any_value(step) AS step
FROM captures LEFT JOIN levels USING (workload, synthetic)
GROUP BY workload, synthetic ORDER BY workload, synthetic
"""
_LABELS = """
SELECT workload, synthetic, arg_max(labels[$label], (captured_at, capture_id)) AS label
FROM captures GROUP BY workload, synthetic
"""
_SLOWDOWNS = """
FROM regressions
WHERE ratio > 1 AND confirmed_at IS NOT NULL AND triage IS DISTINCT FROM 'false_alarm'
    AND change IS DISTINCT FROM 'shift'
"""


def summary_markdown(
    catalog: Catalog, arrivals: Sequence[Freshness], since: datetime, now: datetime, by: str | None
) -> str:
    status = {(one.workload, one.synthetic): one for one in arrivals}
    workloads = [
        row | {"freshness": status[_key(row)]}
        for row in rows(catalog, _WORKLOADS, since=since)
        if row["runs"] or status[_key(row)].status == "overdue"
    ]
    changes = rows(catalog, _SLOWDOWNS)
    lines = [f"# GPU performance, {since:%Y-%m-%d} to {now:%Y-%m-%d}", ""]
    lines += [_headline(workloads, changes, since), ""]
    if any(row["synthetic"] for row in (*workloads, *changes)):
        lines += ["**Workloads marked synthetic are invented data, not measurements.**", ""]
    if by:
        lines += _by_label(catalog, by, workloads, changes, since)
    else:
        lines += _sections(workloads, changes, since, "##")
    return "\n".join([*lines, _CAVEAT, ""])


def _key(row: Row) -> tuple[str, bool]:
    return row["workload"], row["synthetic"]


def _by_label(
    catalog: Catalog, by: str, workloads: list[Row], changes: list[Row], since: datetime
) -> list[str]:
    label_of = {_key(row): row["label"] for row in rows(catalog, _LABELS, label=by)}
    if label_of and not any(label_of.values()):
        known = rows(catalog, "SELECT DISTINCT unnest(map_keys(labels)) AS key FROM captures")
        names = ", ".join(sorted(row["key"] for row in known))
        raise UsageError("--by", f"no capture has the label {by!r}", f"Choose one of {names}")
    parts: dict[str | None, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for row in workloads:
        parts[label_of[_key(row)]][0].append(row)
    for row in changes:
        parts[label_of.get(_key(row))][1].append(row)
    lines = []
    for value in sorted(parts, key=lambda value: (value is None, value)):
        if sections := _sections(*parts[value], since, "###"):
            title = f"{escaped(by)}: {escaped(value)}" if value else f"No {escaped(by)}"
            lines += [f"## {title}", "", _headline(*parts[value], since), "", *sections]
    return lines


def _split(changes: list[Row], since: datetime) -> dict[str, list[ChangeGroup]]:
    changes = shortened(changes)
    return {
        "opened": grouped(row for row in changes if row["confirmed_at"] >= since),
        "fixed": grouped(r for r in changes if r["recovered_at"] and r["recovered_at"] >= since),
        "still open": grouped(row for row in changes if row["open"]),
    }


def _headline(workloads: list[Row], changes: list[Row], since: datetime) -> str:
    runs = sum(row["runs"] for row in workloads)
    active = sum(bool(row["runs"]) for row in workloads)
    counts = ", ".join(f"{len(some)} {word}" for word, some in _split(changes, since).items())
    profiled = f"{plural(runs, 'profiled run')} of {plural(active, 'workload')}"
    return f"{profiled if runs else 'No run was profiled in this period'}. Regressions: {counts}."


def _sections(workloads: list[Row], changes: list[Row], since: datetime, level: str) -> list[str]:
    headers = ("Workload", "Runs:", "GPU time before:", "Now:", "Change:", "Note")
    lines = section(f"{level} Workloads", headers, [*map(_workload_cells, workloads)])
    columns = ("Workload", "What", "Change:", "Lost per run:", "Where", "Since", "State")
    for word, groups in _split(changes, since).items():
        lines += section(f"{level} Regressions {word}", columns, [*map(_change_cells, groups)])
    return lines


def _workload_cells(row: Row) -> Sequence[str]:
    before, now, arrival = row["before_ns"], row["now_ns"], row["freshness"]
    ratio = now / before if before and now else None
    note = ""
    if not ratio:
        note = "too few comparable runs" if now else "no kernel times"
    elif row["step"]:  # A server's total depends on its requests, and has no series.
        note = f"per step: {row['step']}"
    if arrival.status == "overdue":
        note = f"no capture since {arrival.last_at:%Y-%m-%d}"
    change = percent(ratio) if ratio else "–"
    name = workload_name(row["workload"], row["synthetic"])
    return name, f"{row['runs']:,}", duration(before), duration(now), change, note


def _change_cells(group: ChangeGroup) -> Sequence[str]:
    lead = group.lead
    state = "open" if lead["open"] else lead["triage"] or lead["state"]
    return (
        workload_name(lead["workload"], lead["synthetic"]),
        group.title,
        percent(lead["ratio"]),
        duration(group.lost_ns),
        group.place or lead["scope"],
        f"{lead['started_at']:%Y-%m-%d}",
        f"fixed {lead['recovered_at']:%Y-%m-%d}" if lead["recovered_at"] else state,
    )
