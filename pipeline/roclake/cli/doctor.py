"""Shows the findings of `doctor`. The command is in `flows`, since it checks Prefect too."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer
from rich.text import Text

from roclake.cli.common import FAILED, NEEDS_ATTENTION, print_json, stdout
from roclake.support.display import printable

if TYPE_CHECKING:
    from roclake.api.doctor import Finding

_STYLES = {"ok": "green", "warning": "bold yellow", "failed": "bold red", "skipped": "dim"}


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
