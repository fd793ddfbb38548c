"""Rows of `runs`."""

from collections import defaultdict
from statistics import median
from typing import Any

from roclake.analysis.fleet.history import Run
from roclake.support.display import plural

Row = dict[str, Any]

_MAX_RANKS = 1 << 20
"""A larger world size is a mistaken label, and its missing ranks are not listed."""


def describe_run(run: Run, refused: int, name_note: str | None = None) -> Row:
    captures = run.captures
    size = max(capture.world_size or 0 for capture in captures) or None
    ranks = {capture.rank for capture in captures} - {None}
    missing = None
    if size and ranks and size <= _MAX_RANKS:
        missing = [rank for rank in range(size) if rank not in ranks]
    absent = len(missing) if missing is not None else max(0, (size or 0) - len(captures))
    notes = [name_note] if name_note else []
    if undated := sum(not capture.captured_us for capture in captures):
        notes.append(f"{plural(undated, 'capture')} with an implausible date; see the warnings.")
    if refused:
        notes.append(f"{plural(refused, 'source')} refused; see the quarantine.")
    if absent:
        notes.append(f"No capture of {absent:,} of {size:,} ranks.")
    if absent > refused:
        notes.append("If the ranks share one output name, put %pid% in it.")
    verdicts = {capture.verdict for capture in captures}
    times_by_stage: dict[str | None, list[float]] = defaultdict(list)
    for capture in captures:
        if capture.total_ns is not None:
            times_by_stage[capture.stage].append(capture.total_ns)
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
        "gpu_time_ns": sum(map(median, times_by_stage.values())) if times_by_stage else None,
        "note": " ".join(notes) or None,
    }
