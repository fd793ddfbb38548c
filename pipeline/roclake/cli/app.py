"""The commands that need no Prefect. `roclake.cli.nightly` adds the rest and is the entry point."""

from typing import Annotated

import typer

from roclake.cli import (
    archive,
    counters,
    ingest,
    mcp,
    query,
    regressions,
    report,
    timeline,
    traces,
    upkeep,
    waves,
)
from roclake.cli import relabel as revising
from roclake.cli.repeats import RefusingRepeats

app = typer.Typer(
    name="roclake",
    cls=RefusingRepeats,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for module in (
    ingest,
    query,
    mcp,
    regressions,
    report,
    timeline,
    counters,
    traces,
    waves,
    archive,
    upkeep,
    revising,
):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"roclake {version('roclake')}")
        raise typer.Exit


@app.callback()
def roclake(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn ROCm profiler captures into one Parquet lake, and find what got slower.

    Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but something needs attention.
    """
