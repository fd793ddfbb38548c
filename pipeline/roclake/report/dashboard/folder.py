"""The site's files on disk.

A data file is named by its content hash, and index.html is replaced last by an atomic rename, so a
reader sees one consistent generation. The previous generation is kept for pages that are open. A
capture's file refers to no other, so it has a fixed name and is replaced on its own.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from roclake.support.atomic_files import TEMPORARY_NAME, write_atomically

DATA = "roclake-data"
MARK = b'<meta name="generator" content="roclake dashboard">'
_OWN_NAME = re.compile(rf"[0-9a-f]{{12,}}\.(js|css)|{TEMPORARY_NAME}|\.roclake-[0-9a-f]{{32}}")


class SiteGeneration(BaseModel):
    files: set[str] = Field(default_factory=set)
    shards: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """By shard key: the hash of its rows, and its file name."""
    captures: dict[str, str] = Field(default_factory=dict)
    """By capture id: the hash of its revision."""


class SiteFolder:
    """A context manager that holds the folder's lock."""

    def __init__(self, path: Path) -> None:
        self._entry, self._data = path / "index.html", path / DATA
        self._captures, self._state = self._data / "captures", self._data / "generation.json"
        self._last, self._next = SiteGeneration(), SiteGeneration()

    def __enter__(self) -> Self:
        self._captures.mkdir(parents=True, exist_ok=True)
        self._lock = (self._data / "lock").open("ab")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        with suppress(FileNotFoundError, ValidationError):
            self._last = SiteGeneration.model_validate_json(self._state.read_bytes())
        self._present = set(os.listdir(self._data))
        self._present_captures = set(os.listdir(self._captures))
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.close()

    def add(self, content: bytes, ending: str) -> str:
        """Returns its path from the entry page."""
        name = hashlib.sha256(content).hexdigest()[:20] + ending
        if name not in self._present or (self._data / name).stat().st_size != len(content):
            write_atomically(self._data / name, content)
        self._next.files.add(name)
        return f"{DATA}/{name}"

    def keep_shard(self, key: str, stamp: str) -> bool:
        """Reuse a shard of the last generation, if its rows are unchanged."""
        known, name = self._last.shards.get(key, ("", ""))
        if known != stamp or name not in self._present:
            return False
        self._next.shards[key] = stamp, name
        self._next.files.add(name)
        return True

    def add_shard(self, key: str, stamp: str, content: bytes) -> None:
        self._next.shards[key] = stamp, self.add(content, ".js").removeprefix(f"{DATA}/")

    def shard_files(self) -> dict[str, str]:
        return {key: name for key, (_, name) in sorted(self._next.shards.items())}

    def stale_captures(self, stamps: dict[str, str]) -> list[str]:
        """Record every capture's hash, and return the ids whose file is missing or outdated."""
        self._next.captures, known, present = stamps, self._last.captures, self._present_captures
        return [
            id
            for id, stamp in stamps.items()
            if known.get(id) != stamp or f"{id}.js" not in present
        ]

    def add_capture(self, capture_id: str, content: bytes) -> None:
        write_atomically(self._captures / f"{capture_id}.js", content)

    def publish(self, page: bytes) -> Path:
        write_atomically(self._entry, page)
        write_atomically(self._state, self._next.model_dump_json().encode())
        _prune(self._data, self._present, self._next.files | self._last.files)
        _prune(self._captures, self._present_captures, {f"{id}.js" for id in self._next.captures})
        return self._entry


def _prune(folder: Path, present: set[str], wanted: Collection[str]) -> None:
    for name in present.difference(wanted):
        if _OWN_NAME.fullmatch(name):
            (folder / name).unlink(missing_ok=True)
