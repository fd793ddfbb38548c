"""Rows of `runs` and `stragglers`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import duckdb
import numpy as np

from pipeline.analysis.fleet.history import Capture, Run
from pipeline.analysis.groups import Ints
from pipeline.model.display import plural
from pipeline.model.settings.analysis import AnalysisSettings

Row = dict[str, Any]

_MOST_RANKS = 1 << 20
"""A larger world size is a mistaken label, and its missing ranks are not listed."""


class Collectives(NamedTuple):
    sequence: str
    durations_ns: Ints


def read_collectives(
    catalog: duckdb.DuckDBPyConnection, workloads: Sequence[str]
) -> dict[str, Collectives]:
    rows = catalog.sql(
        "SELECT capture_id, sequence, durations_ns FROM collectives SEMI JOIN "
        "(FROM captures WHERE workload IN (SELECT unnest(?))) USING (capture_id)",
        params=[workloads],
    ).to_arrow_table()
    ids, sequences, durations = rows.columns
    return {
        capture_id: Collectives(sequence, blocks.values.to_numpy())
        for capture_id, sequence, blocks in zip(
            ids.to_pylist(), sequences.to_pylist(), durations, strict=True
        )
    }


def describe_run(run: Run, refused: int) -> Row:
    captures = run.captures
    size = max(capture.world_size or 0 for capture in captures) or None
    ranks = {capture.rank for capture in captures} - {None}
    missing = None
    if size and ranks and size <= _MOST_RANKS:
        missing = [rank for rank in range(size) if rank not in ranks]
    absent = len(missing) if missing is not None else max(0, (size or 0) - len(captures))
    notes = []
    if refused:
        notes.append(f"{plural(refused, 'source')} refused; see the quarantine.")
    if absent:
        notes.append(f"No capture of {absent:,} of {size:,} ranks.")
    if absent > refused:
        notes.append("If the ranks share one output name, put %pid% in it.")
    verdicts = {capture.verdict for capture in captures}
    times = [capture.total_ns for capture in captures if capture.total_ns is not None]
    return {
        "workload": captures[0].workload,
        "run": run.name,
        "synthetic": any(capture.synthetic for capture in captures),
        "captured_at": run.captured_us,
        "capture_ids": [capture.capture_id for capture in captures],
        "hosts": run.hosts,
        "gpu_models": sorted({capture.gpu_model for capture in captures if capture.gpu_model}),
        "world_size": size,
        "missing_ranks": missing,
        "refused": refused,
        "complete": not absent and not refused,
        "coverage": next(v for v in ("gap", "unproven", "consistent") if v in verdicts),
        "gpu_time_ns": median(times) if times else None,
        "note": " ".join(notes) or None,
    }


def compare_ranks(
    run: Run, complete: bool, collectives: Mapping[str, Collectives], settings: AnalysisSettings
) -> list[Row]:
    ranks = list(_ranks(run))
    if len(ranks) < 2:
        return []
    matched = [collectives[rank.capture_id] for rank in ranks if rank.capture_id in collectives]
    whole = complete and not any(rank.partial for rank in ranks)
    typical_ns = median(rank.compute_ns or 0 for rank in ranks) if whole else None
    note = _why_unmatched(complete, ranks, matched)
    rows: list[Row] = [
        {
            "workload": rank.workload,
            "run": run.name,
            "capture_id": rank.capture_id,
            "rank": rank.rank,
            "host": rank.host,
            "compute_ns": rank.compute_ns,
            "compute_ratio": (rank.compute_ns or 0) / typical_ns if typical_ns else None,
            "communication_ns": rank.communication_ns,
            "note": note,
        }
        for rank in ranks
    ]
    if note is None:
        least_wait_ns = (
            median(r.union_ns or 0 for r in ranks) * settings.straggler_wait_percent / 100
        )
        for row, waiting in zip(rows, _waits(matched, least_wait_ns), strict=True):
            row |= waiting
    return rows


def _ranks(run: Run) -> Iterator[Capture]:
    """Helper processes inherit their rank's number, so its busiest capture stands for it."""
    timed = (c for c in run.captures if c.total_ns and c.mode != "counters")
    for rank, group in itertools.groupby(timed, lambda capture: capture.rank):
        captures = list(group)
        yield from captures if rank is None else [max(captures, key=lambda c: c.total_ns or 0)]


def _why_unmatched(
    complete: bool, ranks: Sequence[Capture], matched: Sequence[Collectives]
) -> str | None:
    if not complete or len(ranks) < (ranks[0].world_size or 0):
        return "The run is incomplete, and a missing rank may be the straggler."
    if not matched:
        return "No rank ran a communication kernel."
    if len(matched) < len(ranks) or len({rank.sequence for rank in matched}) > 1:
        return "The ranks ran different sequences of communication kernels."
    return None


def _waits(matched: Sequence[Collectives], least_wait_ns: float) -> Iterator[Row]:
    """Hosts share no clock, so a rank's wait is its time in a collective beyond the shortest."""
    durations = np.stack([rank.durations_ns for rank in matched])
    waits = durations - durations.min(axis=0)
    last = waits == 0
    last_share = (last / last.sum(axis=0)).mean(axis=1)
    total = waits.sum(axis=1)
    # Ranks that take turns at being last all wait alike. Those of one slow host all wait little.
    usual = np.median(np.delete(total, total.argmin()))
    if usual - total.min() < least_wait_ns:
        usual = np.quantile(total, 0.75, method="higher")
    straggles = (usual - total >= least_wait_ns) & (total < usual / 3)
    for wait_ns, share, straggler in zip(total, last_share, straggles, strict=True):
        yield {"wait_ns": int(wait_ns), "last_share": float(share), "straggler": bool(straggler)}
