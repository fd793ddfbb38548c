"""The end of an ingest or a validation, for a person to read."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from rich.text import Text

from roclake.cli.common import print_table, stdout
from roclake.support.display import plural, printable

if TYPE_CHECKING:
    from roclake.ingest.outcome import IngestReport, Outcome

_MOST_LINES = 20


def print_summary(report: "IngestReport", *, preview: bool = False) -> None:
    loaded = [o for o in report.captures if o.status in ("ingested", "valid")]
    if loaded:
        _print_runs(loaded, limit=None if preview else _MOST_LINES)
        _print_warnings(loaded)
    for outcome in report.problems[: None if preview else _MOST_LINES]:
        style = "bold red" if outcome.status == "quarantined" else "bold yellow"
        word = "refused" if preview and outcome.status == "quarantined" else outcome.status
        _line(word, style, _with_source(outcome))
    if not preview and len(report.problems) > _MOST_LINES:
        stdout().print(f"... and {len(report.problems) - _MOST_LINES} more; --json lists them all.")
    for note in report.notes:
        _line("note", "bold", note)
    stdout().print(Text(headline(report, preview=preview), "bold"))


def headline(report: "IngestReport", *, preview: bool = False) -> str:
    if not report.captures:
        found = f"among {plural(report.ignored, 'file')}" if report.ignored else "there"
        return f"No captures found {found}. docs/formats.md lists what roclake reads."
    if preview:
        counts = {"valid": report.count("valid"), "refused": report.quarantined}
    else:
        counts = {status: report.count(status) for status in ("ingested", "duplicate")}
        counts["quarantined"] = report.quarantined
    parts = [
        f"{count:,} {word}" for word, count in (counts | {"deferred": report.deferred}).items()
    ]
    if revised := sum(o.status == "ingested" and bool(o.reason) for o in report.captures):
        parts[0] += f" ({plural(revised, 'revision')} among them)"
    parts += [f"{report.relabelled:,} relabelled"] * bool(report.relabelled)
    ignored = f"; {plural(report.ignored, 'other file')} ignored" if report.ignored else ""
    return f"{', '.join(parts)}{ignored}."


def run_rows(outcomes: list["Outcome"]) -> list[tuple[str, ...]]:
    """The workload, name, date, formats, captures and dispatches of each run."""
    runs = defaultdict(list)
    for outcome in outcomes:
        runs[outcome.labels["workload"], outcome.labels["run"]].append(outcome)
    rows: list[tuple[str, ...]] = []
    for (workload, run), members in sorted(runs.items()):
        counts = [o.rows["dispatches"] for o in members if "dispatches" in o.rows]
        synthetic = any(o.labels.get("synthetic") == "true" for o in members)
        rows.append(
            (
                workload + " (synthetic)" * synthetic,
                run,
                min(o.labels["captured_at"] for o in members)[:10],
                ", ".join(sorted({o.format or "" for o in members})),
                f"{len(members):,}",
                f"{sum(counts):,}" if counts else "–",
            )
        )
    return rows


def _print_runs(outcomes: list["Outcome"], limit: int | None) -> None:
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
