"""Opens a lake's catalog for reading, even if the lake has moved or its derived files are gone."""

import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from roclake.lake.catalog import Draft, attach, stamps
from roclake.lake.catalog_cache import fetch_catalog
from roclake.lake.catalog_schema import layout_stamp
from roclake.lake.file_views import bind_views, warehoused_views
from roclake.lake.layout import open_lake
from roclake.lake.stored_settings import inherit_settings, only_stored_settings
from roclake.lake.warehouse.tables import INDEX
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.errors import AnalysisRefused
from roclake.support.ids import expand_id

# The id of a capture that was merged into another leads to that one.
_IDS_FROM = """
SELECT capture_id, coalesce(merged_into, capture_id) AS live FROM _manifests
WHERE starts_with(capture_id, ?) AND live IN (SELECT capture_id FROM captures)
"""


def connect(settings: Settings) -> duckdb.DuckDBPyConnection:
    """A read-only connection to the catalog as it is now. A later `publish` does not change it."""
    store = open_lake(settings)
    # An open database file can be unlinked, so a downloaded or repaired copy needs no cleanup.
    with scratch_folder(settings) as scratch:
        folder = Path(scratch)
        with suppress(duckdb.Error, FileNotFoundError, ValueError):
            path = fetch_catalog(store, folder / "fetched.duckdb")
            connection = attach(path, store, read_only=True)
            root, layout, _ = stamps(connection)
            if layout == layout_stamp():
                warehoused = warehoused_views(connection)
                usable = warehoused if warehoused and store.stat(INDEX) else []
                if (root, usable) == (store.root, warehoused):
                    return connection
                connection.close()
                return attach(_rebound(store, path, folder, usable), store, read_only=True)
            connection.close()
        return attach(_rebuilt(store, settings, folder), store, read_only=True)


def with_stored_settings(settings: Settings) -> Settings:
    """`settings`, with the lake's value for each key that it does not give. Stores nothing."""
    return inherit_settings(open_lake(settings), settings)


def require_lake(settings: Settings) -> None:
    """Raise unless the lake exists and this version can read it."""
    open_lake(settings)


def find_capture(connection: duckdb.DuckDBPyConnection, prefix: str) -> str:
    """The id of the one capture that starts with `prefix`."""
    known = dict(connection.execute(_IDS_FROM, [prefix.strip().lower()]).fetchall())
    return str(known[expand_id(prefix, known)])


def find_unarchived(connection: duckdb.DuckDBPyConnection, prefix: str) -> str:
    """Like `find_capture`, but refuses a capture whose events were archived."""
    capture_id = find_capture(connection, prefix)
    query = "SELECT archived_to FROM captures WHERE capture_id = ?"
    [(archive,)] = connection.execute(query, [capture_id]).fetchall()
    require_unarchived(capture_id, archive)
    return capture_id


def require_unarchived(capture_id: str, archive: str | None) -> None:
    if archive:
        remedy = f"Run `roclake archive restore {archive} {capture_id}` first"
        raise AnalysisRefused(capture_id, "its events were moved to an archive", remedy)


def _rebound(store: Store, catalog: Path, folder: Path, warehoused: list[str]) -> Path:
    copy = Path(shutil.copyfile(catalog, folder / "rebound.duckdb"))
    with attach(copy, store, read_only=False) as connection:
        bind_views(connection, store.root, warehoused)
        connection.execute("UPDATE _lake SET root = ?", [store.root])
        connection.execute("CHECKPOINT lake")
    return copy


def _rebuilt(store: Store, settings: Settings, folder: Path) -> Path:
    from roclake.publish.catalog import update

    draft = Draft(store, folder, rebuild=True)
    update(draft, only_stored_settings(store, settings))
    with suppress(OSError):  # the user may have read-only access
        draft.swap_in()
    return draft.path
