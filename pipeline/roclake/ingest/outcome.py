"""The result of an ingestion for each capture."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from roclake.ingest.discover.unchanged import Unchanged
from roclake.lake.quarantine import Refusal
from roclake.schema.labels import Labels
from roclake.support.errors import CaptureRefused, RoclakeError

Status = Literal["ingested", "duplicate", "quarantined", "deferred", "valid"]
UNCHANGED = "unchanged since it was read"


@dataclass(frozen=True)
class Outcome:
    source: str
    status: Status
    capture_id: str | None = None
    reason: str | None = None
    format: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    label_origins: dict[str, str] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    provisional: bool = False
    given: Labels | None = None
    """The labels that its source has now, which may differ from the stored ones."""
    error: RoclakeError | None = None
    skipped: bool = False
    """The source was unchanged, so this repeats what an earlier run found."""

    @property
    def refusal(self) -> Refusal | None:
        """Its entry for the quarantine, if it was just refused."""
        if not isinstance(self.error, CaptureRefused):
            return None
        return Refusal(
            source=self.source,
            reason=str(self.error),
            cause=self.error.cause,
            remedy=self.error.remedy,
            format=self.format,
            workload=self.labels.get("workload"),
            run=self.labels.get("run"),
        )


def failure(
    source: str, error: RoclakeError, format: str | None = None, labels: Labels | None = None
) -> Outcome:
    status: Status = "quarantined" if isinstance(error, CaptureRefused) else "deferred"
    values = labels.values() if labels else {}
    # Dask would pickle the error's causes too, and not every exception can be unpickled.
    bare = type(error)(*error.args)
    return Outcome(source, status, reason=str(error), format=format, labels=values, error=bare)


@dataclass
class IngestReport:
    outcomes: list[Outcome] = field(default_factory=list)
    """All of `captures` but those in `unchanged`."""
    ignored: int = 0
    """Files that belong to no capture."""
    relabelled: int = 0
    notes: list[str] = field(default_factory=list)
    unchanged: list[Unchanged] = field(default_factory=list, repr=False)

    @cached_property
    def captures(self) -> list[Outcome]:
        """Every outcome, by source. In a large lake, this list is large."""
        unchanged = (
            Outcome(one.source, "duplicate", one.capture_id, UNCHANGED, one.format, skipped=True)
            for part in self.unchanged
            for one in part.unpack()
        )
        return sorted((*self.outcomes, *unchanged), key=lambda outcome: outcome.source)

    def count(self, status: Status) -> int:
        unchanged = sum(part.captures for part in self.unchanged) if status == "duplicate" else 0
        return unchanged + sum(outcome.status == status for outcome in self.outcomes)

    @property
    def ingested(self) -> int:
        return self.count("ingested")

    @property
    def duplicate(self) -> int:
        return self.count("duplicate")

    @property
    def quarantined(self) -> int:
        return self.count("quarantined")

    @property
    def deferred(self) -> int:
        return self.count("deferred")

    @property
    def problems(self) -> list[Outcome]:
        return [o for o in self.outcomes if o.status in ("quarantined", "deferred")]

    @property
    def needs_attention(self) -> bool:
        return bool(self.problems)

    def to_json(self, *, preview: bool = False) -> dict[str, Any]:
        """What `ingest --json` prints, or with `preview`, `validate --json`."""
        counts: tuple[Status, ...] = ("valid",) if preview else ("ingested", "duplicate")
        keys = ("source", "status", "capture_id", "reason")
        more = ("format", "labels", "label_origins", "rows", "warnings") if preview else ()
        return {
            **{status: self.count(status) for status in (*counts, "quarantined", "deferred")},
            "ignored": self.ignored,
            **({} if preview else {"relabelled": self.relabelled}),
            "notes": self.notes,
            "captures": [{key: getattr(o, key) for key in keys + more} for o in self.captures],
        }
