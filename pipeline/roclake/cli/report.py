"""Commands that write the dashboard, the report and timelines."""

from dataclasses import asdict
from typing import Annotated

import typer

from roclake.cli.options import (
    CaptureArgument,
    ConfigOption,
    ForceOption,
    JsonOption,
    LakeOption,
    settings_from,
)
from roclake.cli.terminal import explains_errors, print_json, say, stderr
from roclake.support.display import plural, printable, size
from roclake.support.errors import UsageError

app = typer.Typer()
PANEL = "Report"
CAPTURE_PANEL = "Inside one capture"


@app.command(rich_help_panel=PANEL)
@explains_errors
def dashboard(
    out: Annotated[
        str | None,
        typer.Option("--out", metavar="DIR", help="By default, `dashboard` in the lake."),
    ] = None,
    force: ForceOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the fleet dashboard, a static site that works offline, and print its entry page.

    Only what changed since the last time is rewritten, and other files in the folder are left
    alone. The Prometheus metrics file is refreshed too.
    """
    from roclake.api.report import write_dashboard

    print(write_dashboard(settings_from(lake, config), out, force=force))


@app.command(rich_help_panel=PANEL)
@explains_errors
def report(
    since: Annotated[
        str,
        typer.Option("--since", metavar="DATE", help="Start of the period: `2026-03-01` or `7d`."),
    ],
    by: Annotated[
        str | None,
        typer.Option("--by", metavar="LABEL", help="A section for each value, as in `owner`."),
    ] = None,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Print Markdown on each workload's change, and the regressions opened, fixed and open."""
    from roclake.api.report import summary
    from roclake.support.dates import parse_instant

    try:
        start = parse_instant(since)
    except ValueError as error:
        raise UsageError("--since", str(error), "Give a date, or a length such as 7d") from None
    print(summary(settings_from(lake, config), start, by), end="")


@app.command(rich_help_panel=CAPTURE_PANEL)
@explains_errors
def timeline(
    capture: CaptureArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="The HTML file to write.")],
    window: Annotated[
        str,
        typer.Option(
            "--range",
            metavar="LO:HI",
            show_default="all",
            help="As the axis reads, such as 1.5ms:2ms or 40ms: . @N is a start_ns from SQL.",
        ),
    ] = ":",
    pages: Annotated[int, typer.Option(help="Cut the range into this many equal parts.")] = 1,
    lanes: Annotated[int, typer.Option(help="Lanes on each page.", show_default="12")] = 0,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            metavar="KIND",
            help="Draw only these: dispatch, copy, memset, marker, operator, call or residency.",
        ),
    ] = None,
    matches: Annotated[
        list[str] | None,
        typer.Option("--match", metavar="TEXT", help="Draw only lanes with this in their name."),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Draw a capture's queues, copies, calls and markers, or a thread trace's waves, as HTML."""
    from roclake.api.timeline import TimelineOptions, write_timeline

    start, colon, end = window.partition(":")
    if not colon:
        raise UsageError("--range", f"{window} is not LO:HI", "Write one such as 1.5ms:2ms")
    options = TimelineOptions(start or None, end or None, pages, lanes, kinds or (), matches or ())
    drawn = write_timeline(settings_from(lake, config), capture, out, options, force=force)
    if as_json:
        return print_json(asdict(drawn))
    contents = f"{plural(drawn.records, 'record')} on {plural(drawn.pages, 'page')}"
    say(f"Wrote {out}: {contents}, {size(drawn.bytes)}.")
    for note in drawn.notes:
        stderr().print(printable(note), style="dim")
    return None
