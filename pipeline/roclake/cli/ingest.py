"""Commands that put captures in the lake."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.common import (
    NEEDS_ATTENTION,
    ConfigOption,
    JsonOption,
    LabelOption,
    LakeOption,
    SchedulerOption,
    WorkersOption,
    explains_errors,
    print_json,
    progress_bar,
    settings_from,
    stdout,
)
from roclake.cli.summary import print_summary
from roclake.support.display import plural

if TYPE_CHECKING:
    from roclake.ingest.outcome import IngestReport

app = typer.Typer()

PANEL = "Ingest"
Sources = Annotated[
    list[str], typer.Argument(metavar="SOURCE", help="Folders, files or URLs of captures.")
]


@app.command(rich_help_panel=PANEL)
@explains_errors
def ingest(
    sources: Sources,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Ingest captures and publish them, creating the lake if need be.

    Exits with 3 if anything was quarantined or deferred.
    """
    from roclake.api import ingest as api
    from roclake.schema.labels import parse_label_flags

    labels = parse_label_flags("--label", label or ())
    settings = settings_from(lake, config, workers=workers, scheduler=scheduler, labels=labels)
    with progress_bar("Ingesting") as progress:
        report = api.ingest(sources, settings, progress)
    if labels and report.duplicate and not report.ingested:
        report.notes.append("--label is for new captures; `roclake relabel` changes the others.")
    finish(report, as_json)


@app.command(rich_help_panel=PANEL)
@explains_errors
def validate(
    sources: Sources,
    workers: WorkersOption = None,
    label: LabelOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Check captures and preview their labels and runs. Writes nothing.

    Exits with 3 if anything would be quarantined or deferred.
    """
    from roclake.api import ingest as api
    from roclake.schema.labels import parse_label_flags

    labels = parse_label_flags("--label", label or ())
    settings = settings_from(lake, config, workers=workers, labels=labels)
    with progress_bar("Checking") as progress:
        report = api.validate(sources, settings, progress)
    finish(report, as_json, preview=True)


def finish(report: "IngestReport", as_json: bool, *, preview: bool = False) -> None:
    if as_json:
        print_json(report.to_json(preview=preview))
    else:
        print_summary(report, preview=preview)
    if report.needs_attention:
        raise typer.Exit(NEEDS_ATTENTION)


@app.command(rich_help_panel=PANEL)
@explains_errors
def publish(
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Start again from the manifests.")
    ] = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Bring the catalog up to date and look for regressions. `ingest` does this too."""
    from roclake.api import ingest as api

    published = api.publish(settings_from(lake, config), rebuild=rebuild)
    if as_json:
        print_json(asdict(published))
        return
    filled = f"; analyses filled in for {published.backfilled:,}" * bool(published.backfilled)
    stdout().print(
        f"Published {plural(published.captures, 'capture')}, "
        f"{published.revisions:,} new or changed{filled}."
    )
