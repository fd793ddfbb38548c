"""The options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.archive.selection import Selection
    from roclake.settings import Settings

LakeOption = Annotated[
    str | None,
    typer.Option("--lake", metavar="PATH_OR_URL", help="The lake; or ROCLAKE_LAKE, else ./lake."),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings, as TOML.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace files that would otherwise be refused.")
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", min=0, help="Local Dask workers; 0 works in process.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDR", help="Use this Dask scheduler, or `slurm`."),
]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", metavar="K=V", help="Label the new captures.")
]
CaptureArgument = Annotated[
    str, typer.Argument(metavar="CAPTURE", help="A capture id, or a unique start of one.")
]
OptionalSources = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help="By default, the sources in the settings."),
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="RECORDED=LOCAL", help="Read a recorded source file or folder from here."
    ),
]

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


def settings_from(lake: str | None, config: Path | None, **flags: Any) -> "Settings":
    from roclake.settings.load import load_settings

    return load_settings(config, lake=lake, **flags)


def parse_mappings(flags: Sequence[str] | None) -> dict[str, Any]:
    """The `[source_code]` settings that `--map` gives."""
    pairs = [flag.partition("=") for flag in flags or ()]
    for recorded, _, local in pairs:
        if not recorded or not local:
            raise UsageError("--map", "it needs two paths", "Write --map /build/src=./src")
    return {"map": {recorded: local for recorded, _, local in pairs}} if pairs else {}


def selection_of(
    captures: Captures, workloads: Workloads, runs: Runs, since: Since, before: Before, where: Where
) -> "Selection":
    from roclake.archive.selection import Selection

    return Selection(captures or (), workloads or (), runs or (), since, before, where)


def require_a_choice(selection: "Selection") -> None:
    """For a command that must not take a missing argument to mean every capture."""
    if selection.is_everything:
        raise UsageError("CAPTURE", "none was chosen", "Give ids, --workload, --run or --where")
