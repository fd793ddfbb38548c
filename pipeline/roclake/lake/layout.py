"""The paths in a lake, and opening one."""

import json
import uuid
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from roclake.schema.labels import Labels
from roclake.schema.manifest import FORMAT_VERSION
from roclake.settings import Settings
from roclake.storage.local_store import LocalStore
from roclake.storage.locations import absolute, filesystem, is_local, is_s3
from roclake.storage.object_store import ObjectStore
from roclake.storage.store import MARKER, Store
from roclake.support.errors import LakeError, UsageError

CATALOG = "catalog.duckdb"
OWN_NAMES = frozenset(
    {MARKER, CATALOG, "tables", "raw", "manifests", "quarantine", "state", "warehouse"}
)
_FOLDER_NAME_BYTES = 120


def store_of(settings: Settings) -> Store:
    """The storage at the lake's location, whether or not a lake is there."""
    root = absolute(settings.lake)
    if not (is_local(root) or is_s3(root)):
        raise UsageError(root, "a lake cannot be kept there", "Use a path or an s3:// URL")
    return LocalStore(root) if is_local(root) else ObjectStore(root, filesystem(root, settings))


def open_lake(settings: Settings, *, create: bool = False) -> Store:
    """Open the lake's storage and check its format version."""
    store = store_of(settings)
    try:
        if create:
            store.require_safe_writes()
        if create and store.stat(MARKER) is None:
            with suppress(FileExistsError):
                store.create(MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())
        version = int(json.loads(store.read(MARKER))["format_version"])
    except FileNotFoundError:
        raise LakeError(
            store.root,
            "there is no lake here",
            "Name one with --lake or ROCLAKE_LAKE, or make one with `roclake ingest`",
        ) from None
    except NotADirectoryError:
        raise LakeError(store.root, "it is not a folder", "Name the lake's folder") from None
    except OSError as error:
        what = "path and permissions" if is_local(store.root) else "endpoint and credentials"
        raise LakeError(store.root, f"it cannot be opened ({error})", f"Check its {what}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise LakeError(
            store.url(MARKER), "it does not name a format version", "Restore it from a backup"
        ) from None
    require_known_version(store.root, version)
    return store


def require_known_version(location: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise LakeError(
            location,
            f"it has format version {version}, and this roclake reads up to {FORMAT_VERSION}",
            "Upgrade roclake",
        )


def new_table_keys(views: Iterable[str], capture_id: str, labels: Labels) -> dict[str, str]:
    """A new file key for each view.

    The date and workload folders are only for outside tools. Views take both from manifests.
    """
    workload = labels.values()["workload"].encode()[:_FOLDER_NAME_BYTES]
    while len(folder := quote(workload.decode(errors="ignore"), safe="")) > _FOLDER_NAME_BYTES:
        workload = workload[:-1]
    partition = f"date={labels.captured_at:%Y-%m-%d}/workload={folder}/capture_id={capture_id}"
    name = f"{partition}/{uuid.uuid4().hex[:16]}.parquet"
    return {view: f"tables/{view}/{name}" for view in views}
