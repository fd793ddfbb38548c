"""Prints opportunities."""

import itertools
from collections.abc import Sequence
from typing import Any

from roclake.cli.terminal import Printer
from roclake.support.display import duration
from roclake.support.kernel_display import short_names
from roclake.support.operator_display import share

Row = dict[str, Any]

HEADINGS = {
    "gpu": "Best gains on the GPU, as upper bounds",
    "host": "Gains on the host, which include the profiler's own overhead",
}
_NONE = (
    "No opportunities found. Counter passes are left out, and most kinds need a PyTorch trace with "
    "shapes: `roclake explain` says what a run lacks."
)
_SUBJECT_WIDTH = 52


def show_opportunities(rows: Sequence[Row], top: int, printer: Printer) -> None:
    if not rows:
        printer.lines([_NONE])
    lists = itertools.groupby(rows, lambda row: (row["synthetic"], row["side"]))
    for number, ((synthetic, side), group) in enumerate(lists):
        own = list(group)
        if number:
            printer.gap()
        printer.heading(f"{HEADINGS[side]}{' (synthetic)' * synthetic}")
        for row, title in zip(own, titles(own[:top]), strict=False):
            hours = "" if row["gpu_hours"] is None else f", {_hours(row['score'])} GPU-hours"
            where = f"{row['rank']}. {row['workload']}{hours}"
            printer.item(f"{where}: {title}", [row["evidence"], row["advice"]])
        if len(own) > top:
            printer.lines([f"And {len(own) - top:,} more; see --top."])


def titles(rows: Sequence[Row]) -> list[str]:
    """Such as `11% (3.22 ms) roofline: aten::mm`. A chain's subject is a list, and stays whole."""
    names = short_names((r["subject"] for r in rows if r["kind"] != "fusion"), _SUBJECT_WIDTH)
    return [
        f"{share(row['gain_share'])} ({duration(row['gain_ns'])}) {row['kind']}: "
        f"{names.get(row['subject'], row['subject'])}"
        for row in rows
    ]


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
