"""`roclake archive retire`, which runs the archive flow once."""

from dataclasses import asdict
from typing import Annotated

import typer

from roclake.cli.archive import archive_app, say, warn
from roclake.cli.common import (
    NEEDS_ATTENTION,
    ConfigOption,
    JsonOption,
    LakeOption,
    explains_errors,
    print_json,
    settings_from,
)
from roclake.support.display import plural
from roclake_flows import runtime


def register() -> None:
    archive_app.command()(retire)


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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the captures.")] = False,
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
    # Planning first shows a wrong lake or folder before Prefect has to start.
    batches = api.plan_retirement(settings, folder, days)
    if dry_run:
        if as_json:
            print_json({"due": [[manifest.capture_id for manifest in b] for b in batches]})
        else:
            count = plural(sum(map(len, batches)), "capture")
            say(f"Would move {count} to {plural(len(batches), 'archive')} in {folder}.")
        return
    runtime.reach_server()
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
