"""Lists the files under source roots, and never follows a link out of them."""

import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from operator import attrgetter
from typing import Any, BinaryIO, cast

from roclake.formats.capture_names import could_be_capture
from roclake.formats.listing import Entry
from roclake.formats.registry import readers
from roclake.lake.layout import MARKER, OWN_NAMES
from roclake.settings import Settings
from roclake.storage.locations import filesystem, is_local, is_s3, is_within
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError

_NEVER_CAPTURES = frozenset({".git", ".snapshot", "__MACOSX", "__pycache__"})


def open_source(path: str, settings: Settings) -> BinaryIO:
    if is_local(path):
        return open(path, "rb")
    return cast(BinaryIO, filesystem(path, settings).open(path, "rb", cache_type="none"))


def stat_source(path: str, settings: Settings) -> Entry | None:
    """The regular file at a path, if there is one."""
    try:
        if is_local(path):
            return _local_entry(path, os.stat(path))
        return _remote_entry(path, filesystem(path, settings).info(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


class Walker:
    def __init__(self, roots: Sequence[str], settings: Settings) -> None:
        self._roots, self._settings = roots, settings
        self.problems: list[RoclakeError] = []
        """What could not be listed, and may hold captures."""
        self.links_not_followed: list[str] = []

    def files(self, folder: str, *, recursive: bool = True) -> list[Entry]:
        return [entry for _, files in self.folders(folder, recursive=recursive) for entry in files]

    def folders(self, top: str, *, recursive: bool = True) -> Iterator[tuple[str, list[Entry]]]:
        """Each folder that has files, with them. The folders under it follow it directly."""
        if is_local(top):
            return self._local_folders(top, recursive)
        entries = sorted(
            self._remote_files(top, recursive), key=lambda entry: entry.folder.replace("/", "\0")
        )
        return ((folder, list(files)) for folder, files in groupby(entries, attrgetter("folder")))

    def companion_files(self, folder: str) -> list[Entry]:
        """The files in those subfolders of `folder` where a reader looks for companions."""
        names = {name for reader in readers().values() for name in reader.subfolders}
        paths = [posixpath.join(folder, n) for n in sorted(names) if not self._is_excluded(n)]
        if is_local(folder):
            paths = [p for p in paths if os.path.isdir(p) and self._is_inside(os.path.realpath(p))]
        return [entry for path in paths for entry in self.files(path, recursive=False)]

    def look_up(self, path: str) -> Entry | None:
        """A file that a manifest names. Raises PermissionError if it is outside every root."""
        if "\0" in path:
            return None
        if not self._is_inside(os.path.realpath(path) if is_local(path) else path):
            raise PermissionError(path)
        try:
            return stat_source(path, self._settings)
        except OSError:
            return None

    def _is_excluded(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._settings.exclude)

    def _is_inside(self, path: str) -> bool:
        return any(is_within(path, root) for root in self._roots)

    def _remote_files(self, top: str, recursive: bool) -> list[Entry]:
        listed = (_remote_entry(*found) for found in self._remote_listing(top, recursive))
        entries = list(filter(None, listed))
        lakes = [entry.folder for entry in entries if entry.path.endswith(f"/{MARKER}")]
        skipped = [f"{lake}/{name}" for lake in lakes for name in OWN_NAMES]
        return [
            entry
            for entry in entries
            if not any(is_within(entry.path, own) for own in skipped)
            and not _NEVER_CAPTURES.intersection(entry.path.split("/"))
            and not (recursive and any(map(self._is_excluded, entry.path[len(top) :].split("/"))))
        ]

    def _remote_listing(self, top: str, recursive: bool) -> Iterator[tuple[str, dict[str, Any]]]:
        fs = filesystem(top, self._settings)
        protocol, _, path = top.partition("://")
        if recursive and is_s3(top):  # `find` would hold over a kilobyte for each object
            for found in fs.objects(top):
                url = f"s3://{path.partition('/')[0]}/{found['Key']}"
                yield url, {**found, "type": "file", "size": found["Size"]}
        else:
            found = fs.find(top, maxdepth=None if recursive else 1, detail=True)
            yield from ((f"{protocol}://{path}", info) for path, info in found.items())

    def _local_folders(self, top: str, recursive: bool) -> Iterator[tuple[str, list[Entry]]]:
        pending, followed = [top], {top}
        while pending:
            folder, files, subfolders = pending.pop(), [], []
            for item in self._scan(folder):
                if recursive and self._settings.exclude and self._is_excluded(item.name):
                    continue
                if item.is_symlink() and not self._may_follow(item, followed):
                    continue
                try:
                    if item.is_dir():
                        subfolders.append(item.path)
                    elif entry := _local_entry(item.path, item.stat()):
                        files.append(entry)
                except FileNotFoundError:
                    continue  # a job's temporary file, gone since the listing
                except OSError as error:
                    self._report_unreadable(item.path, error)
            if recursive:
                pending += sorted(subfolders, reverse=True)
            if files:
                yield folder, sorted(files, key=attrgetter("path"))

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as scan:
                items = [item for item in scan if item.name not in _NEVER_CAPTURES]
        except OSError as error:
            self._report_unreadable(folder, error)
            return []
        if any(item.name == MARKER for item in items):
            items = [item for item in items if item.name not in OWN_NAMES]
        # macOS leaves a `._name` of metadata beside each file that it copies.
        return [
            item for item in items if not item.name.startswith("._") and self._has_utf8_name(item)
        ]

    def _has_utf8_name(self, item: os.DirEntry[str]) -> bool:
        printable = item.path.encode(errors="replace").decode()
        if printable != item.path and (item.is_dir() or could_be_capture(item.name)):
            self.problems.append(CaptureRefused(printable, "its name is not UTF-8", "Rename it"))
        return printable == item.path

    def _may_follow(self, link: os.DirEntry[str], followed: set[str]) -> bool:
        target = os.path.realpath(link.path)
        if not os.path.exists(target) or not self._is_inside(target):
            if os.path.isdir(target):
                self.links_not_followed.append(link.path)
            elif could_be_capture(link.name):
                cause = "outside the source folder" if os.path.exists(target) else "to nothing"
                remedy = "Copy the file in, or add its folder to extra_roots"
                self.problems.append(CaptureRefused(link.path, f"it is a link {cause}", remedy))
            return False
        if not os.path.isdir(target):
            return True
        if any(is_within(target, walked) for walked in followed):
            return False
        followed.add(target)
        return True

    def _report_unreadable(self, path: str, error: OSError) -> None:
        self.problems.append(unreadable(path, error))


def unreadable(path: str, error: OSError) -> CaptureDeferred:
    return CaptureDeferred(
        path,
        f"it cannot be read ({error.strerror or error})",
        "Check its permissions and storage; the next run tries again",
    )


def _local_entry(path: str, found: os.stat_result) -> Entry | None:
    if not stat.S_ISREG(found.st_mode):
        return None
    return Entry(path, found.st_size, found.st_mtime_ns, str(found.st_ctime_ns))


def _remote_entry(path: str, info: dict[str, Any]) -> Entry | None:
    if info["type"] != "file" or path.endswith("/"):
        return None
    modified = info.get("LastModified") or info.get("mtime") or info.get("created") or 0
    seconds = modified if isinstance(modified, int | float) else modified.timestamp()
    # A listing gives fractions of a second that a HEAD request leaves out.
    return Entry(path, info["size"], int(seconds) * 10**9, str(info.get("ETag", "")).strip('"'))
