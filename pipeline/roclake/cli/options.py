"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.api.archive import Selection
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
    str, typer.Argument(metavar="CAPTURE", help="A capture id, or a unique prefix of one.")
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

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only count the captures.")]


def settings_from(
    lake: str | None, config: Path | None, label: Sequence[str] | None = None, **flags: Any
) -> "Settings":
    from roclake.schema.labels import parse_label_flags
    from roclake.settings.load import load_settings

    if label:
        flags["labels"] = parse_label_flags("--label", label)
    return load_settings(config, lake=lake, **flags)


def parse_mappings(flags: Sequence[str] | None) -> dict[str, Any]:
    """The `[source_code]` settings that `--map` gives."""
    pairs = [flag.partition("=") for flag in flags or ()]
    for recorded, _, local in pairs:
        if not recorded or not local:
            raise UsageError("--map", "it needs two paths", "Write --map /build/src=./src")
    return {"map": {recorded: local for recorded, _, local in pairs}} if pairs else {}


def _filter(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Choosing captures")


def _selection_of(
    captures: Annotated[
        list[str] | None, typer.Argument(metavar="CAPTURE", help="Ids, or unique prefixes of them.")
    ] = None,
    workload: Annotated[
        list[str] | None, _filter("--workload", "NAME", "Of this workload.")
    ] = None,
    run: Annotated[list[str] | None, _filter("--run", "NAME", "Of this run.")] = None,
    since: Annotated[
        str | None, _filter("--since", "DATE", "Captured then or later; or 7d.")
    ] = None,
    before: Annotated[str | None, _filter("--before", "DATE", "Captured before then.")] = None,
    where: Annotated[
        str | None, _filter("--where", "SQL", "A condition on the captures view.")
    ] = None,
) -> "Selection":
    from roclake.api.archive import Selection

    return Selection(captures or (), workload or (), run or (), since, before, where)


def selects_captures(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `selection` parameter by the options of `_selection_of`.

    Typer has no option groups, and reads a command's options from its signature.
    """
    shared = inspect.signature(_selection_of).parameters
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        parameters += shared.values() if name == "selection" else [parameter]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        selection = _selection_of(**{name: given.pop(name) for name in shared})
        command(selection=selection, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def require_a_choice(selection: "Selection") -> None:
    """For commands where an empty selection must not mean all captures."""
    if selection.is_everything:
        raise UsageError("CAPTURE", "none was chosen", "Give ids, --workload, --run or --where")
