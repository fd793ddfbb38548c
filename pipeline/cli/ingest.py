"""Commands that put captures in the lake and label them."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.common import (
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
from pipeline.cli.summary import print_summary
from pipeline.model.display import plural

if TYPE_CHECKING:
    from pipeline.ingest.outcome import IngestReport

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
    from pipeline.api import ingest as api
    from pipeline.model.labels import parse_label_flags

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
    from pipeline.api import ingest as api
    from pipeline.model.labels import parse_label_flags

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
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Bring the catalog up to date and look for regressions. `ingest` does this too."""
    from pipeline.api import ingest as api

    published = api.publish(settings_from(lake, config), rebuild=rebuild)
    filled = f"; analyses filled in for {published.backfilled:,}" * bool(published.backfilled)
    stdout().print(
        f"Published {plural(published.captures, 'capture')}, "
        f"{published.revisions:,} new or changed{filled}."
    )


@app.command(rich_help_panel="Upkeep")
@explains_errors
def relabel(
    where: Annotated[
        str, typer.Option("--where", metavar="SQL", help="A condition on the captures view.")
    ],
    labels: Annotated[
        list[str], typer.Option("--set", metavar="K=V", help="Set a label; K= removes it.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the captures.")] = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Correct the labels of captures, without reading their events."""
    from pipeline.api import ingest as api
    from pipeline.model.labels import parse_label_flags

    given = parse_label_flags("--set", labels)
    matched, changed = api.relabel(settings_from(lake, config), where, given, dry_run=dry_run)
    verb = "Would relabel" if dry_run else "Relabelled"
    stdout().print(f"{verb} {changed:,} of {plural(matched, 'matching capture')}.")
