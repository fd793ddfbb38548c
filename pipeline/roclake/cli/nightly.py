"""Commands that run the nightly flow, once or on a schedule."""

import re
from typing import Annotated

import typer

from roclake.cli.ingest import PANEL, finish
from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LabelOption,
    LakeOption,
    OptionalSources,
    SchedulerOption,
    WorkersOption,
    settings_from,
)
from roclake.cli.terminal import NEEDS_ATTENTION, explains_errors, progress_bar, stderr, warn
from roclake.support.errors import UsageError
from roclake_flows import runtime

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
@explains_errors
def nightly(
    sources: OptionalSources = None,
    settle: Annotated[
        float | None,
        typer.Option(
            "--settle", min=0, metavar="SECONDS", help="Defer what changed this recently (300)."
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", metavar="DATE", help="Only sources dated then or later; or 7d."),
    ] = None,
    before: Annotated[
        str | None, typer.Option("--before", metavar="DATE", help="Only sources dated before then.")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the Prefect flow: ingest on Dask, publish, write the dashboard and send alerts.

    A source is dated by its labels, else by a date in its path, else by its files' time.
    Exits with 3 if anything was quarantined or deferred, or a later stage failed.
    """
    from roclake.api.ingest import period_of, require_sources

    settings = settings_from(lake, config, label, workers=workers, scheduler=scheduler)
    period = period_of(since, before)
    if sources:  # report a mistyped source before Prefect's slow start
        require_sources(sources, settings)
    runtime.prepare_run()
    from roclake_flows.nightly import run_nightly

    night = run_nightly(sources or [], settings, settle, period, progress_bar)
    if night.dashboard:
        warn(f"Dashboard: {night.dashboard}")
    for failure in night.failures:
        warn(failure)
    finish(night.report, as_json)
    if night.failures:
        raise typer.Exit(NEEDS_ATTENTION)


@app.command(rich_help_panel=PANEL)
@explains_errors
def serve(
    sources: OptionalSources = None,
    cron: Annotated[
        str, typer.Option("--cron", metavar="CRON", help="When to run the nightly flow.")
    ] = "0 6 * * *",
    archive_cron: Annotated[
        str,
        typer.Option(
            "--archive-cron",
            metavar="CRON",
            help="When to archive and vacuum, if archive.cold_storage is set.",
        ),
    ] = "0 12 * * 0",
    timezone: Annotated[
        str, typer.Option("--timezone", metavar="ZONE", help="Time zone of both schedules.")
    ] = "UTC",
    name: Annotated[
        str, typer.Option("--name", help="Name of the deployments; one for each lake.")
    ] = "default",
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Register the nightly and archive flows at PREFECT_API_URL, and run them on schedule.

    It runs until it is stopped. Each run rereads the settings file.
    """
    from roclake.api.outputs import absolute

    settings = settings_from(lake, config)
    if not (sources or settings.sources):
        raise UsageError(
            "SOURCE", "none was given", "Name a folder, or set sources in the settings"
        )
    if not re.fullmatch(r"[\w-]+", name):
        raise UsageError(
            "--name", f"{name!r} is not a valid name", "Use letters, digits, '_' and '-'"
        )
    runtime.prepare(quiet=False)
    from roclake_flows import archive, nightly, serving

    nights = serving.schedule_of("--cron", cron, timezone)
    weeks = serving.schedule_of("--archive-cron", archive_cron, timezone)
    if not (server := runtime.reach_server()):
        raise UsageError(
            "PREFECT_API_URL",
            "it is not set, and a schedule needs a Prefect server",
            "Run `prefect server start` and set it to that server's /api; or run `roclake nightly` "
            "from a timer",
        )
    given = {"lake": lake and absolute(lake), "config": config and absolute(config)}
    named = [absolute(source) for source in sources or ()]
    retires = bool(settings.archive.cold_storage)
    stderr().print(f"Serving at {server}, in time zone {timezone}:")
    stderr().print(f"  {nightly.NAME}/{name}: {cron}")
    unscheduled = "not scheduled, since archive.cold_storage is not set"
    stderr().print(f"  {archive.NAME}/{name}: {archive_cron if retires else unscheduled}")
    stderr().print(f"Start a run now with: prefect deployment run {nightly.NAME}/{name}")
    serving.serve_until_stopped(
        serving.deployment_of(nightly.nightly, name, nights, given | {"sources": named}),
        serving.deployment_of(
            archive.archive, name, weeks if retires else None, given | {"vacuum": True}
        ),
    )
