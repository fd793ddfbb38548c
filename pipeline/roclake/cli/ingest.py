"""Commands that put captures in the lake."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LabelOption,
    LakeOption,
    SchedulerOption,
    WorkersOption,
    settings_from,
)
from roclake.cli.terminal import (
    NEEDS_ATTENTION,
    explains_errors,
    print_json,
    print_table,
    progress_bar,
    stdout,
)
from roclake.support.display import plural, printable

if TYPE_CHECKING:
    from roclake.api.ingest import IngestReport, Outcome

app = typer.Typer()

PANEL = "Ingest"
_MAX_LINES = 20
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
    """Ingest captures and publish them, creating the lake if needed.

    Exits with 3 if anything was quarantined or deferred.
    """
    from roclake.api import ingest as api

    settings = settings_from(lake, config, label, workers=workers, scheduler=scheduler)
    with progress_bar("Ingesting") as progress:
        report = api.ingest(sources, settings, progress)
    if label and report.duplicate and not report.ingested:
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

    settings = settings_from(lake, config, label, workers=workers)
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
    """Bring the catalog and the warehouse up to date, and look for regressions.

    `ingest` does this too, but starts no warehouse in a small lake.
    """
    from roclake.api import ingest as api

    published = api.publish(settings_from(lake, config), rebuild=rebuild)
    if as_json:
        print_json(asdict(published))
        return
    filled = f"; analyses filled in for {published.backfilled:,}" if published.backfilled else ""
    stdout().print(
        f"Published {plural(published.captures, 'capture')}, "
        f"{published.revisions:,} new or changed{filled}."
    )


def print_summary(report: "IngestReport", *, preview: bool = False) -> None:
    from roclake.api.ingest import headline

    loaded = [o for o in report.outcomes if o.status in ("ingested", "valid")]
    if loaded:
        _print_runs(loaded, limit=None if preview else _MAX_LINES)
        _print_warnings(loaded)
    for outcome in report.problems[: None if preview else _MAX_LINES]:
        style = "bold red" if outcome.status == "quarantined" else "bold yellow"
        word = "refused" if preview and outcome.status == "quarantined" else outcome.status
        _line(word, style, _with_source(outcome))
    if not preview and len(report.problems) > _MAX_LINES:
        stdout().print(f"... and {len(report.problems) - _MAX_LINES} more; --json lists them all.")
    for note in report.notes:
        _line("note", "bold", note)
    stdout().print(Text(headline(report, preview=preview), "bold"))


def _print_runs(outcomes: list["Outcome"], limit: int | None) -> None:
    from roclake.api.ingest import run_rows

    runs = run_rows(outcomes)
    rows = runs[:limit]
    headers = ("workload", "run", "date", "format", "captures", "dispatches")
    print_table(headers, rows, numeric=headers[4:])
    if len(runs) > len(rows):
        stdout().print(f"... and {plural(len(runs) - len(rows), 'more run')}.")
    stdout().print()


def _print_warnings(outcomes: list["Outcome"]) -> None:
    counts = Counter(warning for outcome in outcomes for warning in outcome.warnings)
    for warning, count in counts.most_common(5):
        _line("warning", "yellow", f"{plural(count, 'capture')}: {warning}")
    if len(counts) > 5:
        stdout().print(f"... and {len(counts) - 5} more, in the warnings column of captures.")


def _with_source(outcome: "Outcome") -> str:
    reason = outcome.reason or ""
    return reason if reason.startswith(outcome.source) else f"{outcome.source}: {reason}"


def _line(word: str, style: str, text: str) -> None:
    stdout().print(Text.assemble((f"{word}: ", style), printable(text)), soft_wrap=True)
