"""A capture's manifest: its commit in the lake, and its table of contents in an archive."""

from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, StringConstraints

from roclake.schema.facts import Facts
from roclake.schema.labels import Labels
from roclake.support.dates import UNDATED, is_plausible

FORMAT_VERSION = 1

CaptureId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


def _stays_inside(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")) or "\0" in path:
        raise ValueError(f"{path!r} is not a plain relative path")
    return path


def _names_data(path: str) -> str:
    if not path.startswith(("tables/", "raw/")) or "\n" in path:
        raise ValueError(f"{path!r} is in neither tables/ nor raw/")
    return _stays_inside(path)


class StoredFile(BaseModel, frozen=True):
    path: Annotated[str, AfterValidator(_names_data)]
    """Relative to the lake or archive."""
    size: int
    sha256: str


class OriginalFile(BaseModel, frozen=True):
    name: Annotated[str, AfterValidator(_stays_inside)]
    """Relative to the source's folder."""
    size: int
    sha256: str


class SourceCopy(BaseModel, frozen=True):
    """The original files that a capture was read from."""

    location: str
    folder: str
    files: tuple[OriginalFile, ...]
    raw: StoredFile | None
    """The one file as `.zst`, or several as `.tar.zst`. None once it was dropped."""

    def paths(self) -> set[str]:
        """The original paths of the files."""
        return {f"{self.folder}/{file.name}" for file in self.files}


class Fingerprint(BaseModel, frozen=True):
    """Hashes of one kind of record, over the columns that every format agrees on."""

    digest: str
    """An order-independent hash of all rows."""
    earliest: str | None = None
    """A hash of the earliest timed row."""
    tid: int | None = None
    """That row's thread."""


class RollupState(BaseModel, frozen=True):
    stamp: str
    """The version and settings that it was computed with."""
    refusal: str | None = None
    warnings: tuple[str, ...] = ()


class RereadFailure(BaseModel, frozen=True):
    reader_version: int
    """The version of the reader that could not read the capture again."""
    reason: str
    needs_source: bool


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    capture_id: CaptureId
    revision: int = 0
    """From 1, without gaps; set by the commit. The highest is the live one."""
    change: str = "ingest"
    """What made this revision."""
    committed_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    ingested_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    ingestion: str | None = None
    """The ingestion that last added events. After a worker's death, it knows its own work by it."""
    removed: bool = False
    merged_into: CaptureId | None = None
    """Set with `removed` when its files turned out to be part of that capture."""
    reread_failure: RereadFailure | None = None
    archived_to: str | None = None
    """Set when event tables and raw copies were dropped in favour of that archive."""

    source: str
    """What it was read from: a file or folder, a member of a bundle, or `file#part`."""
    format: str
    reader_version: int
    richness: int
    provisional: bool = False
    sources: tuple[SourceCopy, ...]
    """Oldest first. There are several if another form of the process added to it."""
    facts: Facts
    labels: Labels
    caps: dict[str, int | float]

    counts: dict[str, int]
    """Rows of each view that was collected or computed, kept even after archiving."""
    tables: dict[str, StoredFile]
    """The Parquet file of each view that has rows."""
    rollups: dict[str, RollupState] = Field(default_factory=dict)
    fingerprints: dict[str, Fingerprint] = Field(default_factory=dict)
    notes: dict[str, str] = Field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def captured_at(self) -> datetime:
        """The labelled date, or UNDATED if that is implausible."""
        labelled = self.labels.captured_at
        return labelled if is_plausible(labelled, self.ingested_at) else UNDATED

    def files(self) -> list[StoredFile]:
        """Every file that this revision refers to."""
        if self.removed:
            return []
        return [*self.tables.values(), *(copy.raw for copy in self.sources if copy.raw)]

    def all_warnings(self) -> list[str]:
        warnings = [*self.warnings]
        warnings += [warning for state in self.rollups.values() for warning in state.warnings]
        origin = self.labels.origins()["captured_at"]
        if self.captured_at == UNDATED:
            warnings.append(
                f"Its date, {self.labels.captured_at.date()} (from {origin}), is implausible, so "
                "it is in no series. Correct captured_at with `roclake relabel`."
            )
        elif origin == "file time":
            warnings.append(
                "It is dated by its file's time, which copying resets. Label it with captured_at."
            )
        return list(dict.fromkeys(warnings))

    def revised(self, change: str, **fields: Any) -> Self:
        """The next revision, to be committed."""
        return self.model_copy(update={"change": change, **fields})
