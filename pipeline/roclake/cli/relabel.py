"""Commands that relabel and remove captures."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from roclake.cli.options import (
    ConfigOption,
    DryRunOption,
    JsonOption,
    LakeOption,
    require_a_choice,
    selects_captures,
    settings_from,
)
from roclake.cli.terminal import NEEDS_ATTENTION, explains_errors, print_json, print_table, say
from roclake.cli.upkeep import PANEL, print_reasons
from roclake.support.display import plural
from roclake.support.errors import UsageError

if TYPE_CHECKING:
    from roclake.api.upkeep import Selection
    from roclake.schema.manifest import Manifest
    from roclake.settings import Settings

app = typer.Typer()

_MAX_LINES = 20


@app.command(rich_help_panel=PANEL)
@explains_errors
@selects_captures
def relabel(
    labels: Annotated[
        list[str], typer.Option("--set", metavar="K=V", help="Set a label; K= removes it.")
    ],
    selection: "Selection",
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Correct the labels of the chosen captures, without reading their events."""
    from roclake.api import upkeep as api
    from roclake.schema.labels import parse_label_flags

    given = parse_label_flags("--set", labels)
    require_a_choice(selection)
    changes = api.relabel(settings_from(lake, config), selection, given, dry_run=dry_run)
    if as_json:
        rows = [_row(id, "relabelled" if new else "unchanged") for id, new in changes.items()]
        _print_result(rows, ("relabelled", "unchanged"), dry_run)
    else:
        verb = "Would relabel" if dry_run else "Relabelled"
        say(f"{verb} {sum(changes.values()):,} of {plural(len(changes), 'matching capture')}.")


@app.command(rich_help_panel=PANEL)
@explains_errors
@selects_captures
def remove(
    selection: "Selection",
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask. Naming captures by id never asks.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the captures.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Bring removed captures back.")] = False,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Take captures out of every view. Their files stay until `vacuum`; sources are not touched.

    With --undo, exits with 3 if a capture could not be brought back.
    """
    from roclake.api import upkeep as api
    from roclake.api.archive import chosen

    require_a_choice(selection)
    settings = settings_from(lake, config)
    manifests = api.removed(settings, selection) if undo else chosen(settings, selection)
    if not as_json:
        _print_captures(manifests, None if dry_run else _MAX_LINES)
    if undo:
        _undo_removal(settings, manifests, dry_run, as_json)
        return
    ids = [manifest.capture_id for manifest in manifests]
    if not dry_run:
        if not (yes or selection.ids):
            _confirm(f"Remove {plural(len(ids), 'capture')}?")
        ids = api.remove(settings, ids)
    if as_json:
        _print_result([_row(id, "removed") for id in ids], ("removed",), dry_run)
    elif dry_run:
        say(f"Would remove {plural(len(ids), 'capture')}.")
    else:
        say(f"Removed {plural(len(ids), 'capture')}. Until `vacuum`, --undo reverses it.")


def _undo_removal(
    settings: "Settings", manifests: "list[Manifest]", dry_run: bool, as_json: bool
) -> None:
    from roclake.api import upkeep as api

    outcomes = [] if dry_run else api.undo_removal(settings, manifests)
    failed = {o.capture_id: o.reason for o in outcomes if o.status != "rebuilt"}
    count = plural(len(manifests), "capture")
    if as_json:
        ids = (manifest.capture_id for manifest in manifests)
        rows = [_row(id, "failed" if id in failed else "restored", failed.get(id)) for id in ids]
        _print_result(rows, ("restored", "failed"), dry_run)
    elif dry_run:
        say(f"Would bring back {count}.")
    else:
        print_reasons(outcomes)
        say(f"Brought back {len(manifests) - len(failed):,} of {count}.")
    if failed:
        raise typer.Exit(NEEDS_ATTENTION)


def _row(capture_id: str, status: str, reason: str | None = None) -> dict[str, str | None]:
    return {"capture_id": capture_id, "status": status, "reason": reason}


def _print_result(
    rows: list[dict[str, str | None]], statuses: tuple[str, ...], dry_run: bool
) -> None:
    counts = {status: sum(row["status"] == status for row in rows) for status in statuses}
    print_json({"dry_run": dry_run, **counts, "captures": rows})


def _print_captures(manifests: "list[Manifest]", most: int | None) -> None:
    labels = ("workload", "run", "captured_at")
    rows = [[m.capture_id, *(m.labels.values()[key] for key in labels)] for m in manifests[:most]]
    print_table(("capture_id", *labels), rows)
    if len(rows) < len(manifests):
        say(f"... and {len(manifests) - len(rows):,} more")


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError("remove", "there is no terminal to confirm it on", "Add --yes")
    typer.confirm(question, abort=True, err=True)
