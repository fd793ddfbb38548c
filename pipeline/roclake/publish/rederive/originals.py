"""Recovers a capture's original files, from its raw copy or from the source location."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from roclake.ingest.discover.walk import open_source, stat_source
from roclake.lake import raw
from roclake.lake.checksums import chunks_of, measure, save
from roclake.schema.manifest import SourceCopy
from roclake.settings import Settings
from roclake.storage.store import Store
from roclake.support.errors import LakeError, RoclakeError


def unpack_raw_copy(store: Store, copy: SourceCopy, folder: Path) -> bool:
    """Unpack the raw copy into `folder`. Return False if it is missing or damaged."""
    if copy.raw is None:
        return False
    try:
        with store.open(copy.raw.path) as stream:
            raw.unpack(copy, stream, folder)
    except (FileNotFoundError, LakeError):
        shutil.rmtree(folder, ignore_errors=True)
        return False
    return True


def source_is_unchanged(copy: SourceCopy, settings: Settings, folder: Path | None = None) -> bool:
    """Whether every source file still matches its checksum. With `folder`, copy them there."""
    try:
        for file in copy.files:
            path = f"{copy.folder}/{file.name}"
            entry = stat_source(path, settings)
            if entry is None or entry.size != file.size:
                return False
            if folder:
                (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            chunks = source_chunks(path, settings)
            found = save(chunks, folder / file.name) if folder else measure(chunks)
            if found != (file.size, file.sha256):
                return False
    except (OSError, RoclakeError):
        return False
    return True


def source_chunks(path: str, settings: Settings) -> Iterator[bytes]:
    with open_source(path, settings) as stream:
        yield from chunks_of(stream)
