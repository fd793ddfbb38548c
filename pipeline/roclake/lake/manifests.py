"""Reads and commits manifests. A commit is the atomic creation of the next revision's file."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice

import duckdb
import pyarrow as pa
from pydantic import ValidationError

from roclake.lake.layout import require_known_version
from roclake.schema.manifest import Manifest
from roclake.storage.locations import is_local
from roclake.storage.store import Store
from roclake.support.errors import LakeError

_NAME = re.compile(r"([0-9a-f]{16})\.(\d{1,18})\.json")
_DIFFERENCES = f"""
SELECT capture_id, listed.revision, known.revision IS NOT NULL
FROM (
    SELECT name[:16] AS capture_id, max(name[18:-6]::BIGINT) AS revision FROM _names
    WHERE regexp_full_match(name, '{_NAME.pattern}') GROUP BY ALL
) listed FULL JOIN _manifests known USING (capture_id)
WHERE listed.revision IS DISTINCT FROM known.revision ORDER BY capture_id
"""


def manifest_key(capture_id: str, revision: int) -> str:
    return f"manifests/{capture_id}.{revision}.json"


class Manifests:
    def __init__(self, store: Store) -> None:
        self.store = store

    def revisions(self) -> dict[str, int]:
        """The highest revision of every capture, removed ones included, from one listing."""
        highest: dict[str, int] = {}
        for name in self.store.names("manifests"):
            if match := _NAME.fullmatch(name):
                highest[match[1]] = max(highest.get(match[1], 0), int(match[2]))
        return highest

    def read(self, capture_id: str, revision: int) -> Manifest:
        key = manifest_key(capture_id, revision)
        return parse_manifest(self.store.url(key), self.store.read(key))

    def read_all(self, revisions: Iterable[tuple[str, int]]) -> Iterator[Manifest]:
        if is_local(self.store.root):
            yield from (self.read(*revision) for revision in revisions)
            return
        pending = iter(revisions)
        with ThreadPoolExecutor(16) as pool:
            while some := list(islice(pending, 256)):
                yield from pool.map(lambda revision: self.read(*revision), some)

    def latest(self, capture_id: str) -> Manifest | None:
        """Revisions have no gaps, so counting up finds the last without a listing."""
        revision = 0
        while self.store.stat(manifest_key(capture_id, revision + 1)):
            revision += 1
        return self.read(capture_id, revision) if revision else None

    def live(self) -> Iterator[Manifest]:
        """The latest revision of each capture that was not removed."""
        return (m for m in self.read_all(self.revisions().items()) if not m.removed)

    def commit(
        self, capture_id: str, decide: Callable[[Manifest | None], Manifest | None]
    ) -> Manifest | None:
        """Commit `decide(latest)` as the next revision and return it, unless `decide` gives None.

        If another writer commits first, retry with that writer's revision.
        """
        while True:
            latest = self.latest(capture_id)
            wanted = decide(latest)
            if wanted is None:
                return None
            if committed := self.commit_after(latest, wanted):
                return committed

    def commit_after(self, latest: Manifest | None, wanted: Manifest) -> Manifest | None:
        """Commit the revision that follows `latest`. None if another writer committed it first."""
        revision = latest.revision + 1 if latest else 1
        manifest = wanted.model_copy(
            update={"revision": revision, "committed_at": datetime.now(UTC)}
        )
        key, data = manifest_key(manifest.capture_id, revision), manifest.model_dump_json().encode()
        return manifest if create_or_read(self.store, key, data) == data else None


def manifest_differences(
    catalog: duckdb.DuckDBPyConnection, store: Store
) -> list[tuple[str, int | None, bool]]:
    """The captures whose latest revision is not the catalog's, from one listing.

    Each comes with that revision, or None if it has no manifest, and whether the catalog knows it.
    """
    names = pa.array((name for name in store.names("manifests") if name.isascii()), pa.string())
    catalog.register("_names", pa.table({"name": names}))
    try:
        return catalog.execute(_DIFFERENCES).fetchall()
    finally:
        catalog.unregister("_names")


def create_or_read(store: Store, key: str, data: bytes) -> bytes:
    """Create a key if it is absent, and return its content."""
    try:
        store.create(key, data)
    except OSError as error:
        # An error may mean a lost race or a lost response, so read the key to find out.
        try:
            return store.read(key)
        except FileNotFoundError:
            raise error from None
    return data


def parse_manifest(location: str, data: bytes) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(data)
    except ValidationError as error:
        if version := re.match(rb'\{"format_version":(\d+)', data):
            require_known_version(location, int(version[1]))
        raise LakeError(
            location,
            f"the manifest is damaged ({error.errors()[0]['msg']})",
            "Restore it from a backup, or delete it and ingest that capture again",
        ) from None
    require_known_version(location, manifest.format_version)
    return manifest
