"""The options by which archive and upkeep commands choose captures."""

from typing import TYPE_CHECKING, Annotated

import typer

from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.archive.selection import Selection

_PANEL = "Choosing captures"

Captures = Annotated[
    list[str] | None, typer.Argument(metavar="CAPTURE", help="Ids, or unique starts of them.")
]
Workloads = Annotated[
    list[str] | None,
    typer.Option("--workload", metavar="NAME", help="Of this workload.", rich_help_panel=_PANEL),
]
Runs = Annotated[
    list[str] | None,
    typer.Option("--run", metavar="NAME", help="Of this run.", rich_help_panel=_PANEL),
]
Since = Annotated[
    str | None,
    typer.Option(
        "--since", metavar="DATE", help="Captured then or later; or 7d.", rich_help_panel=_PANEL
    ),
]
Before = Annotated[
    str | None,
    typer.Option("--before", metavar="DATE", help="Captured before then.", rich_help_panel=_PANEL),
]
Where = Annotated[
    str | None,
    typer.Option(
        "--where", metavar="SQL", help="A condition on the captures view.", rich_help_panel=_PANEL
    ),
]


def selection_of(
    captures: Captures, workloads: Workloads, runs: Runs, since: Since, before: Before, where: Where
) -> "Selection":
    from roclake.archive.selection import Selection

    return Selection(captures or (), workloads or (), runs or (), since, before, where)


def require_a_choice(selection: "Selection") -> None:
    """For a command that must not take a missing argument to mean every capture."""
    if selection.is_everything:
        raise UsageError("CAPTURE", "none was chosen", "Give ids, --workload, --run or --where")
