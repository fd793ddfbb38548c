"""Commands that page through a thread trace and its source code."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roclake.cli.options import (
    CaptureArgument,
    ConfigOption,
    JsonOption,
    LakeOption,
    MapOption,
    parse_mappings,
    settings_from,
)
from roclake.cli.terminal import explains_errors, print_json, print_table, stderr, warn
from roclake.cli.traces import PANEL, TraceArgument, short_source, show_notes
from roclake.support.display import printable
from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.api.session import Page

app = typer.Typer()


class WaveSubject(StrEnum):
    waves = "waves"
    instructions = "instructions"
    stats = "stats"


@app.command(rich_help_panel=PANEL)
@explains_errors
def waves(
    capture: TraceArgument,
    show: Annotated[
        WaveSubject,
        typer.Option(help="The waves, each instruction that they issued, or sums per instruction."),
    ] = WaveSubject.waves,
    cycles: Annotated[
        str,
        typer.Option(
            "--range", metavar="LO:HI", show_default="all", help="In cycles; either may be empty."
        ),
    ] = ":",
    wave: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="Only this wave; repeat for more.")
    ] = None,
    shader_engine: Annotated[int | None, typer.Option(help="Only this shader engine.")] = None,
    cu: Annotated[int | None, typer.Option(help="Only this compute unit.")] = None,
    simd: Annotated[int | None, typer.Option(help="Only this SIMD.")] = None,
    query: Annotated[
        str, typer.Option(metavar="TEXT", help="Only rows whose JSON holds this, in any case.")
    ] = "",
    offset: Annotated[int, typer.Option(min=0, help="Rows to skip.")] = 0,
    limit: Annotated[int, typer.Option(min=0, help="Rows to show; 0 only counts them.")] = 100,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Page through the waves in a window of a thread trace, or through their instructions."""
    from roclake.api.session import PageRequest, Window, open_session

    settings = settings_from(lake, config)
    window = Window(*_parse_range(cycles), wave or (), shader_engine, cu, simd)
    with open_session(settings) as session:
        page = session.waves(capture, show.value, window, PageRequest(offset, limit, query))
        [context] = session.context()
    if as_json:
        return print_json(page.to_json() | {"captures": [context]})
    _show_rows(page.rows)
    synthetic = ["This capture is synthetic."] if context["synthetic"] else []
    return show_notes(
        [_position(page), *synthetic, context["coverage"]["reason"], *context["warnings"]]
    )


@app.command(rich_help_panel=PANEL)
@explains_errors
def source(
    capture: CaptureArgument,
    path: Annotated[
        str | None,
        typer.Argument(
            metavar="PATH", help="A recorded path or its suffix. Without it, all are listed."
        ),
    ] = None,
    start_line: Annotated[int, typer.Option(help="First line, counted from 1.")] = 1,
    lines: Annotated[int | None, typer.Option(help="How many; 200 unless configured.")] = None,
    mappings: MapOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Show a page of a source file that a capture names, from its snapshot or from your copy."""
    from roclake.api import source_code
    from roclake.api.session import open_session

    settings = settings_from(lake, config, source_code=parse_mappings(mappings))
    with open_session(settings) as session:
        if path is None:
            files = source_code.source_files(session, capture)
            if not files:
                stderr().print("It names no source file. Compile the kernel with -g to get some.")
            return print_json(files) if as_json else _show_rows(files)
        page = source_code.source_page(session, capture, path, start_line, lines)
    if as_json:
        return print_json(page)
    for number, line in enumerate(page["lines"], start_line):
        print(f"{number:{len(str(page['totalLines']))}}  {printable(line)}")
    origin = page["mapped_to"] and f"{page['mapped_to']}, which may differ from what was compiled"
    summary = f"{page['totalLines']:,} lines in {origin or 'the snapshot of ' + page['path']}."
    return warn(summary)


def _parse_range(text: str) -> tuple[int | None, int | None]:
    try:
        start, end = (int(side.replace(",", "")) if side else None for side in text.split(":"))
    except ValueError:
        raise UsageError("--range", f"{text} is not LO:HI", "Write one such as 5000:6000") from None
    return start, end


def _position(page: "Page") -> str:
    if not page.rows:
        return f"{page.total:,} rows match."
    more = "" if page.next_offset is None else f" For more, add --offset {page.next_offset}."
    return f"Rows {page.offset + 1:,} to {page.offset + len(page.rows):,} of {page.total:,}.{more}"


def _show_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        numeric = {name for row in rows for name, value in row.items() if type(value) is int}
        cells = ([_cell(name, value) for name, value in row.items()] for row in rows)
        print_table(list(rows[0]), cells, numeric=numeric)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name == "address":
        return hex(value)
    return short_source(value) if name == "source" else str(value)
