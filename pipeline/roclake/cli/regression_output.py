"""Prints regressions, checks and comparisons."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from roclake.api.regressions import Check, Comparison, GroupChange
from roclake.cli.terminal import Printer
from roclake.support.display import amount, duration, plural, workload_name
from roclake.support.kernel_display import KINDS_WITH_SHAPE, percent, short_names, signed
from roclake.support.operator_display import share

Row = dict[str, Any]

_ROWS_PER_GROUP, _EXPLAINED_GROUPS, _MAX_ROWS, _MAX_DIFFERENCES = 5, 5, 20, 6
_OPERATORS_BESIDE_KERNELS = 10


def show_regressions(rows: Sequence[Row], baselines: Sequence[Row], everything: bool) -> None:
    printer = Printer(markdown=False)
    shown = [row for row in rows if everything or row["open"]]
    groups = [list(group) for _, group in itertools.groupby(shown, lambda row: row["group_id"])]
    states = [row["state"] for row in rows if row["open"]]
    confirmed, suspect = states.count("confirmed"), states.count("suspect")
    printer.heading(
        f"Open: {confirmed:,} confirmed and {suspect:,} suspect."
        if states
        else "No open regression."
    )
    short = short_names(row["name"] for row in shown)
    printer.table(
        ("id", "state", "workload", "what", "scope", "since", "change", "lost per run"),
        [line for group in groups for line in _group_lines(group, short, everything)],
        texts=6,
    )
    for first, *_ in groups[:_EXPLAINED_GROUPS]:
        printer.lines(["", f"{first['regression_id']}  {first['summary']}"])
        printer.lines(f"  {_difference(**one)}" for one in first["what_changed"][:_MAX_DIFFERENCES])
        printer.lines(f"  {line}" for line in _next_steps(first))
    notes = [
        "{workload}: not judged yet; baseline: {runs} of {runs_needed} runs.".format(**row)
        if row["runs"]
        else f"{row['workload']}: no kernel times in a baseline."
        for row in baselines
        if row["runs"] <= (row["runs_needed"] or 0)
    ]
    if len(notes) > _MAX_ROWS:
        notes = [f"{len(notes):,} workloads have too few runs to judge."]
    shifts = [] if everything else [row for row in rows if _is_current_shift(row)]
    notes += [f"{row['workload']}: {row['summary']}" for row in shifts[:_EXPLAINED_GROUPS]]
    if hidden := len(rows) - len(shown) - len(shifts[:_EXPLAINED_GROUPS]):
        notes.append(f"{hidden:,} more improved, recovered or were triaged; --all lists them.")
    printer.lines(["", *notes] if notes else [])


def _is_current_shift(row: Row) -> bool:
    return bool(row["change"] == "shift" and row["state"] == "confirmed" and not row["triage"])


def _next_steps(row: Row) -> Iterator[str]:
    if row["likely_cause"]:
        yield f"likely cause: {row['likely_cause']}"
    if row["commit_range"]:
        yield f"commits from the last good run to the first bad one: {row['commit_range']}"
    sound = row["peer_capture_id"] or row["before_capture_id"]
    yield f"roclake compare {sound} {row['after_capture_id']}"


def show_check(check: Check, printer: Printer) -> None:
    lead = "is slower than" if check.verdict == "slower" else "is no slower than"
    printer.heading(f"{check.workload} {lead} its baseline")
    compared = f"{plural(check.captures, 'capture')} against {plural(check.baseline_runs, 'run')}."
    printer.lines([compared, *check.warnings, *check.cost_shifts])
    short = short_names(one.name for one in check.judgements)
    rows = [
        (
            _subject(one.kind, short[one.name], one.shape),
            one.verdict,
            amount(one.baseline_ns, one.unit),
            amount(one.value_ns, one.unit),
            percent(one.ratio),
            f"{one.noise:.1%}",
            percent(one.limit),
        )
        for one in check.judgements
    ]
    headers = ("what", "verdict", "baseline", "now", "change", "noise", "limit")
    _first_rows(printer, headers, rows)


def show_comparison(comparison: Comparison, printer: Printer) -> None:
    printer.heading(f"{comparison.a.label} (A) against {comparison.b.label} (B)")
    printer.lines([*comparison.summary, *comparison.warnings])
    if max(len(comparison.a.capture_ids), len(comparison.b.capture_ids)) > 1:
        printer.lines(["Figures are the mean over each run's captures."])
    if not comparison.by:
        _show_kernels(comparison, printer)
    if comparison.groups:
        _show_groups(comparison, printer)
    parts = [
        (part.replace("_", " "), duration(a), duration(b), signed(b - a))
        for part, (a, b) in comparison.breakdown.items()
    ]
    printer.table(("GPU time", "A", "B", "difference"), parts, texts=1)
    changed = [(what, a or "–", b or "–") for what, a, b in comparison.what_changed]
    printer.table(("also changed", "A", "B"), changed, texts=3)


def _show_kernels(comparison: Comparison, printer: Printer) -> None:
    short = short_names(kernel.kernel_name for kernel in comparison.kernels)
    rows = [
        (
            short[kernel.kernel_name],
            kernel.change,
            *(f"{calls:,.1f}".removesuffix(".0") for calls in (kernel.calls_a, kernel.calls_b)),
            duration(kernel.total_a_ns if kernel.calls_a else None),
            duration(kernel.total_b_ns if kernel.calls_b else None),
            percent(kernel.ratio),
            signed(kernel.from_count_ns),
            signed(kernel.from_speed_ns),
        )
        for kernel in comparison.kernels
    ]
    headers = ("kernel", "change", "calls A", "calls B", "time A", "time B", "B on A")
    _first_rows(printer, (*headers, "from count", "from speed"), rows)


def _show_groups(comparison: Comparison, printer: Printer) -> None:
    rooflines = not comparison.same_gpu_model and any(
        row.roofline_share_a or row.roofline_share_b for row in comparison.groups
    )
    headers = [comparison.by or "operator", "change", "calls A", "calls B", "time A", "time B"]
    headers += ["B on A", *(["roofline A", "roofline B"] if rooflines else [])]
    shown = comparison.groups[: _MAX_ROWS if comparison.by else _OPERATORS_BESIDE_KERNELS]
    short = short_names(row.name for row in shown)
    rows = []
    for row in shown:
        name = short[row.name] + (" (with children)" if row.with_children else "")
        cases = row.cases if comparison.by else []
        if len(cases) == 1:
            name, cases = f"{name} at {cases[0].shape}", []
        rows.append(_group_cells(name, row))
        rows += (_group_cells(f"  at {c.shape or 'unknown'}", c) for c in cases[:_ROWS_PER_GROUP])
    printer.table(headers, [cells[: len(headers)] for cells in rows], texts=2)
    if rooflines:
        printer.lines(["Roofline: the estimated least time on that side's GPU, over its time."])
    if more := len(comparison.groups) - len(shown):
        printer.lines([f"{more:,} more; --json lists them all."])


def _group_cells(name: str, row: GroupChange) -> list[str]:
    return [
        name,
        row.change,
        *(f"{calls:,.1f}".removesuffix(".0") for calls in (row.calls_a, row.calls_b)),
        *(duration(total or None) for total in (row.total_a_ns, row.total_b_ns)),
        percent(row.ratio),
        share(row.roofline_share_a),
        share(row.roofline_share_b),
    ]


def _first_rows(printer: Printer, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    printer.table(headers, rows[:_MAX_ROWS], texts=2)
    if len(rows) > _MAX_ROWS:
        printer.lines([f"{len(rows) - _MAX_ROWS:,} more; --json lists them all."])


def _group_lines(
    group: Sequence[Row], short: Mapping[str | None, str], everything: bool
) -> list[Sequence[str]]:
    listed = group if everything else group[:_ROWS_PER_GROUP]
    lines: list[Sequence[str]] = [
        (
            row["regression_id"],
            row["triage"] or ("cost shift" if row["change"] == "shift" else row["state"]),
            workload_name(row["workload"], row["synthetic"]),
            _subject(row["kind"], short[row["name"]], row["shape"]),
            _scope(row),
            f"{row['started_at']:%Y-%m-%d}",
            percent(row["ratio"]),
            duration(None if row["unit"] == "bytes" else row["lost_ns"]),
        )
        for row in listed
    ]
    if len(group) > 1:
        more = f", {len(group) - len(listed):,} not shown" if len(group) > len(listed) else ""
        together = f"{len(group):,} began together{more}"
        lost = duration(sum(row["lost_ns"] for row in group))
        lines.append((group[0]["group_id"], "group", "", together, "", "", "", lost))
    return lines


def _scope(row: Row) -> str:
    gpu = None if row["gpu"] is None else f"GPU {row['gpu']}"
    return " ".join(part for part in (row["scope"], row["host"], gpu) if part)


def _subject(kind: str, name: str, shape: str | None) -> str:
    return name + (f" at {shape}" if kind in KINDS_WITH_SHAPE else "")


def _difference(what: str, before: str | None, after: str | None) -> str:
    return f"{what}: {before or '(none)'} → {after or '(none)'}"
