"""Turns findings into rows of `regressions`: explained, grouped, triaged and ranked."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from roclake.analysis.fleet.differences import (
    Difference,
    Setup,
    differences,
    read_resources,
    read_setups,
    recorded_differences,
)
from roclake.analysis.fleet.finding import Finding
from roclake.analysis.fleet.scope import group_ids
from roclake.analysis.fleet.triage import Triage
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import duration
from roclake.support.kernel_display import short_name, short_names, signed, slower_or_faster


def explain(
    catalog: duckdb.DuckDBPyConnection,
    findings: Sequence[Finding],
    triage: Triage,
    settings: AnalysisSettings,
) -> list[dict[str, Any]]:
    if not findings:
        return []
    captures = {id for f in findings for id in (f.before_capture_id, f.after_capture_id)}
    kernels = {name for f in findings for name in (_old_kernel(f), f.kernel_name) if name}
    setups = read_setups(catalog, captures, settings)
    resources = read_resources(catalog, captures, kernels)
    groups = group_ids(findings)
    rows = []
    for finding in findings:
        decision = triage.decision_on(finding)
        rows.append(
            {
                **vars(finding),
                "group_id": groups[finding.regression_id],
                "open": finding.slower and finding.state != "recovered" and not decision,
                "summary": _summary(finding),
                "what_changed": [d._asdict() for d in _what_changed(finding, setups, resources)],
                "triage": decision and decision.action,
                "triage_note": decision and decision.note,
                "triaged_at": decision and decision.decided_us,
            }
        )
    return sorted(rows, key=lambda row: (not row["open"], -row["lost_ns"], row["regression_id"]))


def _old_kernel(finding: Finding) -> str | None:
    return finding.vanished_kernels[0] if finding.vanished_kernels else finding.kernel_name


def _what_changed(
    finding: Finding, setups: Mapping[str, Setup], resources: Mapping[tuple[str, str], Setup]
) -> list[Difference]:
    before, after = finding.before_capture_id, finding.after_capture_id
    return [
        *([Difference("shape", *finding.shapes)] if finding.shapes else []),
        *recorded_differences(
            resources.get((before, _old_kernel(finding) or ""), {}),
            resources.get((after, finding.kernel_name or ""), {}),
        ),
        *differences(setups[before], setups[after]),
    ]


def _summary(finding: Finding) -> str:
    name = short_name(finding.name) if finding.kernel_name else finding.name
    if finding.kind in ("class", "step"):
        name = f"time in {name}" if finding.kind == "class" else f"time per '{name}'"
    by = slower_or_faster(finding.ratio)
    levels = f"{duration(finding.before_ns)} to {duration(finding.after_ns)}"
    if finding.against_peers:
        place = finding.hosts[0] + ("" if finding.gpu is None else f" GPU {finding.gpu}")
        levels = f"{duration(finding.after_ns)} against {duration(finding.before_ns)}"
        return f"{name} is {by} on {place} than on its peers: {levels}."
    if finding.change == "kernels":
        return f"{_swap(finding)}: net {signed(finding.lost_ns)} a run, {by}."
    if finding.shapes:
        return f"{name} changed shape from {' to '.join(map(str, finding.shapes))}: {by}, {levels}."
    if finding.kind == "shape":
        name = f"{name} at {finding.shape}"
        if finding.also_at:
            name += f" and {finding.also_at}"
    verb = "has drifted" if finding.change == "drift" else "is"
    cause = {"calls": " from a change in call counts", "shape": " from changed shapes"}
    place = f" on {finding.host}" if finding.host else ""
    if finding.small_slowdowns:
        place += f", spread over {finding.small_slowdowns:,} kernels"
    return f"{name} {verb} {by}{place}{cause.get(finding.change, '')}: {levels}."


def _swap(finding: Finding) -> str:
    short = short_names([*finding.new_kernels[:1], *finding.vanished_kernels[:1]])

    def some(kernels: Sequence[str]) -> str:
        return short[kernels[0]] + (f" and {len(kernels) - 1} more" if kernels[1:] else "")

    new, vanished = finding.new_kernels, finding.vanished_kernels
    if new and vanished:
        return f"{some(new)} replaced {some(vanished)}"
    if new or vanished:
        return f"{some(new)} appeared" if new else f"{some(vanished)} vanished"
    return "The kernels changed"
