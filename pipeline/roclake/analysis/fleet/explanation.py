"""Turns findings into rows of `regressions`: explained, grouped, triaged and ranked."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from roclake.analysis.fleet.differences import (
    Difference,
    Setup,
    read_resources,
    recorded_differences,
)
from roclake.analysis.fleet.finding import Finding
from roclake.analysis.fleet.scope import group_ids
from roclake.analysis.fleet.suspects import Suspects
from roclake.analysis.fleet.triage import Triage
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import duration, size
from roclake.support.kernel_display import short_name, short_names, signed, slower_or_faster


def explain(
    catalog: duckdb.DuckDBPyConnection,
    findings: Sequence[Finding],
    triage: Triage,
    settings: AnalysisSettings,
) -> list[dict[str, Any]]:
    if not findings:
        return []
    captures = {id for f in findings for id in (_sound_capture(f), f.after_capture_id)}
    kernels = {name for f in findings for name in (_old_kernel(f), f.kernel_name) if name}
    suspects = Suspects(catalog, findings, settings)
    resources = read_resources(catalog, captures, kernels)
    groups = group_ids(findings)
    rows = []
    for finding in findings:
        decision = triage.decision_on(finding)
        clues = suspects.clues(finding)
        commits = next((one[1:] for one in clues.ranked if one.what == "commit"), (None, None))
        is_slowdown = finding.slower and finding.change != "shift"
        rows.append(
            {
                **vars(finding),
                "group_id": groups[finding.regression_id],
                "open": is_slowdown and finding.state != "recovered" and not decision,
                "summary": _summary(finding),
                "what_changed": [
                    one._asdict() for one in (*_kernel_changes(finding, resources), *clues.ranked)
                ],
                "likely_cause": clues.likely_cause,
                "commit_range": None if None in commits else "{}..{}".format(*commits),
                "triage": decision and decision.action,
                "triage_note": decision and decision.note,
                "triaged_at": decision and decision.decided_us,
            }
        )
    return sorted(rows, key=lambda row: (not row["open"], -row["lost_ns"], row["regression_id"]))


def _old_kernel(finding: Finding) -> str | None:
    return finding.vanished_kernels[0] if finding.vanished_kernels else finding.kernel_name


def _sound_capture(finding: Finding) -> str:
    return finding.peer_capture_id or finding.before_capture_id


def _kernel_changes(
    finding: Finding, resources: Mapping[tuple[str, str], Setup]
) -> list[Difference]:
    before, after = _sound_capture(finding), finding.after_capture_id
    return [
        *([Difference("shape", *finding.shapes)] if finding.shapes else []),
        *recorded_differences(
            resources.get((before, _old_kernel(finding) or ""), {}),
            resources.get((after, finding.kernel_name or ""), {}),
        ),
    ]


def _summary(finding: Finding) -> str:
    if finding.moved:
        return f"No regression: {finding.moved}"
    if finding.kind == "memory":
        by = f"{abs(finding.ratio - 1):,.1%} {'higher' if finding.slower else 'lower'}"
        return f"{finding.name} is {by}: {size(finding.before_ns)} to {size(finding.after_ns)}."
    name = short_name(finding.name) if finding.kernel_name else finding.name
    if finding.kind in ("class", "step"):
        name = f"time in {name}" if finding.kind == "class" else f"time per '{name}'"
    by, is_call = slower_or_faster(finding.ratio), finding.kind in ("operator", "collective")
    levels = f"{duration(finding.before_ns)} to {duration(finding.after_ns)}"
    if finding.against_peers:
        place = finding.hosts[0] + ("" if finding.gpu is None else f" GPU {finding.gpu}")
        levels = f"{duration(finding.after_ns)} against {duration(finding.before_ns)}"
        return f"{name} is {by} on {place} than on its peers: {levels}."
    if finding.change == "kernels" and not is_call:
        return f"{_swap(finding)}: net {signed(finding.lost_ns)} a run, {by}."
    if finding.shapes:
        return f"{name} changed shape from {' to '.join(map(str, finding.shapes))}: {by}, {levels}."
    if finding.kind == "shape" or is_call:
        name = f"{name} at {finding.shape}"
        if finding.also_at:
            name += f" and {finding.also_at}"
    verb = "has drifted" if finding.change == "drift" else "is"
    cause = {"calls": " from a change in call counts", "shape": " from changed shapes"}
    place = f" on {finding.host}" if finding.host else ""
    if finding.small_slowdowns:
        place += f", spread over {finding.small_slowdowns:,} kernels"
    return f"{name} {verb} {by}{place}{cause.get(finding.change, '')}: {levels}.{_behind(finding)}"


def _behind(finding: Finding) -> str:
    """A sentence on the kernels of an operator or a collective."""
    if finding.kernels_after and finding.change == "kernels":
        return f" {_swap(finding)}."
    if finding.kernels_after and finding.kernel_name:
        return f" The change is in {short_name(finding.kernel_name)}."
    return ""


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
