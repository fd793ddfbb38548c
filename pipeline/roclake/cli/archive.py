"""Commands for archives and exports."""

from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.options import (
    CaptureArgument,
    ConfigOption,
    DryRunOption,
    ForceOption,
    JsonOption,
    LakeOption,
    selects_captures,
    settings_from,
)
from roclake.cli.terminal import (
    FAILED,
    NEEDS_ATTENTION,
    explains_errors,
    print_json,
    progress_bar,
    say,
    warn,
)
from roclake.support.display import plural, size
from roclake_flows import runtime

if TYPE_CHECKING:
    from roclake.api.archive import Selection

PANEL = "Archives"

app = typer.Typer()
archive_app = typer.Typer(no_args_is_help=True, help="Keep captures in portable, checked archives.")
app.add_typer(archive_app, name="archive", rich_help_panel=PANEL)

ArchivePath = Annotated[str, typer.Argument(metavar="PATH", help="An archive's path or URL.")]


@archive_app.command()
@explains_errors
@selects_captures
def create(
    out: Annotated[
        str,
        typer.Option("--out", metavar="PATH", help="A new folder, or a .tar; a path or a URL."),
    ],
    selection: "Selection",
    no_raw: Annotated[
        bool, typer.Option("--no-raw", help="Leave out the original files, which can hold secrets.")
    ] = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Write all captures, or those chosen, as a BagIt bag. The lake stays as it is."""
    from roclake.api import archive as api

    made = api.create(settings_from(lake, config), out, selection, with_raw=not no_raw)
    if as_json:
        print_json(asdict(made))
    else:
        totals = f"{plural(made.files, 'file')}, {size(made.bytes)}"
        say(f"Archived {plural(made.captures, 'capture')} to {made.archive} ({totals}).")
    if made.raw_copies:
        warn(
            "It holds raw copies, which can hold secrets such as API keys in a process's "
            "environment. To share it, create it with --no-raw."
        )
    for location, count in Counter(made.summaries_only.values()).items():
        warn(f"It has only the summaries of {plural(count, 'capture')}; the rest is in {location}.")


@archive_app.command()
@explains_errors
def verify(
    path: ArchivePath,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Read all of an archive, and name each changed, missing or unexpected file.

    Exits with 1 if there is any. It needs no lake.
    """
    from roclake.api import archive as api

    found = api.verify(settings_from(lake, config), path)
    if as_json:
        print_json(asdict(found))
    elif found.problems:
        for problem in found.problems:
            say(str(problem))
        say(f"{found.archive} fails its check, with {plural(len(found.problems), 'problem')}.")
    else:
        totals = f"{plural(found.files, 'file')}, {size(found.bytes)}"
        say(f"{found.archive} is intact: {plural(found.captures, 'capture')} ({totals}).")
    if found.problems:
        raise typer.Exit(FAILED)


@archive_app.command()
@explains_errors
@selects_captures
def restore(
    path: ArchivePath,
    selection: "Selection",
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Verify an archive, then merge all or some of it into a new or existing lake.

    The lake's own labels stay. Exits with 3 if the lake has other events under a capture's id.
    """
    from roclake.api import archive as api

    with progress_bar("Restoring") as progress:
        merged = api.restore(settings_from(lake, config), path, selection, progress)
    counts = Counter(capture.status for capture in merged.captures)
    if as_json:
        print_json({s: counts[s] for s in ("restored", "present", "conflict")} | asdict(merged))
    else:
        for capture in merged.captures:
            if capture.reason and capture.status != "restored":
                say(f"{capture.capture_id}: {capture.reason}.")
        decisions = f" and {plural(merged.decisions, 'decision')}" if merged.decisions else ""
        present = f"; {counts['present']:,} already present" if counts["present"] else ""
        say(f"Restored {plural(counts['restored'], 'capture')}{decisions}{present}.")
    if counts["conflict"]:
        raise typer.Exit(NEEDS_ATTENTION)


@archive_app.command()
@explains_errors
def retire(
    older_than: Annotated[
        float | None,
        typer.Option("--older-than", min=0, metavar="DAYS", help="By captured_at (90)."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", metavar="FOLDER", help="Path or URL; or archive.cold_storage."),
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the Prefect flow that moves old captures to cold storage. Their summaries stay.

    Events and raw copies are dropped only once their archive was read back and verified.
    Exits with 3 if a capture that was due had to stay.
    """
    from roclake.api import archive as api

    settings = settings_from(lake, config)
    folder = api.cold_storage_of(settings, out)
    days = settings.archive.older_than_days if older_than is None else older_than
    # Plan first, to report a wrong lake or folder before Prefect's slow start.
    batches = api.plan_retirement(settings, folder, days)
    if dry_run:
        if as_json:
            print_json({"due": [[manifest.capture_id for manifest in b] for b in batches]})
        else:
            count = plural(sum(map(len, batches)), "capture")
            say(f"Would move {count} to {plural(len(batches), 'archive')} in {folder}.")
        return
    runtime.prepare_run()
    from roclake_flows.archive import archive

    report = archive(days, folder, settings.lake, str(config) if config else None)
    for problem in report.problems:
        warn(problem)
    if as_json:
        print_json(asdict(report))
    else:
        for location, capture_ids in report.archives.items():
            say(f"{location}: {plural(len(capture_ids), 'capture')}")
        count = plural(sum(map(len, report.archives.values())), "capture")
        say(f"Retired {count}. `roclake vacuum --delete` frees the space after the grace period.")
    if report.problems:
        raise typer.Exit(NEEDS_ATTENTION)


class ExportFormat(StrEnum):
    raw = "raw"
    viewer = "viewer"
    rocpd3 = "rocpd3"
    rocpd4 = "rocpd4"
    perfetto = "perfetto"
    csv = "csv"
    parquet = "parquet"


@app.command(rich_help_panel=PANEL)
@explains_errors
def export(
    capture: CaptureArgument,
    format: Annotated[
        ExportFormat,
        typer.Option("--format", case_sensitive=False, help="raw, csv and parquet make a folder."),
    ],
    out: Annotated[str, typer.Option("--out", metavar="PATH", help="A path or a URL.")],
    force: ForceOption = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Write one capture for another tool, or get its original files back, byte for byte."""
    from roclake.api import export as api

    made = api.export(settings_from(lake, config), capture, format.value, out, force=force)
    if as_json:
        print_json(asdict(made))
        return
    say(f"Exported {made.capture_id} to {made.path}.")
    for line in made.left_out:
        warn(line)
    if format is ExportFormat.raw:
        warn("These are the original files, which can hold secrets.")
    if format is ExportFormat.viewer and not made.path.lower().endswith(".rocprof-capture"):
        warn("The viewer opens it only under a name that ends in .rocprof-capture.")
