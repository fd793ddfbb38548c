"""Commands that verify, repair and vacuum a lake."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LakeOption,
    SchedulerOption,
    WorkersOption,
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
from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.api.upkeep import Audit, Reingested, Selection, Verdict

app = typer.Typer()

PANEL = "Upkeep"
_MAX_LINES = 20


@app.command(rich_help_panel=PANEL)
@explains_errors
def verify(
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--sources", metavar="DIR", help="Instead, say which files there are safe to delete."
        ),
    ] = None,
    archives: Annotated[
        list[str] | None,
        typer.Option("--archive", metavar="PATH", help="With --sources, look in this archive too."),
    ] = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Check every file of the lake against its manifest, and say what can be repaired.

    Exits with 1 on damage. With --sources, exits with 3 unless every file is safe to delete.
    """
    from roclake.api import upkeep as api

    settings = settings_from(lake, config)
    if sources:
        with progress_bar("Comparing") as progress:
            verdicts = api.verify_sources(settings, sources, archives or (), progress)
        _print_verdicts(verdicts, as_json)
        if not all(verdict.copy for verdict in verdicts):
            raise typer.Exit(FAILED if any(v.damaged for v in verdicts) else NEEDS_ATTENTION)
        return
    if archives:
        raise UsageError("--archive", "it goes with --sources", "Use `roclake archive verify`")
    with progress_bar("Verifying") as progress:
        audit = api.verify(settings, progress)
    _print_audit(audit, as_json)
    if audit.damage:
        raise typer.Exit(FAILED)


def _print_audit(audit: "Audit", as_json: bool) -> None:
    if as_json:
        print_json(asdict(audit) | {"repairable": audit.repairable})
        return
    for damage in audit.damage:
        say(f"{damage.fault}: {damage.path}")
    totals = f"{plural(audit.captures, 'capture')} ({plural(audit.files, 'file')}, "
    state = f"has {plural(len(audit.damage), 'problem')}" if audit.damage else "is intact"
    say(f"The lake {state}: {totals}{size(audit.bytes)}).")
    if audit.repairable:
        count = plural(len(audit.repairable), "capture")
        say(f"To repair {count}, run: roclake reingest {' '.join(audit.repairable)}")
    for archive in audit.lost_archives:
        say(
            f"The cold archive {archive.location} {archive.cause}. It holds the events of "
            f"{plural(len(archive.capture_ids), 'capture')}: put it back, or run "
            "`roclake archive restore` on a copy."
        )
    unrepairable = {d.capture_id or d.path for d in audit.damage if not d.repair}
    if lost := sorted(unrepairable - {archive.location for archive in audit.lost_archives}):
        say(f"Only `roclake archive restore` or a backup can repair: {' '.join(lost)}")


def _print_verdicts(verdicts: "list[Verdict]", as_json: bool) -> None:
    safe, unsafe = [v for v in verdicts if v.copy], [v for v in verdicts if not v.copy]
    if as_json:
        print_json({"safe": list(map(asdict, safe)), "keep": list(map(asdict, unsafe))})
        return
    for verdict in safe:
        say(f"safe  {verdict.path}".replace("\n", "\\n"))
    for verdict in unsafe:
        say(f"KEEP  {verdict.path}: {verdict.reason}".replace("\n", "\\n"))
    say(
        f"Safe to delete: {plural(len(safe), 'file')} ({size(sum(v.size for v in safe))}). "
        f"Without a verified copy: {len(unsafe):,} ({size(sum(v.size for v in unsafe))})."
    )


@app.command(rich_help_panel=PANEL)
@explains_errors
@selects_captures
def reingest(
    selection: "Selection",
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Only those that an older reader read.")
    ] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Rebuild the tables of all captures, or those chosen, from their raw copies.

    Ids and given labels stay. Exits with 3 if a capture could not be rebuilt; it is left as it was.
    """
    from roclake.api import upkeep as api

    with progress_bar("Reading") as progress:
        settings = settings_from(lake, config, workers=workers, scheduler=scheduler)
        outcomes = api.reingest(settings, selection, progress, only_outdated=outdated)
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        totals = {status: counts[status] for status in ("rebuilt", "archived", "failed")}
        print_json(totals | {"captures": list(map(asdict, outcomes))})
    else:
        print_reasons([outcome for outcome in outcomes if outcome.status == "failed"])
        archived = f"; {counts['archived']:,} archived, so left alone" if counts["archived"] else ""
        say(f"Rebuilt {counts['rebuilt']:,} of {plural(len(outcomes), 'capture')}{archived}.")
    if counts["failed"]:
        raise typer.Exit(NEEDS_ATTENTION)


def print_reasons(outcomes: "list[Reingested]") -> None:
    for outcome in outcomes:
        if outcome.reason:
            say(f"{outcome.capture_id}: {outcome.reason}")


@app.command(rich_help_panel=PANEL)
@explains_errors
def vacuum(
    delete: Annotated[bool, typer.Option("--delete", help="Really delete them.")] = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """List the files that no capture has needed for the grace period, or delete them.

    It is safe beside a running ingest that has the same grace_hours.
    """
    from roclake.api import upkeep as api

    settings = settings_from(lake, config)
    garbage = api.vacuum(settings, delete=delete)
    freed, waiting = sum(garbage.files.values()), sum(garbage.waiting.values())
    if as_json:
        print_json({"deleted": delete, "bytes": freed, "waiting_bytes": waiting} | asdict(garbage))
        return
    for key in list(garbage.files)[:_MAX_LINES]:
        say(key)
    if len(garbage.files) > _MAX_LINES:
        say("... --json lists them all")
    totals = f"{plural(len(garbage.files), 'file')} ({size(freed)})"
    say(f"Deleted {totals}." if delete else f"Would delete {totals}; --delete does it.")
    if garbage.waiting:
        warn(
            f"Still within the grace period of {settings.grace_hours:g} hours: "
            f"{plural(len(garbage.waiting), 'file')} ({size(waiting)})."
        )
