"""The command that checks an installation."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer
from rich.text import Text

from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LakeOption,
    OptionalSources,
    SchedulerOption,
)
from roclake.cli.terminal import FAILED, NEEDS_ATTENTION, explains_errors, print_json, stdout
from roclake.cli.upkeep import PANEL
from roclake.support.display import printable
from roclake_flows import runtime

if TYPE_CHECKING:
    from roclake.api.doctor import CheckResult

app = typer.Typer()

_STYLES = {"ok": "green", "warning": "bold yellow", "failed": "bold red", "skipped": "dim"}


@app.command(rich_help_panel=PANEL)
@explains_errors
def doctor(
    sources: OptionalSources = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Check the settings, sources, lake, scheduler, Prefect and decoder, and say how to fix each.

    Run it as the user and on the machine of the nightly run. Exits with 1 if a check failed, and
    with 3 if there are only warnings.
    """
    from roclake.api.doctor import examine

    flags = {"lake": lake, "scheduler": scheduler}
    _show_results(examine(sources or [], config, flags, {"Prefect": runtime.check}), as_json)


def _show_results(results: Iterable["CheckResult"], as_json: bool) -> None:
    """Print each result at once, since a check can be slow. The worst sets the exit status."""
    found = []
    for result in results:
        found.append(result)
        if not as_json:
            _print(result)
    if as_json:
        print_json([asdict(result) for result in found])
    for verdict, status in (("failed", FAILED), ("warning", NEEDS_ATTENTION)):
        if any(result.verdict == verdict for result in found):
            raise typer.Exit(status)


def _print(result: "CheckResult") -> None:
    start = Text.assemble((f"{result.verdict:9}", _STYLES[result.verdict]), f"{result.check:18}")
    stdout().print(start + printable(result.detail), soft_wrap=True)
    if result.remedy:
        stdout().print(f"{' ' * len(start)}{printable(result.remedy)}.", soft_wrap=True)
