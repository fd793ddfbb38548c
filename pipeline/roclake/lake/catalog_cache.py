"""Keeps a local copy of a remote lake's catalog, which is used for as long as its ETag holds."""

import hashlib
from contextlib import suppress
from pathlib import Path

from roclake.lake.layout import CATALOG
from roclake.storage.locations import is_local
from roclake.storage.store import Stat, Store
from roclake.support.atomic_files import temporary_beside

_COPIES_KEPT = 2
"""Another process may be about to open the one before the newest."""


def fetch_catalog(store: Store, target: Path, current: Stat | None = None) -> Path:
    """The path of a local copy, which must not be changed. `current` saves a request.

    The copy is downloaded to `target` if the user's cache folder cannot take it.
    """
    if is_local(store.root):
        return store.fetch(CATALOG, target)
    if not (current := current or store.stat(CATALOG)):
        raise FileNotFoundError(store.url(CATALOG))
    from platformdirs import user_cache_path

    folder = user_cache_path("roclake") / "catalogs" / _hashed(store.root)
    copy = folder / f"{_hashed(current.version)}.duckdb"
    with suppress(OSError):
        if not copy.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with temporary_beside(copy) as download:
                store.fetch(CATALOG, download).replace(copy)
            _delete_old_copies(folder)
        return copy
    return store.fetch(CATALOG, target)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _delete_old_copies(folder: Path) -> None:
    """Also the downloads of killed processes, once they are older than the copies that stay."""
    with suppress(OSError):
        kept = sorted(path.stat().st_mtime for path in folder.glob("*.duckdb"))[-_COPIES_KEPT:]
        for path in folder.iterdir():
            if len(kept) == _COPIES_KEPT and path.stat().st_mtime < kept[0]:
                path.unlink()
