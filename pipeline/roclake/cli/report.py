"""Commands that write pages and reports."""

from typing import Annotated

import typer

from roclake.cli.common import ConfigOption, ForceOption, LakeOption, explains_errors, settings_from
from roclake.support.errors import UsageError

app = typer.Typer()
PANEL = "Report"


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
