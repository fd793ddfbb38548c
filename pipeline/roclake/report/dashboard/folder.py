"""The site's files on disk.

A data file is named by its content hash, and index.html is replaced last by an atomic rename, so a
reader sees one consistent generation. The previous generation is kept for pages that are open.

Shards that change together, such as a workload's, form a group. It has a subfolder and an index of
its own, so a refresh reads and writes nothing of a group that is unchanged.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

import orjson
from pydantic import BaseModel, Field, ValidationError

from roclake.support.atomic_files import TEMPORARY_NAME, write_atomically

DATA = "roclake-data"
MARK = b'<meta name="generator" content="roclake dashboard">'
_OWN_NAME = re.compile(
    rf"[0-9a-f]{{12,}}\.(js|css|parquet)|{TEMPORARY_NAME}|\.roclake-[0-9a-f]{{32}}"
)
_OWN_FOLDER = re.compile(r"[0-9a-f]{16}|captures")  # the first release had a file for each capture
_CALL, _END = b"roclakeData(", b");\n"

Shards = dict[str, tuple[str, str]]
"""By shard key: the hash of its rows, and its file name."""


def data_script(json_text: str) -> bytes:
    """JSONP, since fetch() fails on file:// URLs. `<` is escaped so that no tag can appear."""
    return _CALL + json_text.replace("<", "\\u003c").encode() + _END


class GroupState(BaseModel):
    stamp: str
    index: str
    file_count: int
    retired: list[str]
    """The files that only the previous generation uses."""


class SiteGeneration(BaseModel):
    files: set[str] = Field(default_factory=set)
    shards: Shards = Field(default_factory=dict)
    groups: dict[str, GroupState] = Field(default_factory=dict)


class ShardFolder:
    """One folder's shards, in the last generation and in the next."""

    def __init__(self, path: Path, last: Shards) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self.last = path, last
        self.present = set(os.listdir(path))
        self.shards: Shards = {}
        self.files: set[str] = set()

    def add(self, content: bytes, ending: str) -> str:
        name = _file_name(content, ending)
        if name not in self.present or (self.path / name).stat().st_size != len(content):
            write_atomically(self.path / name, content)
        self.files.add(name)
        return name

    def last_file(self, key: str) -> Path | None:
        """A shard of the last generation, unless it is missing or damaged."""
        _, name = self.last.get(key, ("", ""))
        path = self.path / name
        is_sound = name in self.present and name == _file_name(path.read_bytes(), path.suffix)
        return path if is_sound else None

    def keep_shard(self, key: str, stamp: str = "") -> bool:
        """Reuse a shard of the last generation, if its rows are unchanged."""
        known, name = self.last.get(key, (None, ""))
        if known != stamp or name not in self.present:
            return False
        self.shards[key] = stamp, name
        self.files.add(name)
        return True

    def add_shard(self, key: str, content: bytes, stamp: str = "", ending: str = ".js") -> None:
        self.shards[key] = stamp, self.add(content, ending)


class SiteFolder:
    """A context manager that holds the folder's lock."""

    def __init__(self, path: Path) -> None:
        self._entry, self._data = path / "index.html", path / DATA
        self._state = self._data / "generation.json"
        self._last = SiteGeneration()
        self._groups: dict[str, GroupState] = {}
        self._unwanted: list[tuple[Path, Collection[str]]] = []

    def __enter__(self) -> Self:
        self._data.mkdir(parents=True, exist_ok=True)
        self._lock = (self._data / "lock").open("ab")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        with suppress(FileNotFoundError, ValidationError):
            self._last = SiteGeneration.model_validate_json(self._state.read_bytes())
        self.top = ShardFolder(self._data, self._last.shards)
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.close()

    def add(self, content: bytes, ending: str) -> str:
        """Returns its path from the entry page."""
        return f"{DATA}/{self.top.add(content, ending)}"

    def last_groups(self, kind: str) -> list[str]:
        """The names in the last generation's keys `kind/name`."""
        keys = (key.partition("/") for key in self._last.groups)
        return sorted(name for own_kind, _, name in keys if own_kind == kind)

    def is_whole(self, key: str) -> bool:
        """Whether a group of the last generation still has all its files."""
        state = self._last.groups[key]
        names = _listing(self._data / _folder_name(key))
        return state.index in names and len(names.difference(state.retired)) >= state.file_count

    def keep_group(self, key: str, stamp: str = "") -> bool:
        """Reuse a group of the last generation, if its stamp is unchanged."""
        state = self._last.groups.get(key)
        if state is None or state.stamp != stamp or not self.is_whole(key):
            return False
        self._groups[key] = state.model_copy(update={"retired": []})
        self._unwanted.append((self._data / _folder_name(key), state.retired))
        return True

    def open_group(self, key: str) -> ShardFolder:
        path, last = self._data / _folder_name(key), {}
        with suppress(KeyError, FileNotFoundError, orjson.JSONDecodeError):
            index = (path / self._last.groups[key].index).read_bytes()
            last = orjson.loads(index[len(_CALL) : -len(_END)])
        return ShardFolder(path, last)

    def close_group(self, key: str, group: ShardFolder, stamp: str = "") -> None:
        """Put an opened group into the next generation."""
        listed = orjson.dumps(group.shards, option=orjson.OPT_SORT_KEYS).decode()
        index = group.add(data_script(listed), ".js")
        previous = {name for _, name in group.last.values()}
        if last := self._last.groups.get(key):
            previous.add(last.index)
        self._groups[key] = GroupState(
            stamp=stamp,
            index=index,
            file_count=len(group.files),
            retired=sorted(previous - group.files),
        )
        self._unwanted.append((group.path, group.present - group.files - previous))

    def index(self) -> dict[str, str]:
        """The path of each top-level script and of each group's index, by key."""
        shards = {key: name for key, (_, name) in self.top.shards.items() if name.endswith(".js")}
        groups = {key: f"{_folder_name(key)}/{one.index}" for key, one in self._groups.items()}
        return dict(sorted((shards | groups).items()))

    def publish(self, page: bytes) -> Path:
        state = SiteGeneration(files=self.top.files, shards=self.top.shards, groups=self._groups)
        write_atomically(self._entry, page)
        write_atomically(self._state, state.model_dump_json().encode())
        _prune(self._data, self.top.present - self.top.files - self._last.files)
        for path, names in self._unwanted:
            _prune(path, names)
        used = set(map(_folder_name, self._groups | self._last.groups))
        for name in filter(_OWN_FOLDER.fullmatch, self.top.present - used):
            _prune(self._data / name, _listing(self._data / name))
            with suppress(OSError):  # it holds someone else's files
                (self._data / name).rmdir()
        return self._entry


def _file_name(content: bytes, ending: str) -> str:
    return hashlib.sha256(content).hexdigest()[:20] + ending


def _folder_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def _listing(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _prune(folder: Path, names: Collection[str]) -> None:
    for name in filter(_OWN_NAME.fullmatch, names):
        (folder / name).unlink(missing_ok=True)
