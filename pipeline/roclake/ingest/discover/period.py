"""The dates that a backfill covers."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from roclake.ingest.discover.jobs import Job
from roclake.support.dates import date_in_path, parse_instant
from roclake.support.errors import UsageError


@dataclass(frozen=True)
class Period:
    since: datetime | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.before and self.since >= self.before:
            raise UsageError(
                "the period", f"nothing is {self}", "Give a later end; that day is left out"
            )

    def __str__(self) -> str:
        bounds = {"since": self.since, "before": self.before}
        parts = (f"{word} {at:%Y-%m-%d %H:%M}" for word, at in bounds.items() if at)
        return "dated " + " and ".join(parts).replace(" 00:00", "")

    def contains(self, job: Job, labels: Mapping[str, str]) -> bool:
        """Decided without reading the source, so that a backfill reads only its own period."""
        if "captured_at" in labels:
            dated = parse_instant(labels["captured_at"])
        else:
            dated = date_in_path(job.location) or datetime.fromtimestamp(
                job.modified_ns // 10**9, UTC
            )
        return not (self.since and dated < self.since) and not (
            self.before and dated >= self.before
        )


def period_of(since: str | None, before: str | None) -> Period | None:
    """From dates as people type them. None if neither is given."""
    bounds = []
    for name, text in (("since", since), ("before", before)):
        try:
            bounds.append(None if text is None else parse_instant(text))
        except ValueError as error:
            raise UsageError(name, str(error), "Correct the date") from None
    return Period(*bounds) if any(bounds) else None
