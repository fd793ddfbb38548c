"""What a format implements. A reader works in three steps:

1. `recognize` identifies one file. The result is cached until the file changes.
2. `group` gathers recognized files into sources, from paths and those results alone.
3. `read` runs on a worker, where the source's files are local and unpacked.

Paths are absolute, with `/` between parts, and start with the protocol on a remote store.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.schema.facts import Facts
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.support.errors import RoclakeError

Rows = tuple[str, pa.Table | pa.RecordBatch]
"""A view's name and some of its rows. Columns may be left out, and are cast to the view's types."""


@dataclass(frozen=True)
class Group:
    """The files that one reader needs for one source."""

    key: str
    """Groups with the same key are formats of one process: the richest is read, all are kept."""
    location: str
    """The file or folder that is shown to users."""
    files: tuple[Entry, ...]
    problem: RoclakeError | None = None
    """Set if grouping already shows that it must be refused or deferred."""


@dataclass(frozen=True)
class LocalFile:
    """One file of a source, ready to open. It may be the original, so never write beside it."""

    origin: str
    """Its path in the listing, which is what errors name."""
    name: str
    """Its base name, without any `.gz` or `.zst`."""
    path: Path
    match: Match | None


@dataclass(frozen=True)
class Source:
    """A group, as the worker hands it to its reader."""

    location: str
    files: tuple[LocalFile, ...]
    settings: Settings
    scratch: Path
    """An empty folder that is removed afterwards."""

    @property
    def caps(self) -> Caps:
        return self.settings.caps

    def of_kind(self, *kinds: str) -> list[LocalFile]:
        return [file for file in self.files if file.match and file.match.kind in kinds]


@dataclass
class Capture:
    """One process of a source. Its other fields may be set until `rows` is exhausted."""

    facts: Facts = field(default_factory=Facts)
    rows: Iterable[Rows] = ()
    """Lazy batches of bounded size. CaptureRefused from here refuses this capture alone.

    A kind that yields nothing was not collected; an empty batch says that it was, and found none.
    """
    part: str = ""
    """Distinguishes it from the source's other captures, if there are any."""
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """Why a view is missing or partial, by view name; `evidence` shows it."""
    provisional: bool = False
    """It was read without a tool that would give more; see `Reader.abilities`."""


class Reader(ABC):
    """Turns one capture format into Arrow batches."""

    format: ClassVar[str]
    version: ClassVar[int] = 1
    """Increase it when the same file would now give other rows, or no longer be refused."""
    richness: ClassVar[int] = 0
    """Of several forms of one process, the highest is read."""
    subfolders: ClassVar[tuple[str, ...]] = ()
    """Folders beside a file that hold its companions. They are listed even if only it is named."""

    @abstractmethod
    def recognize(self, probe: Probe) -> Match | None:
        """Return the file's role in this format, if any. Decide by content: files get renamed.

        A damaged file of this format should still match, so that `read` can refuse it.
        """

    def group(self, listing: Listing) -> Iterable[Group]:
        """Gather files into sources; by default, each recognized file is one."""
        for entry in listing.matching(self.format):
            yield Group(entry.path, entry.path, (entry,))

    @abstractmethod
    def read(self, source: Source) -> Iterator[Capture]:
        """Yield each process, or raise CaptureRefused. Each is consumed before the next."""

    def companion_folder(self, path: str) -> str | None:
        """If an earlier version may have grouped this file wrongly, the folder of its capture.

        Re-derivation then groups the stored files of that folder again.
        """
        return None

    def abilities(self, settings: Settings) -> str:
        """A fingerprint. When it changes, refused and provisional captures are read again."""
        return str(self.version)


def process_key(folder: str, prefix: str) -> str:
    """The group key that all forms of one rocprofv3 process share; `prefix` is its `-o` name."""
    return posixpath.join(folder, f"{prefix}*")
