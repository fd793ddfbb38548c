"""Commands for thread traces."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from roclake.cli.options import ConfigOption, ForceOption, JsonOption, LakeOption, settings_from
from roclake.cli.terminal import explains_errors, print_json, print_table, say, stderr, stdout
from roclake.support.display import plural, printable

if TYPE_CHECKING:
    from roclake.api.traces import Hotspots, TraceComparison

app = typer.Typer()

PANEL = "Thread traces"
_MAX_NAME_LENGTH = 160

TraceArgument = Annotated[
    str, typer.Argument(metavar="CAPTURE", help="A capture id from `traces`, or its prefix.")
]
Row = Mapping[str, Any]
Columns = Mapping[str, tuple[str, Callable[[Any], str]]]
"""By header: the key in a row, and how its value is shown."""


class Measure(StrEnum):
    cycles = "cycles"
    stall = "stall"
    exposed = "exposed"


@app.command(rich_help_panel=PANEL)
@explains_errors
def hotspots(
    capture: TraceArgument,
    against: Annotated[
        str | None,
        typer.Option(metavar="OTHER", help="Show what changed per wave since this other trace."),
    ] = None,
    by: Annotated[
        Measure,
        typer.Option(help="cycles is latency plus idle; exposed leaves out the hidden ones."),
    ] = Measure.cycles,
    top: Annotated[int, typer.Option(min=1, help="Rows in each table.")] = 15,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Show a thread trace's costliest instructions and source lines."""
    from roclake.api import traces

    settings = settings_from(lake, config)
    if against is None:
        found = traces.trace_hotspots(settings, capture, top=top, by=by.value)
        return print_json(asdict(found)) if as_json else _show_hotspots(found, by)
    compared = traces.compare_traces(settings, capture, against, top=top, by=by.value)
    return print_json(asdict(compared)) if as_json else _show_comparison(compared, by)


@app.command(rich_help_panel=PANEL)
@explains_errors
def att_manifest(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Holds the raw .att files.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The .rocprof-att file to write.")],
    dispatch: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Which of several: 7, or PREFIX_AGENT_7."),
    ] = None,
    force: ForceOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Write an ATT manifest for one dispatch's raw traces and code objects."""
    from roclake.api.traces import write_manifest

    written = write_manifest(settings_from(lake, config), folder, out, dispatch, force=force)
    contents = f"{plural(written.traces, 'trace')}, {plural(written.code_objects, 'code object')}"
    say(f"Wrote {written.path}: {contents}.")
    if written.leaves_its_folder:
        stderr().print("Its files lie outside its folder: ingest a folder that holds them all.")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.1f}"


def _change(value: float) -> str:
    return f"{'+' if value > 0 else ''}{_number(value)}"


def short_source(source: str) -> str:
    return " -> ".join(posixpath.basename(frame) for frame in source.split(" -> "))


_SHARE: Columns = {"share": ("share", "{:.1%}".format)}
_COSTS: Columns = {
    **_SHARE,
    "cycles": ("cycles_per_wave", _number),
    "stall": ("stall_cycles_per_wave", _number),
    "idle": ("idle_cycles_per_wave", _number),
    "exposed": ("exposed_cycles_per_wave", _number),
    "hits": ("hits_per_wave", _number),
}
_SAMPLES: Columns = {
    **_SHARE,
    "samples": ("samples", _number),
    "stalled": ("samples_stalled", _number),
}
_CHANGES: Columns = {
    "change": ("change_per_wave", _change),
    "cycles": ("cycles_per_wave", _number),
    "other": ("other_cycles_per_wave", _number),
    "hits": ("hits_per_wave", _number),
    "other hits": ("other_hits_per_wave", _number),
}
_INSTRUCTION: Columns = {
    "reason": ("stall_reason", str),
    "address": ("address", hex),
    "other address": ("other_address", hex),
    "instruction": ("instruction", str),
    "source": ("source", short_source),
}
_LINE: Columns = {"source": ("source", short_source), "text": ("text", str)}


def _show_hotspots(found: "Hotspots", by: Measure) -> None:
    _show_trace(found.trace)
    figures, unit = (_COSTS, f"by {by}, per traced wave")
    if found.is_pc_sampling:
        figures, unit = _SAMPLES, "by PC samples"
    _show_rows(f"Instructions {unit}", found.instructions, figures, _INSTRUCTION)
    _show_rows(f"Source lines {unit}", found.source_lines, figures, _LINE)
    show_notes([*found.notes, *found.trace["warnings"]])


def _show_comparison(found: "TraceComparison", by: Measure) -> None:
    unit = "cycles per wave" if by is Measure.cycles else f"{by} cycles per wave"
    for label, trace in (("", found.trace), ("against ", found.other)):
        _show_trace(trace, label)
        cost, length = _number(trace["cycles_per_wave"]), _number(trace["instructions_per_wave"])
        stdout().print(f"{cost} {unit}, over {length} instructions.")
    _show_rows(f"Instructions by change in {unit}", found.instructions, _CHANGES, _INSTRUCTION)
    _show_rows(f"Source lines by change in {unit}", found.source_lines, _CHANGES, _LINE)
    warnings = [
        f"{t['capture_id']}: {w}" for t in (found.trace, found.other) for w in t["warnings"]
    ]
    show_notes([*found.notes, *warnings])


def _show_trace(trace: Row, label: str = "") -> None:
    kernel = trace["kernel_name"] or "unnamed kernel"
    kernel = kernel if len(kernel) <= _MAX_NAME_LENGTH else kernel[: _MAX_NAME_LENGTH - 1] + "…"
    synthetic = " (synthetic)" if trace["synthetic"] else ""
    stdout().print(Text(printable(f"{label}{trace['capture_id']}{synthetic}  {kernel}"), "bold"))
    if trace["waves_traced"]:
        seen = f" of {trace['waves_seen']:,} seen" if trace["waves_seen"] else ""
        clock = f", at {trace['clock_hz'] / 1e9:.2f} GHz" if trace["clock_hz"] else ""
        stdout().print(
            f"{plural(trace['waves_traced'], 'wave')} traced{seen}, "
            f"on {plural(trace['cus_traced'], 'compute unit')}{clock}."
        )


def _show_rows(title: str, rows: Sequence[Row], figures: Columns, names: Columns) -> None:
    """Empty columns are left out."""
    columns = {
        header: (key, show)
        for header, (key, show) in {**figures, **names}.items()
        if any(row.get(key) is not None for row in rows)
    }
    if rows:
        stdout().print()
        cells = [
            ["–" if r[k] is None else show(r[k]) for k, show in columns.values()] for r in rows
        ]
        print_table(list(columns), cells, numeric=figures, title=title)


def show_notes(notes: Sequence[str]) -> None:
    stdout().print()
    for note in notes:
        stdout().print(Text(printable(note), "dim"))
