"""Matches the k-th collective of each process group across the captures of its ranks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Any, NamedTuple

import duckdb
import numpy as np

from roclake.analysis.fleet.history import CaptureSummary
from roclake.analysis.groups import Array, Ints, factorize
from roclake.lake.file_views import select_files
from roclake.schema.tables.collectives import COLLECTIVE_CALLS

Row = dict[str, Any]

_POINT_TO_POINT = ("send", "recv", "send_recv")
_TOGETHER_NS = 50_000
"""Ranks leave a collective within this time, or within a quarter of its latency."""

# In an all-to-all or a gather each rank has its own size, so only some sizes must agree.
_CALLS = """
SELECT capture_id, agent, process_group, group_ranks, group_size, name, dtype, bytes,
    hash(capture_id, agent, process_group, group_ranks, name IN {point_to_point}) AS member,
    hash(name, dtype, bytes) AS kind,
    hash(coalesce(name, kernel_name), if(name IN ('all_reduce', 'broadcast'), bytes, NULL)) AS step,
    start_ns, duration_ns
FROM ({files}) ORDER BY capture_id, member, start_ns
"""


class CollectiveKind(NamedTuple):
    name: str | None
    dtype: str | None
    bytes: int | None


class GroupName(NamedTuple):
    process_group: str | None
    group_ranks: str | None
    point_to_point: bool
    """Sends and receives involve two ranks only, so they are kept out of the group's sequence."""


@dataclass(frozen=True)
class GroupMember:
    """The collectives that one GPU of one capture ran in one group, in order of start."""

    capture_id: str
    group: GroupName
    group_size: int | None
    kind: Array
    kinds: Mapping[int, CollectiveKind]
    sequence: bytes
    start: Ints
    duration: Ints


@dataclass(frozen=True)
class ProcessGroup:
    """A process group in one run. Matrices have a row per member and a column per collective."""

    name: GroupName
    members: Sequence[GroupMember]
    hosts: Sequence[str | None]
    size: int | None

    @cached_property
    def mismatch(self) -> str | None:
        """Why its collectives cannot be matched."""
        if self.name.point_to_point:
            return "Sends and receives are not matched across ranks."
        if len({member.sequence for member in self.members}) > 1:
            return "The ranks ran different sequences of communication kernels."
        if self.name.process_group is None and self._apart_on_one_host():
            return (
                "The ranks of one host left their collectives apart, so they are in several groups."
            )
        return None

    @property
    def is_whole(self) -> bool:
        return len(self.members) >= max(self.size or 0, 2)

    @cached_property
    def durations(self) -> Ints:
        return np.stack([member.duration for member in self.members])

    @cached_property
    def starts(self) -> Ints:
        return np.stack([member.start for member in self.members])

    @cached_property
    def waits(self) -> Ints:
        """Ranks leave together, so a wait is the time beyond the shortest. It needs no clock."""
        return self.durations - self.durations.min(axis=0)

    @cached_property
    def clocks_agree(self) -> bool:
        return self._end_together(np.arange(len(self.members)))

    def _end_together(self, rows: Array) -> bool:
        spread = np.ptp(self.starts[rows] + self.durations[rows], axis=0)
        latency = np.median(self.durations[rows].min(axis=0))
        return bool(np.median(spread) <= max(_TOGETHER_NS, latency / 4))

    def _apart_on_one_host(self) -> bool:
        """Ranks with an unknown host count as one host if they ran at the same time."""
        for host in set(self.hosts):
            rows = np.flatnonzero([own == host for own in self.hosts])
            at_once = self.starts[rows, 0].max() < self.starts[rows, -1].min()
            if len(rows) > 2 and at_once and not self._end_together(rows):
                return True
        return False


def read_members(
    catalog: duckdb.DuckDBPyConnection, paths: Sequence[str]
) -> dict[str, list[GroupMember]]:
    """By capture, from some files of `collective_calls`."""
    members: dict[str, list[GroupMember]] = defaultdict(list)
    if not paths:
        return members
    [(root,)] = catalog.execute("SELECT root FROM _lake").fetchall()
    files = select_files(COLLECTIVE_CALLS, root, paths)
    calls = catalog.sql(_CALLS.format(files=files, point_to_point=_POINT_TO_POINT)).to_arrow_table()
    member, kind, step, start, duration = (
        calls[name].to_numpy() for name in ("member", "kind", "step", "start_ns", "duration_ns")
    )
    hashes, examples = np.unique(kind, return_index=True)
    described = calls.select(CollectiveKind._fields).take(examples).to_pylist()
    kinds = {
        key: CollectiveKind(**row) for key, row in zip(hashes.tolist(), described, strict=True)
    }
    firsts = np.flatnonzero(np.r_[True, member[1:] != member[:-1]])
    for first, end, row in zip(
        firsts, [*firsts[1:], len(member)], calls.take(firsts).to_pylist(), strict=True
    ):
        group = GroupName(row["process_group"], row["group_ranks"], row["name"] in _POINT_TO_POINT)
        own = slice(first, end)
        members[row["capture_id"]].append(
            GroupMember(
                row["capture_id"],
                group,
                row["group_size"],
                kind[own],
                kinds,
                step[own].tobytes(),
                start[own],
                duration[own],
            )
        )
    return members


def groups_of(
    ranks: Sequence[CaptureSummary], members: Mapping[str, Sequence[GroupMember]]
) -> list[ProcessGroup]:
    found = defaultdict(list)
    for rank in ranks:
        for member in members.get(rank.capture_id, ()):
            found[member.group].append((member, rank.host))
    # Collectives that name no group are taken to span the job.
    job_size = max(len(ranks), *(rank.world_size or 0 for rank in ranks))
    return [
        ProcessGroup(
            name,
            [member for member, _ in pairs],
            [host for _, host in pairs],
            pairs[0][0].group_size or (None if name.process_group else job_size),
        )
        for name, pairs in found.items()
    ]


def summarize(groups: Sequence[ProcessGroup]) -> Iterator[Row]:
    """Rows of `collective_summary`. A group comes once for each profiled window of the run."""
    windows = defaultdict(list)
    for group in groups:
        for key in factorize(np.concatenate([m.kind for m in group.members]))[1].tolist():
            windows[group.name, key].append(group)
    for (name, key), own in windows.items():
        members = [member for group in own for member in group.members]
        kind = members[0].kinds[key]
        row: Row = {
            **name._asdict(),
            **kind._asdict(),
            "group_size": members[0].group_size,
            "ranks": max(len(group.members) for group in own),
            "calls": sum(int((member.kind == key).sum()) for member in members),
            "total_ns": sum(int(member.duration[member.kind == key].sum()) for member in members),
        }
        matched = [group for group in own if not group.mismatch]
        yield row | (_matched_figures(matched, key, row) if matched else {"note": own[0].mismatch})


def _matched_figures(groups: Sequence[ProcessGroup], key: int, row: Row) -> Row:
    columns = [np.any([m.kind == key for m in group.members], axis=0) for group in groups]
    pairs = list(zip(groups, columns, strict=True))
    shortest = np.concatenate([g.durations[:, own].min(axis=0) for g, own in pairs])
    latency = float(shortest.mean())
    # The lower median, since the first of two calls may be a warm-up.
    figures: Row = {"latency_ns": latency, "median_latency_ns": median_low(shortest.tolist())}
    if not all(group.is_whole for group in groups):
        return figures | {"note": "Ranks are missing, so the latency may include waiting for them."}
    if row["bytes"] is not None and latency:
        figures["algorithm_bytes_per_s"] = rate = row["bytes"] / latency * 1e9
        if factor := bus_factor(row["name"], row["group_size"]):
            figures["bus_bytes_per_s"] = rate * factor
    if not all(group.clocks_agree for group in groups):
        return figures | {"note": "The ranks' clocks disagree, so the start skew is unknown."}
    skews = np.concatenate([np.ptp(group.starts[:, own], axis=0) for group, own in pairs])
    return figures | {"start_skew_ns": float(skews.mean()), "max_start_skew_ns": int(skews.max())}


def bus_factor(name: str | None, ranks: int | None) -> float | None:
    """Bus bandwidth over algorithm bandwidth, as the RCCL tests define it."""
    if not ranks:
        return None
    share = (ranks - 1) / ranks
    factors = {
        "all_reduce": 2 * share,
        **dict.fromkeys(("all_gather", "reduce_scatter", "all_to_all"), share),
        **dict.fromkeys(("broadcast", "reduce"), 1.0),
    }
    return factors.get(name or "")
