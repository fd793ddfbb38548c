"""Which files of the warehouse are still needed."""

from collections.abc import Collection

from roclake.lake.warehouse.index import read_index
from roclake.lake.warehouse.tables import FOLDER
from roclake.storage.store import Store


def needed_files(store: Store, files: Collection[str], cutoff: float) -> tuple[set[str], set[str]]:
    """Those that the tables list now, and those that they may have listed since `cutoff`."""
    if not (files := [key for key in files if key.startswith(f"{FOLDER}/")]):
        return set(), set()
    from roclake.lake.warehouse.iceberg import DAMAGED, IcebergTable  # slow to import

    index, _ = read_index(store)
    if index.root != store.root:  # until the next publish, nothing says which they are
        return set(), set(files)
    live: set[str] = set()
    recent: set[str] = set()
    spared = {name for name, time in index.dropped_at.items() if time > cutoff}
    for name, pointer in index.tables.items():
        try:
            table = IcebergTable(store, name, pointer.metadata)
            live |= table.current_files()
            recent |= table.files_since(cutoff)
        except DAMAGED:
            spared.add(name)
    return live, recent | {key for key in files if key.split("/")[1] in spared}
