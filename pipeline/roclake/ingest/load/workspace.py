"""Downloads and unpacks a source's files into a worker's scratch folder, within the size caps."""

import posixpath
import socket
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from roclake.formats.capture_names import is_named_like_capture
from roclake.formats.compression import (
    ZIP_DAMAGE,
    decompressing,
    is_compressed,
    is_macos_metadata,
    unzipping,
)
from roclake.formats.containers import bundles
from roclake.formats.containers.bundles import BROKEN_LINK, UnpackBudget, destination
from roclake.formats.listing import RAW_ONLY, UNREADABLE, Entry
from roclake.formats.probe import Probe
from roclake.formats.reader import Group, LocalFile
from roclake.ingest.discover.jobs import recognize
from roclake.ingest.discover.label_files import is_label_file
from roclake.ingest.discover.walk import stat_source
from roclake.ingest.load.spooled_member import SpooledMember
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.storage.locations import filesystem, is_local
from roclake.support.errors import CaptureDeferred, CaptureRefused


class Workspace:
    """The local files of one job's entries, and of the members of its bundles."""

    def __init__(self, location: str, settings: Settings, scratch: Path) -> None:
        self.settings = settings
        self.budget = UnpackBudget(location, settings.caps)
        self._scratch = scratch
        self._local: dict[str, Path] = {}
        self._depth: dict[str, int] = {}
        self._still_packed: dict[str, str] = {}
        """By path, the name in its bundle of each member that no reader recognized."""

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    def provide(self, entry: Entry, path: Path) -> None:
        """Use a local file for an entry, such as one from a raw copy."""
        self._local[entry.path] = path

    def original(self, entry: Entry) -> Path:
        if entry.path not in self._local:
            self.budget.spend(size=0 if _is_bundle(entry) else entry.size)
            if is_local(entry.path):
                return self._local.setdefault(entry.path, Path(entry.path))
            target = self._scratch / f"download-{len(self._local)}"
            filesystem(entry.path, self.settings).get_file(entry.path, str(target))
            self._local[entry.path] = target
        return self._local[entry.path]

    def plain_files(self, group: Group) -> tuple[LocalFile, ...]:
        UnpackBudget(group.location, self.settings.caps).spend(files=len(group.files))
        for entry in group.files:
            if not (entry.match and entry.match.companion):
                self._require_size(entry, entry.size)
        return tuple(map(self._plain_file, group.files))

    def _plain_file(self, entry: Entry) -> LocalFile:
        if entry.match and entry.match.kind == RAW_ONLY:
            return LocalFile(entry.path, entry.name, self.original(entry), entry.match)
        try:
            self._require_size(entry, entry.size)
            return LocalFile(entry.path, entry.name, self._plain(entry), entry.match)
        except CaptureRefused as error:
            if not (entry.match and entry.match.companion) or error.source != entry.path:
                raise
            match = replace(entry.match, kind=UNREADABLE, notes=(error.cause, error.remedy))
            return LocalFile(entry.path, entry.name, self.original(entry), match)

    def _require_size(self, entry: Entry, size: int, *, is_partial: bool = False) -> None:
        if entry.match and entry.match.capped:
            at_least = is_partial or entry.name != posixpath.basename(entry.path)
            caps = self.settings.caps
            caps.require_file_size(entry.path, size, entry.match.format, at_least=at_least)

    def unpack_bundle(self, entry: Entry) -> list[Entry]:
        """List a bundle as if it were a folder, and unpack the members that a reader recognizes."""
        assert entry.match
        depth = self._depth.get(entry.path, 0) + 1
        self.budget.require_depth(depth)
        folder = self.new_folder()
        found: dict[str, Entry] = {}
        links: dict[str, str] = {}
        with _refusing_damage(entry, found):
            for member in bundles.members(
                entry.path, self.original(entry), entry.match.kind, self.budget
            ):
                if is_macos_metadata(member.name):
                    continue
                if isinstance(member, bundles.Link):
                    links[member.name] = member.target
                else:
                    found[member.name] = self._extract(entry, member, folder / str(len(found)))
        entries = [*found.values(), *self._linked(entry, links, found)]
        self._depth |= {each.path: depth for each in entries}
        return entries

    def unpack_members(self, bundle: Entry, entries: Iterable[Entry]) -> None:
        """Unpack members that no reader recognized but one needs, as when a manifest names them."""
        assert bundle.match
        wanted: dict[str, set[str]] = {}
        for entry in entries:
            if entry.path in self._still_packed:
                wanted.setdefault(self._still_packed.pop(entry.path), set()).add(entry.path)
                self.budget.spend(size=entry.size)
        if not wanted:
            return
        folder = self.new_folder()
        uncounted = UnpackBudget(bundle.path, self.settings.caps)
        with _refusing_damage(bundle, ()):
            for member in bundles.members(
                bundle.path, self.original(bundle), bundle.match.kind, uncounted
            ):
                if isinstance(member, bundles.BundleMember) and member.name in wanted:
                    target = folder / str(len(wanted))
                    SpooledMember(member, target, uncounted).unpack(member.size)
                    self._local |= dict.fromkeys(wanted.pop(member.name), target)
                if not wanted:
                    return

    def _linked(
        self, bundle: Entry, links: dict[str, str], found: dict[str, Entry]
    ) -> Iterator[Entry]:
        """A link to a file becomes a second name for it. Links to folders are skipped."""
        folders = {posixpath.dirname(name) for name in found} if links else set()
        nothing = self.new_folder() / "nothing"
        nothing.touch()
        aliases: dict[Entry, Entry] = {}
        for name in links:
            path, end = f"{bundle.path}/{name}", destination(name, links)
            if end in found:
                aliases[replace(found[end], path=path)] = found[end]
            elif is_named_like_capture(posixpath.basename(name)) and end not in folders:
                self._local[path] = nothing
                yield Entry(path, 0, bundle.modified_ns, match=BROKEN_LINK)
        # A reader may recognize a file by its link's name alone.
        named = (a for a in aliases if is_named_like_capture(a.name) or is_label_file(a))
        self.unpack_members(bundle, map(aliases.__getitem__, named))
        for alias, target in aliases.items():
            yield self._alias(alias, target)

    def _alias(self, alias: Entry, target: Entry) -> Entry:
        if target.path in self._still_packed:
            self._still_packed[alias.path] = self._still_packed[target.path]
            return alias
        self.budget.spend(size=target.size)
        local = self._local[alias.path] = self._local[target.path]
        # A file past the file cap was not unpacked in full, and is refused under any name.
        is_whole = local.stat().st_size == target.size
        match = recognize(Probe(alias.path, target.size, partial(_open, local)))
        return replace(alias, match=match if is_whole or not match else target.match)

    def _extract(self, bundle: Entry, member: bundles.BundleMember, target: Path) -> Entry:
        path = f"{bundle.path}/{member.name}"
        spooled = SpooledMember(member, target, self.budget)
        match = recognize(Probe(path, member.size, spooled.open))
        modified_ns = int(member.modified) * 10**9 if 0 < member.modified < 2**33 else 0
        entry = Entry(path, member.size, modified_ns or bundle.modified_ns, match=match)
        if match or is_label_file(entry):
            spooled.count()
            # What is past the file cap would be refused by its size alone.
            caps = self.settings.caps
            spooled.unpack(
                caps.file_mib(match.format) * MIB if match and match.capped else entry.size
            )
            self._local[path] = target
        else:
            spooled.unpack(0)  # raises if the bundle is damaged here
            target.unlink()
            self._still_packed[path] = member.name
        return entry

    def _plain(self, entry: Entry) -> Path:
        path, depth = self.original(entry), self._depth.get(entry.path, 0)
        member = Probe(entry.path, entry.size, partial(_open, path)).member
        while member or is_compressed(_head(path)):
            depth += 1
            self.budget.require_depth(depth)
            path, member = self._decompress(entry, path, member), None
        return path

    def _decompress(self, entry: Entry, path: Path, member: str | None) -> Path:
        target = self.new_folder() / entry.name
        with path.open("rb") as packed, target.open("wb") as plain:
            try:
                stream = unzipping(packed, member) if member else decompressing(packed, _head(path))
                while chunk := stream.read(MIB):
                    plain.write(chunk)
                    self.budget.spend(size=len(chunk))
                    self._require_size(entry, plain.tell(), is_partial=True)
            except ZIP_DAMAGE as error:
                reached = entry.size if packed.closed else packed.tell()
                raise _damaged(entry.path, error, f"by byte {reached}") from None
        return target


def require_unchanged(entries: tuple[Entry, ...], settings: Settings) -> None:
    for entry in entries:
        now = stat_source(entry.path, settings)
        if now is None:
            raise CaptureDeferred(
                entry.path,
                f"it was listed, but is not there on {socket.gethostname()}",
                "Unless it was deleted, mount the sources at the same path on every worker",
            )
        if replace(now, match=entry.match) != entry:
            raise CaptureDeferred(
                entry.path,
                "it changed while it was being read",
                "Nothing to do: the next run takes it once it is complete",
            )


def _is_bundle(entry: Entry) -> bool:
    return entry.match is not None and entry.match.format == bundles.FORMAT


def _open(path: Path) -> BinaryIO:
    return path.open("rb")


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


@contextmanager
def _refusing_damage(bundle: Entry, read_so_far: Sized) -> Iterator[None]:
    try:
        yield
    except bundles.BUNDLE_DAMAGE as error:
        raise _damaged(bundle.path, error, f"after {len(read_so_far)} files") from None


def _damaged(path: str, error: Exception, place: str) -> Exception:
    if isinstance(error, OSError) and error.errno:
        return error  # the disk's fault, not the file's
    return CaptureRefused(
        path,
        f"its packing is cut short or damaged {place} ({error})",
        "Copy or pack it again, once the job has finished writing",
    )
