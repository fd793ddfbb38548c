"""Compares two captures or runs. Each is one observation, so no significance is claimed."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import duckdb

from roclake.analysis.compare_by import GROUPINGS, By, GroupChange, Sides, split_difference
from roclake.analysis.fleet.differences import (
    RESOURCES,
    Difference,
    Setup,
    differences,
    read_setups,
    recorded_differences,
)
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import duration
from roclake.support.errors import AnalysisRefused, UsageError
from roclake.support.ids import expand_id
from roclake.support.kernel_display import percent, short_names, signed, slower_or_faster

Catalog = duckdb.DuckDBPyConnection

_OF_SIDE = "capture_id IN (SELECT unnest($ids))"
_KERNELS = f"""
WITH shapes AS (
    SELECT kernel_name, arg_max(shape, total_ns ORDER BY shape) AS shape
    FROM (SELECT kernel_name, shape, sum(total_ns) AS total_ns FROM kernel_shapes
          WHERE {_OF_SIDE} GROUP BY ALL) GROUP BY ALL
)
SELECT k.kernel_name, any_value(shape), sum(calls - invalid_calls - overrun_calls) / len($ids),
    sum(total_ns) / len($ids), {", ".join(f"max({name})::VARCHAR" for name in RESOURCES)}
FROM kernel_summary k LEFT JOIN shapes s ON k.kernel_name IS NOT DISTINCT FROM s.kernel_name
WHERE {_OF_SIDE} AND total_ns IS NOT NULL GROUP BY k.kernel_name ORDER BY k.kernel_name
"""
_PARTS = ("compute", "exposed_communication", "exposed_copy", "idle", "window")
_RECORDS = ("api_calls", "memory_copies", "markers", "counters", "pc_samples")


@dataclass(frozen=True)
class Side:
    label: str
    workload: str
    capture_ids: list[str]
    """The captures that have kernel times. Figures are the mean over them."""


class _Kernel(NamedTuple):
    shape: str | None = None
    calls: float = 0
    total_ns: float = 0
    resources: Setup | None = None


@dataclass(frozen=True)
class KernelChange:
    kernel_name: str | None
    change: str
    """`slower`, `faster`, `same`, `shape`, `calls`, `new`, `vanished` or `unknown`."""
    calls_a: float
    calls_b: float
    total_a_ns: float
    total_b_ns: float
    difference_ns: float
    ratio: float | None
    from_count_ns: float
    from_speed_ns: float
    what_changed: list[Difference]


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    verdict: str
    """`regression`, `improvement`, `unchanged`, `shape`, or `unknown` if kernels are missing."""
    total_a_ns: float
    total_b_ns: float
    ratio: float
    kernels: list[KernelChange]
    """Largest difference first."""
    replaced: dict[str, Any] | None
    """The vanished and the new kernels with their net time, if there are both."""
    breakdown: dict[str, tuple[float, float]]
    what_changed: list[Difference]
    warnings: list[str]
    summary: list[str] = field(default_factory=list)
    by: By | None = None
    groups: list[GroupChange] = field(default_factory=list)
    """The rows by `by`; without it, the operators if both sides have them."""
    same_gpu_model: bool = True

    @property
    def groups_name(self) -> str:
        return GROUPINGS[self.by or "operator"].plural

    def to_json(self) -> dict[str, Any]:
        result = asdict(self)
        for owner in (result, *result["kernels"]):
            owner["what_changed"] = [pair._asdict() for pair in owner["what_changed"]]
        result["breakdown"] = {
            f"{part}_ns": {"a": a, "b": b} for part, (a, b) in self.breakdown.items()
        }
        del result["by"], result["same_gpu_model"]
        if groups := result.pop("groups"):
            result[self.groups_name] = groups
        if self.by:
            del result["kernels"]
        return result


def compare(
    catalog: Catalog, a: str, b: str, settings: AnalysisSettings, by: By | None = None
) -> Comparison:
    """`a` and `b` are each a capture id or its prefix, a run, `workload/run`, or a source."""
    sides = find_side(catalog, a), find_side(catalog, b)
    old, new = (_read_kernels(catalog, side) for side in sides)
    gaps = [_gap(catalog, side) for side in sides]
    floor = settings.min_change_percent / 100
    kernels = [
        _kernel_change(name, old.get(name, _Kernel()), new.get(name, _Kernel()), floor, any(gaps))
        for name in old | new
    ]
    kernels.sort(key=lambda kernel: -abs(kernel.difference_ns))
    total_a, total_b = (sum(kernel.total_ns for kernel in side.values()) for side in (old, new))
    setups = read_setups(catalog, [side.capture_ids[0] for side in sides], settings)
    unlike = _unlike(catalog, sides)
    groups, lacking = _groups(catalog, sides, by, floor, any(gaps))
    comparison = Comparison(
        *sides,
        verdict=_verdict(kernels, total_b / total_a, floor, gaps),
        total_a_ns=total_a,
        total_b_ns=total_b,
        ratio=total_b / total_a,
        kernels=kernels,
        replaced=None if any(gaps) else _replaced(kernels, old, new),
        breakdown=dict(
            zip(_PARTS, zip(*(_breakdown(catalog, s) for s in sides), strict=True), strict=True)
        ),
        what_changed=differences(*(setups[side.capture_ids[0]] for side in sides)),
        warnings=[*filter(None, gaps), *(_warning(w, *unlike[w]) for w in unlike), *lacking],
        by=by,
        groups=groups,
        same_gpu_model="GPU model" not in unlike or not all(unlike["GPU model"]),
    )
    comparison.summary.extend(_summary(comparison, floor))
    return comparison


def _groups(
    catalog: Catalog, sides: Sequence[Side], by: By | None, floor: float, gap: bool
) -> tuple[list[GroupChange], list[str]]:
    """The rows, and a warning if one side has none."""
    found = Sides(catalog, by or "operator", *(side.capture_ids for side in sides))
    if by is None:
        return found.changes(floor, gap) if all(found.have_rows) else [], []
    plural, remedy = GROUPINGS[by].plural, GROUPINGS[by].remedy
    if not any(found.have_rows):
        raise AnalysisRefused(f"--by {by}", f"neither side has {plural}", remedy)
    lacking = (side for side, has in zip(sides, found.have_rows, strict=True) if not has)
    return found.changes(floor, gap), [f"{side.label} has no {plural}." for side in lacking]


def find_side(catalog: Catalog, text: str) -> Side:
    rows = find_captures(catalog, text)
    timed = [capture_id for capture_id, _, _, has_times in rows if has_times]
    if not timed:
        raise AnalysisRefused(text, "it holds no kernel times", "Capture it with --kernel-trace")
    _, workload, run, _ = rows[0]
    return Side(f"{workload}/{run}", workload, timed)


def find_captures(catalog: Catalog, text: str) -> list[tuple[str, str, str, bool]]:
    """The id, workload and run of each capture that `text` names, and whether it has times."""
    tests = (
        "capture_id = $text OR run = $text OR workload || '/' || run = $text",
        "capture_id IN (SELECT coalesce(merged_into, capture_id) FROM _manifests "
        "WHERE starts_with(capture_id, lower($text)))",
        "source IN ($text, $path) OR starts_with(source, $path || '/')",
        "starts_with(run, $text) OR contains(source || '/', '/' || $text || '/')",
    )
    remedy = 'List them with: roclake sql "SELECT capture_id, workload, run FROM captures"'
    unknown = UsageError(text, "no capture or run has that name", remedy)
    if not text.strip():
        raise unknown
    for test in tests:
        given = {"text": text, "path": os.path.abspath(text)}
        rows = catalog.execute(
            "SELECT capture_id, workload, run, capture_id IN "
            "(SELECT capture_id FROM gpu_time WHERE total_ns > 0) "
            f"FROM captures WHERE {test} ORDER BY workload, run, rank, capture_id",
            {name: value for name, value in given.items() if f"${name}" in test},
        ).fetchall()
        if rows:
            _require_one_run(text, rows, is_id_prefix=test is tests[1])
            return rows
    raise unknown


def _require_one_run(
    text: str, rows: Sequence[tuple[str, str, str, bool]], is_id_prefix: bool
) -> None:
    runs = list(dict.fromkeys(f"{workload}/{run}" for _, workload, run, _ in rows))
    if is_id_prefix and len(rows) > 1:
        expand_id(text, (row[0] for row in rows))  # raises if the prefix is ambiguous
    if len(runs) > 1:
        cause = f"{len(runs)} runs match, such as {runs[0]} and {runs[1]}"
        raise UsageError(text, cause, "Name one as workload/run")


def _read_kernels(catalog: Catalog, side: Side) -> dict[str | None, _Kernel]:
    rows = catalog.execute(_KERNELS, {"ids": side.capture_ids}).fetchall()
    return {
        name: _Kernel(shape, calls, total_ns, dict(zip(RESOURCES.values(), used, strict=True)))
        for name, shape, calls, total_ns, *used in rows
    }


def _kernel_change(
    name: str | None, a: _Kernel, b: _Kernel, floor: float, gap: bool
) -> KernelChange:
    difference = b.total_ns - a.total_ns
    ratio = b.total_ns / a.total_ns if a.total_ns and b.calls else None
    change, from_count = split_difference(a.calls, b.calls, a.total_ns, b.total_ns, floor)
    changed = recorded_differences(
        {"shape": a.shape, **(a.resources or {})}, {"shape": b.shape, **(b.resources or {})}
    )
    if a.calls and b.calls and changed and changed[0].what == "shape":
        change = "shape"
    if gap and difference < 0 and change != "same":
        change = "unknown"
    totals = (a.total_ns, b.total_ns, difference, ratio, from_count, difference - from_count)
    return KernelChange(name, change, a.calls, b.calls, *totals, changed)


def _verdict(
    kernels: Sequence[KernelChange], ratio: float, floor: float, gaps: Sequence[str | None]
) -> str:
    if gaps[0] or (gaps[1] and ratio < 1 + floor):
        return "unknown"
    if abs(ratio - 1) < floor:
        return "unchanged"
    from_shape = sum(kernel.difference_ns for kernel in kernels if kernel.change == "shape")
    if from_shape / sum(kernel.difference_ns for kernel in kernels) > 0.5:
        return "shape"
    return "regression" if ratio > 1 else "improvement"


def _replaced(
    kernels: Sequence[KernelChange], old: dict[str | None, _Kernel], new: dict[str | None, _Kernel]
) -> dict[str, Any] | None:
    vanished, added = ([k for k in kernels if k.change == kind] for kind in ("vanished", "new"))
    if not vanished or not added:
        return None
    resources = old[vanished[0].kernel_name].resources, new[added[0].kernel_name].resources
    return {
        "vanished": [kernel.kernel_name for kernel in vanished],
        "new": [kernel.kernel_name for kernel in added],
        "net_ns": sum(kernel.difference_ns for kernel in vanished + added),
        "what_changed": [d._asdict() for d in recorded_differences(*(r or {} for r in resources))],
    }


def _breakdown(catalog: Catalog, side: Side) -> tuple[float, ...]:
    means = ", ".join(f"sum({part}_ns) / len($ids)" for part in _PARTS)
    query = f"SELECT {means} FROM gpu_time WHERE {_OF_SIDE}"
    return catalog.execute(query, {"ids": side.capture_ids}).fetchall()[0]


def _gap(catalog: Catalog, side: Side) -> str | None:
    query = f"SELECT reason FROM coverage WHERE verdict = 'gap' AND {_OF_SIDE} ORDER BY capture_id"
    reasons = catalog.execute(query, {"ids": side.capture_ids}).fetchall()
    return f"{side.label} lacks kernels: {reasons[0][0]}." if reasons else None


def _unlike(catalog: Catalog, sides: Sequence[Side]) -> dict[str, tuple[str, str]]:
    sources = {
        "GPU model": "gpu_model FROM gpu_time WHERE true",
        "ROCm version": "rocm_version FROM captures WHERE true",
        "origin": "if(synthetic, 'synthetic', 'measured') FROM captures WHERE true",
        "kinds of record": f"kind FROM evidence WHERE rows > 0 AND kind IN {_RECORDS}",
    }
    unlike = {}
    for what, source in sources.items():
        query = f"SELECT DISTINCT {source} AND {_OF_SIDE} ORDER BY 1"
        rows = (catalog.execute(query, {"ids": side.capture_ids}).fetchall() for side in sides)
        a, b = (", ".join(value for (value,) in side if value) for side in rows)
        if a != b:
            unlike[what] = a, b
    return unlike


def _warning(what: str, a: str, b: str) -> str:
    return f"They differ in {what}: {a or 'none recorded'} against {b or 'none recorded'}."


def _summary(comparison: Comparison, floor: float) -> list[str]:
    lead = {
        "regression": f"A regression: {slower_or_faster(comparison.ratio)}.",
        "improvement": f"An improvement: {slower_or_faster(comparison.ratio)}.",
        "unchanged": f"Unchanged to within {floor:.0%}.",
        "shape": "A change of shape, so the two may not do the same work.",
        "unknown": "No verdict, because kernels are missing.",
    }[comparison.verdict]
    if comparison.verdict in ("regression", "improvement"):
        by = slower_or_faster(comparison.ratio)
        if comparison.a.label == comparison.b.label:
            lead = f"B is {by} than A, its peer in the same run."
        elif not comparison.same_gpu_model:
            lead = f"B is {by} than A, on another GPU model."
    totals = f"{duration(comparison.total_a_ns)} to {duration(comparison.total_b_ns)}"
    lines = [f"{lead} Kernel time went from {totals}."]
    for change in ("slower", "faster"):
        moved = [row for row in comparison.groups if row.change == change and not row.with_children]
        if listed := _listed([f"{row.name} {percent(row.ratio)}" for row in moved]):
            lines.append(f"{change.capitalize()} {comparison.groups_name}: {listed}.")
    if comparison.by:
        return lines
    short = short_names(kernel.kernel_name for kernel in comparison.kernels)
    if replaced := comparison.replaced:
        new = _listed([short[name] for name in replaced["new"]])
        vanished = _listed([short[name] for name in replaced["vanished"]])
        net = f"a net {'gain' if replaced['net_ns'] < 0 else 'loss'}"
        lines.append(f"{new} replaced {vanished}: {net}, {signed(replaced['net_ns'])}.")
    for kernel in comparison.kernels[:3]:
        if kernel.what_changed:
            changes = "; ".join(f"{what} {a} to {b}" for what, a, b in kernel.what_changed)
            lines.append(f"{short[kernel.kernel_name]}: {changes}.")
    return lines


def _listed(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
