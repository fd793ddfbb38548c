"""What became of each capture in a run."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from roclake.ingest.discover.label_files import GivenLabels
from roclake.support.errors import CaptureRefused, RoclakeError

Status = Literal["ingested", "duplicate", "quarantined", "deferred", "valid"]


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
    given: GivenLabels | None = None
    """What label files and the path template say of it now."""
    skipped: bool = False
    """The source was unchanged, so this repeats what an earlier run found."""


def failure(source: str, error: RoclakeError, format: str | None = None) -> Outcome:
    status: Status = "quarantined" if isinstance(error, CaptureRefused) else "deferred"
    return Outcome(source, status, reason=str(error), format=format)


@dataclass
class IngestReport:
    captures: list[Outcome] = field(default_factory=list)
    ignored: int = 0
    """Files that belong to no capture."""
    relabelled: int = 0
    notes: list[str] = field(default_factory=list)

    def count(self, status: Status) -> int:
        return Counter(outcome.status for outcome in self.captures)[status]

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
        return [o for o in self.captures if o.status in ("quarantined", "deferred")]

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
