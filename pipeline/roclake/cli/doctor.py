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
    from roclake.api.doctor import Finding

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
    """Check the settings, sources, lake, scheduler, Prefect and decoder, and say how to mend each.

    Run it as the user and on the machine of the nightly run. Exits with 1 if a check failed, and
    with 3 if there are only warnings.
    """
    from roclake.api.doctor import examine

    flags = {"lake": lake, "scheduler": scheduler}
    show_findings(examine(sources or [], config, flags, {"Prefect": runtime.check}), as_json)


def show_findings(findings: Iterable["Finding"], as_json: bool) -> None:
    """Print each as it comes, since a dead server takes a while, and exit by the worst."""
    found = []
    for finding in findings:
        found.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json([asdict(finding) for finding in found])
    for verdict, status in (("failed", FAILED), ("warning", NEEDS_ATTENTION)):
        if any(finding.verdict == verdict for finding in found):
            raise typer.Exit(status)


def _print(finding: "Finding") -> None:
    start = Text.assemble((f"{finding.verdict:9}", _STYLES[finding.verdict]), f"{finding.check:18}")
    stdout().print(start + printable(finding.detail), soft_wrap=True)
    if finding.remedy:
        stdout().print(f"{' ' * len(start)}{printable(finding.remedy)}.", soft_wrap=True)
