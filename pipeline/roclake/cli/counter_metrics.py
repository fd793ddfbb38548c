"""Prints each kernel's built-in counter metrics."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from roclake.cli.terminal import print_table, say
from roclake.support.display import plural, size

Row = dict[str, Any]

_HEADERS = ("Metric", "Value", "Of peak", "Peak", "Of achievable", "Achievable", "Note")
_UNITS = {"bytes": "B", "flops": "FLOP", "ops": "OP", "cycles": "cycles"}
_PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))


def print_metrics(rows: Sequence[Row]) -> None:
    """`rows` are from `kernel_metrics`, in order of GPU model and kernel."""
    from roclake.support.kernel_display import short_names

    names = short_names(list({row["kernel_name"] or "" for row in rows}))
    notes = list(dict.fromkeys(row["note"] for row in rows if row["note"]))
    for (model, kernel), group in groupby(rows, lambda r: (r["gpu_model"], r["kernel_name"])):
        metrics = list(group)
        launches = plural(max(row["dispatches"] for row in metrics), "call")
        bound = f"{metrics[0]['bound']}-bound" if metrics[0]["bound"] else "bound unknown"
        say("")
        say(f"{names[kernel or '']}, {launches} on {model or 'an unknown GPU'}")
        say(f"{bound.capitalize()}: {metrics[0]['bound_reason']}")
        # One line says that a type is unused; its rate would only repeat that.
        unused = [m["metric"] for m in metrics if m["value"] == 0 and m["metric"].endswith("ops")]
        shown = [m for m in metrics if m["metric"].removesuffix("_per_s") not in unused]
        print_table(
            _HEADERS,
            [_cells(row, notes) for row in shown],
            numeric=("Value", "Of peak", "Of achievable"),
        )
        if unused:
            say(f"Zero: {', '.join(unused)}")
    for number, note in enumerate(notes, 1):
        say(f"[{number}] {note}")


def _cells(row: Row, notes: Sequence[str]) -> list[str]:
    metric = row["metric"]
    cells = [metric, _quantity(metric, row["value"])]
    for kind in ("peak", "achievable"):
        if row[kind] is None or _unit(metric) is None:
            cells += ["", ""]
        else:
            source = f"{_quantity(metric, row[kind])}, {row[f'{kind}_source']}"
            cells += [_percent(row[f"{kind}_share"]), source]
    return [*cells, f"[{notes.index(row['note']) + 1}]" if row["note"] else ""]


def _unit(metric: str) -> str | None:
    """None for a fraction."""
    return _UNITS.get(metric.removesuffix("_per_s").rpartition("_")[2])


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _quantity(metric: str, value: float | None) -> str:
    if value is None or (unit := _unit(metric)) is None:
        return _percent(value)
    if metric.endswith("_bytes"):
        return size(value)
    prefix, scale = next(((p, s) for p, s in _PREFIXES if abs(value) >= s), ("", 1))
    return f"{value / scale:.4g} {prefix}{unit}{'/s' if metric.endswith('_per_s') else ''}"
