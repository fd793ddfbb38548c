"""`coverage`: checks a kernel trace against other records, since it has no end marker."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Flags
from roclake.analysis.rollups.calls import CallKind, Calls, correlation_ids, find_ids, read_calls
from roclake.analysis.rollups.columns import MISSING, build, read_ints, read_valid
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.schema.tables.rollups import COVERAGE
from roclake.support.display import plural

_NEVER_ZERO = re.compile(
    r"(SQ_WAVES|SQ_(BUSY_|WAVE_)?CYCLES|GRBM_(COUNT|GUI_ACTIVE)|Wavefronts)(_sum)?$"
)


@dataclass
class Findings:
    dispatches: int
    gaps: list[str] = field(default_factory=list)
    agreements: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)

    def verdict(self) -> tuple[str, str]:
        if self.gaps:
            return "gap", "; ".join(self.gaps)
        if not self.dispatches:
            return "unproven", "there is no kernel trace"
        if self.agreements:
            return "consistent", "; ".join(self.agreements)
        return "unproven", "; ".join(self.doubts) or "no API trace or stats file to check against"


def coverage(events: CaptureTables) -> pa.Table:
    findings = Findings(events.counts.get("dispatches", 0))
    if events.has("api_calls"):
        _check_launches(events, findings)
    if events.has("graph_launches") and findings.dispatches:
        _check_graph_counts(events, findings)
    if events.has("profiler_stats") and "dispatches" in events.counts:
        _check_stats(events, findings)
    verdict, reason = findings.verdict()
    if verdict == "gap":
        events.warnings.append(f"Dispatches are missing: {reason}.")
    row = {"verdict": verdict, "reason": reason, **findings.counts}
    if events.has("counters"):
        row["counters_failed"] = _counters_failed(events)
    return build(COVERAGE, {name: [value] for name, value in row.items()})


def _check_launches(events: CaptureTables, findings: Findings) -> None:
    calls = events.shared(read_calls)
    runs_now = ~_recorded_into_graph(calls)
    plain = (calls.kind == CallKind.LAUNCH) & runs_now
    graph = (calls.kind == CallKind.GRAPH_LAUNCH) & runs_now
    launches, graphs = int(plain.sum()), int(graph.sum())
    findings.counts |= {"launches": launches, "graph_launches": graphs}
    if not launches + graphs:
        findings.doubts.append("the API trace holds no launch call")
        return
    if findings.dispatches and _lacks_ids(events, calls):
        if launches > findings.dispatches:
            findings.gaps.append(f"{launches:,} launches but only {findings.dispatches:,} kernels")
        findings.doubts.append("the kernels carry no id that links them to a launch call")
        return

    empty = np.ones(len(calls.kind) + 1, bool)
    empty[calls.of_dispatch] = empty[calls.of_copy] = empty[calls.of_memset] = False
    empty_launches, empty_graphs = int((plain & empty[:-1]).sum()), int((graph & empty[:-1]).sum())
    findings.counts |= {"empty_launches": empty_launches, "empty_graph_launches": empty_graphs}
    if empty_launches:
        findings.gaps.append(f"{empty_launches:,} of {launches:,} kernel launches own no dispatch")
    if empty_graphs:
        findings.gaps.append(f"{empty_graphs:,} of {graphs:,} graph launches own no dispatch")
    profiled = ~read_valid(events, "dispatches", "leftover")
    unlinked, kernels = int((calls.of_dispatch[profiled] == MISSING).sum()), int(profiled.sum())
    untraced = f"{unlinked:,} of {kernels:,} kernels have no traced call"
    if unlinked * 2 > kernels:
        findings.doubts.append(untraced)
    else:
        agreement = f"each of {plural(launches + graphs, 'launch call')} owns a dispatch"
        findings.agreements.append(f"{agreement}, though {untraced}" if unlinked else agreement)


def _lacks_ids(events: CaptureTables, calls: Calls) -> bool:
    if (calls.of_dispatch != MISSING).any():
        return False
    return bool(correlation_ids(events, "dispatches").max() <= 0)


def _recorded_into_graph(calls: Calls) -> Flags:
    """A launch during stream capture only adds a node to a graph, so no kernel is expected."""
    begins = np.sort(calls.start[calls.kind == CallKind.BEGIN_CAPTURE])
    if not len(begins):
        return np.zeros(len(calls.kind), bool)
    ends = np.sort(calls.start[calls.kind == CallKind.END_CAPTURE])
    ends = ends[ends >= begins[0]]
    capturing = np.searchsorted(begins, calls.start) > np.searchsorted(ends, calls.start)
    capturing[calls.of_dispatch[calls.of_dispatch != MISSING]] = False
    return capturing


def _check_graph_counts(events: CaptureTables, findings: Findings) -> None:
    ids = correlation_ids(events, "graph_launches")
    promised = read_ints(events, "graph_launches", "dispatch_count")
    launch = find_ids(correlation_ids(events, "dispatches"), ids)
    listed = np.bincount(launch[launch != MISSING], minlength=len(ids))
    if missing := int(np.maximum(promised - listed, 0)[ids > 0].sum()):
        findings.counts["missing_dispatches"] = missing
        findings.gaps.append(f"{missing:,} kernels that graph launches ran are not listed")


def _check_stats(events: CaptureTables, findings: Findings) -> None:
    lines = events.columns("profiler_stats", ["kind", "name", "calls"]).to_pylist()
    lines = [line for line in lines if line["kind"] == "dispatches"]
    if not lines:
        return
    by_kernel = [line for line in lines if line["name"] is not None]
    expected = sum(line["calls"] or 0 for line in by_kernel or lines)
    missing = max(expected - findings.dispatches, findings.counts.get("missing_dispatches", 0))
    findings.counts |= {"expected_dispatches": expected, "missing_dispatches": missing}
    both = f"the stats file counts {expected:,} kernels and the trace lists {findings.dispatches:,}"
    if expected > findings.dispatches:
        findings.gaps.append(both)
    elif expected < findings.dispatches:
        findings.doubts.append(both)
    else:
        findings.agreements.append(f"the stats file counts the same {expected:,} kernels")


def _counters_failed(events: CaptureTables) -> bool:
    """Whether all counters are zero, including one that any running kernel increments."""
    failed = False
    for batch in events.batches("counters", ["counter_name", "value"]):
        if pc.any(pc.not_equal(batch["value"], 0)).as_py():
            return False
        failed |= any(_NEVER_ZERO.match(name or "") for name in batch[0].unique().to_pylist())
    if failed:
        events.warnings.append(
            "Every counter value is zero, so collection probably failed. "
            "The capture enters no baseline."
        )
    return failed
