"""Rows of `stragglers`: which ranks the others of their process group waited for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from roclake.analysis.fleet.collectives import ProcessGroup
from roclake.analysis.fleet.history import CaptureSummary
from roclake.settings.analysis import AnalysisSettings

Row = dict[str, Any]

_FIRST_COLLECTIVE = (
    "Only the first collective waited for this rank, as it does when profilers start apart."
)


def compare_ranks(
    ranks: Sequence[CaptureSummary],
    groups: Sequence[ProcessGroup],
    complete: bool,
    settings: AnalysisSettings,
) -> list[Row]:
    """`ranks` has one capture of each rank, all of the same window of time."""
    if len(ranks) < 2:
        return []
    whole = complete and not any(rank.partial for rank in ranks)
    typical_ns = median(rank.compute_ns or 0 for rank in ranks) if whole else None
    groups = [group for group in groups if not group.name.point_to_point] or groups
    note = _why_unmatched(complete, ranks, groups)
    verdicts = {} if note else _judge(ranks, [g for g in groups if g.is_whole], settings)
    unknown = {"note": note or "It ran no collective whose whole group has a capture."}
    return [
        {
            "workload": rank.workload,
            "run": rank.run,
            "capture_id": rank.capture_id,
            "rank": rank.rank,
            "host": rank.host,
            "compute_ns": rank.compute_ns,
            "compute_ratio": (rank.compute_ns or 0) / typical_ns if typical_ns else None,
            "communication_ns": rank.communication_ns,
            **verdicts.get(rank.capture_id, unknown),
        }
        for rank in ranks
    ]


def _why_unmatched(
    complete: bool, ranks: Sequence[CaptureSummary], groups: Sequence[ProcessGroup]
) -> str | None:
    if not complete or len(ranks) < (ranks[0].world_size or 0):
        return "The run is incomplete, and a missing rank may be the straggler."
    if not groups and any(rank.communication_ns for rank in ranks):
        return "An earlier version read these ranks. Run `roclake publish`, or restore them."
    if not groups:
        return "No rank ran a communication kernel."
    if groups[0].name.point_to_point:
        return groups[0].mismatch
    if any(group.name.process_group is None and not group.is_whole for group in groups) or any(
        len({member.sequence for member in group.members}) > 1 for group in groups
    ):
        return "The ranks ran different sequences of communication kernels."
    return next((group.mismatch for group in groups if group.mismatch), None)


def _judge(
    ranks: Sequence[CaptureSummary], groups: Sequence[ProcessGroup], settings: AnalysisSettings
) -> dict[str, Row]:
    waited, first_waits = _waited(groups, slice(None)), _waited(groups, slice(1))
    busy_ns = median((rank.union_ns or 0) - first_waits[rank.capture_id] for rank in ranks)
    least_wait_ns = max(busy_ns, 0) * settings.straggler_wait_percent / 100
    # The first collective of a group absorbs the difference between the profilers' starts.
    late = set(_late_ranks(groups, slice(1, None), least_wait_ns))
    late_at_first = set(_late_ranks(groups, slice(None), least_wait_ns)) - late
    times_last = defaultdict(list)
    for group in groups:
        last = group.waits == 0
        for member, shares in zip(group.members, last / last.sum(axis=0), strict=True):
            times_last[member.capture_id].append(shares)
    return {
        capture_id: {
            "wait_ns": waited[capture_id],
            "last_share": float(np.concatenate(shares).mean()),
            "straggler": capture_id in late,
            "note": _FIRST_COLLECTIVE if capture_id in late_at_first else None,
        }
        for capture_id, shares in times_last.items()
    }


def _waited(groups: Sequence[ProcessGroup], calls: slice) -> Counter[str]:
    """Each capture's wait in some collectives of all its groups."""
    waited: Counter[str] = Counter()
    for group in groups:
        for member, waits in zip(group.members, group.waits, strict=True):
            waited[member.capture_id] += int(waits[calls].sum())
    return waited


def _late_ranks(
    groups: Sequence[ProcessGroup], calls: slice, least_wait_ns: float
) -> Iterator[str]:
    """A rank that is late in one group because it waited in another is not at fault."""
    anywhere = _waited(groups, calls)
    for group in groups:
        here = group.waits[:, calls].sum(axis=1)
        # Ranks that alternate as the last wait equally. All ranks of a slow host wait little.
        usual = np.median(np.delete(here, here.argmin()))
        if usual - here.min() < least_wait_ns:
            usual = np.quantile(here, 0.75, method="higher")
        for member in group.members:
            wait_ns = anywhere[member.capture_id]
            if usual - wait_ns >= least_wait_ns and wait_ns < usual / 3:
                yield member.capture_id
