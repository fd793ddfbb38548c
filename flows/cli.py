"""The `roclake` entry point: the library's commands, and those that run a flow."""

from typing import Annotated

import typer

from flows import archive_command, demo, runtime
from pipeline.cli.app import app
from pipeline.cli.common import (
    NEEDS_ATTENTION,
    ConfigOption,
    JsonOption,
    LabelOption,
    LakeOption,
    SchedulerOption,
    WorkersOption,
    explains_errors,
    settings_from,
    stderr,
)
from pipeline.cli.ingest import PANEL, finish

app.add_typer(demo.app)
archive_command.register()


@app.command(rich_help_panel=PANEL)
@explains_errors
def nightly(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="By default, the sources in the settings."),
    ] = None,
    settle: Annotated[
        float | None,
        typer.Option(
            "--settle", min=0, metavar="SECONDS", help="Defer what changed this recently (300)."
        ),
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the Prefect flow: ingest on Dask, publish, write the dashboard and send alerts.

    Exits with 3 if anything was quarantined or deferred, or a later stage failed.
    """
    from pipeline.model.labels import parse_label_flags

    labels = parse_label_flags("--label", label or ())
    settings = settings_from(lake, config, workers=workers, scheduler=scheduler, labels=labels)
    runtime.prepare()
    from flows.nightly import run_nightly

    night = run_nightly(sources or [], settings, settle)
    for line in [f"Dashboard: {night.dashboard}"] * bool(night.dashboard) + night.failures:
        stderr().print(line)
    finish(night.report, as_json)
    if night.failures:
        raise typer.Exit(NEEDS_ATTENTION)


def main() -> None:
    app()
