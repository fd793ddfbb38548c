"""Commands that find and triage regressions."""

from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LabelOption,
    LakeOption,
    WorkersOption,
    settings_from,
)
from roclake.cli.terminal import NEEDS_ATTENTION, Printer, explains_errors, print_json
from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.api.regressions import Action

app = typer.Typer()

PANEL = "Analyze"
MarkdownOption = Annotated[bool, typer.Option("--markdown", help="Print the result as Markdown.")]
_SIDE_HELP = "A capture id or its prefix, a run, workload/run, or an ingested source."


class Verb(StrEnum):
    accept = "accept"
    mute = "mute"
    false_alarm = "false-alarm"
    reopen = "reopen"


class Grouping(StrEnum):
    operator = "operator"
    category = "category"
    phase = "phase"
    collective = "collective"


_ACTIONS: "dict[Verb, Action]" = {
    Verb.accept: "accepted",
    Verb.mute: "muted",
    Verb.false_alarm: "false_alarm",
    Verb.reopen: "reopened",
}


@app.command(rich_help_panel=PANEL)
@explains_errors
def regressions(
    workloads: Annotated[
        list[str] | None, typer.Option("--workload", metavar="NAME", help="Only this workload.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list what improved, recovered or was triaged.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every row of the view, open or not, as JSON.")
    ] = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """List what got slower, by GPU time lost.

    Exits with 3 if a confirmed regression is open.
    """
    from roclake.api import regressions as api
    from roclake.cli.regression_output import show_regressions

    settings = settings_from(lake, config)
    rows = api.regressions(settings, workloads or ())
    if as_json:
        print_json(rows)
    else:
        show_regressions(rows, api.baselines(settings, workloads or ()), everything)
    if any(row["open"] and row["state"] == "confirmed" for row in rows):
        raise typer.Exit(NEEDS_ATTENTION)


@app.command(rich_help_panel=PANEL)
@explains_errors
def check(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE", help="The new captures.")],
    workload: Annotated[
        str, typer.Option("--workload", help="Whose recent runs are the baseline.")
    ],
    max_slowdown: Annotated[
        float | None,
        typer.Option(
            "--max-slowdown", metavar="PCT", min=0, help="Allow this much; 5 unless configured."
        ),
    ] = None,
    label: LabelOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    markdown: MarkdownOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare new captures with recent runs and their noise. Writes nothing.

    Exits with 3 if they are slower, and with 1 if there is no baseline or no evidence.
    """
    from roclake.api import regressions as api
    from roclake.cli.regression_output import show_check

    printer = printer_for(as_json, markdown)
    settings = settings_from(lake, config, label, workers=workers)
    result = api.check(settings, sources, workload, max_slowdown)
    if as_json:
        print_json(asdict(result))
    else:
        show_check(result, printer)
    if result.verdict == "slower":
        raise typer.Exit(NEEDS_ATTENTION)


@app.command(rich_help_panel=PANEL)
@explains_errors
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=f"The old one. {_SIDE_HELP}")],
    b: Annotated[str, typer.Argument(metavar="B", help="The new one, in the same forms.")],
    by: Annotated[
        Grouping | None,
        typer.Option("--by", case_sensitive=False, help="List these instead of kernels."),
    ] = None,
    as_json: JsonOption = False,
    markdown: MarkdownOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Compare two captures or runs, splitting each kernel's change into call count and speed."""
    from roclake.api import regressions as api
    from roclake.cli.regression_output import show_comparison

    printer = printer_for(as_json, markdown)
    comparison = api.compare(settings_from(lake, config), a, b, by.value if by else None)
    if as_json:
        print_json(comparison.to_json())
    else:
        show_comparison(comparison, printer)


@app.command(rich_help_panel=PANEL)
@explains_errors
def triage(
    id: Annotated[str, typer.Argument(metavar="ID", help="A regression or a group, or a prefix.")],
    action: Annotated[
        Verb,
        typer.Argument(
            metavar="ACTION",
            case_sensitive=False,
            help="accept the new level; mute this and the kernel's later changes in the workload; "
            "call it a false-alarm; or reopen it.",
        ),
    ],
    note: Annotated[str | None, typer.Option("--note", help="Why, for the next reader.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print its updated rows of the view as JSON.")
    ] = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Close a regression, or reopen it. Decisions survive `publish --rebuild` and `relabel`."""
    from roclake.api import regressions as api

    decided = _ACTIONS[action]
    rows = api.triage(settings_from(lake, config), id, decided, note)
    if as_json:
        print_json(rows)
        return
    Printer(markdown=False).lines(
        f"{_lead(row['triage'], decided)}: {row['regression_id']}  {row['summary']}" for row in rows
    )


def _lead(standing: str | None, decided: str) -> str:
    lead = decided if standing in (None, decided) else f"keeps its own decision ({standing})"
    return lead.replace("_", " ").capitalize()


def printer_for(as_json: bool, markdown: bool) -> Printer:
    if as_json and markdown:
        raise UsageError("--json", "it cannot go with --markdown", "Choose one")
    return Printer(markdown)
