"""Brings the Iceberg tables in line with the data files that a published catalog lists."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from roclake.lake.warehouse.index import (
    Index,
    Pointer,
    hint_key,
    read_index,
    swap_index,
    write_hints,
)
from roclake.lake.warehouse.tables import columns_of
from roclake.storage.locations import is_local
from roclake.storage.store import Store


def commit_files(
    store: Store,
    files: Mapping[str, Sequence[str]],
    generation: int,
    *,
    afresh: bool,
    present: Collection[str],
    cutoff: float,
    scratch: Path,
) -> None:
    """Make the tables those of `files`, unless they already show a later catalog.

    `present` is an earlier listing of the warehouse, which saves looking for most files. Snapshots
    that were replaced before `cutoff` are dropped from the tables that change.
    """
    contents = {name: _content(store, name, paths) for name, paths in files.items()}

    def exists(key: str) -> bool:
        return key in present or store.stat(key) is not None

    def update(index: Index) -> Index:
        if index.generation > generation:
            return index
        usable = {
            name: one for name, one in index.tables.items() if not afresh and exists(one.metadata)
        }
        kept = {name: one for name, one in usable.items() if one.content == contents.get(name)}
        changed = [name for name in files if name not in kept]

        def write(name: str) -> tuple[str, bool]:
            return _write_table(store, name, usable.get(name), files[name], cutoff)

        with ThreadPoolExecutor(1 if is_local(store.root) else 8) as pool:
            written = dict(zip(changed, pool.map(write, changed), strict=True))
        tables = kept | {
            name: Pointer(metadata=path, content=contents[name])
            for name, (path, _) in written.items()
        }
        new = {name for name, (_, is_new) in written.items() if is_new}
        dropped = (new & index.tables.keys()) | (index.tables.keys() - tables.keys())
        return Index(
            root=store.root,
            generation=generation if tables != index.tables else index.generation,
            tables=tables,
            dropped_at=index.dropped_at | dict.fromkeys(dropped, time.time()),
            unhinted=sorted(
                {*index.unhinted, *changed, *dropped}
                | {name for name in kept if not exists(hint_key(name))}
            ),
        )

    _update_index(store, update, scratch)


def expire_snapshots(store: Store, cutoff: float, scratch: Path) -> None:
    """Drop from every table the snapshots that were replaced before `cutoff`."""
    from roclake.lake.warehouse.iceberg import DAMAGED, IcebergTable

    def update(index: Index) -> Index:
        tables = dict(index.tables)
        for name, pointer in index.tables.items() if index.root == store.root else ():
            with suppress(*DAMAGED):  # the next publish makes it again
                table = IcebergTable(store, name, pointer.metadata)
                if table.expire_snapshots(cutoff):
                    tables[name] = Pointer(metadata=table.write(), content=pointer.content)
        # No hint may be left that leads to a file which is about to be deleted.
        unhinted = sorted({*index.unhinted, *tables})
        return index.model_copy(update={"tables": tables, "unhinted": unhinted})

    _update_index(store, update, scratch)


def _update_index(store: Store, update: Callable[[Index], Index], scratch: Path) -> None:
    """Swap in the updated index, and then write the version hints that it calls for."""
    while True:
        index, version = read_index(store)
        updated = update(index)
        if updated == index or swap_index(store, updated, version, scratch):
            break
    names = set(updated.unhinted)
    while names:
        index, version = read_index(store)
        names.update(index.unhinted)
        write_hints(store, index, sorted(names))
        # If another writer has swapped meanwhile, these hints may have replaced its newer ones.
        if swap_index(store, index.model_copy(update={"unhinted": []}), version, scratch):
            break


def _write_table(
    store: Store, name: str, pointer: Pointer | None, paths: Sequence[str], cutoff: float
) -> tuple[str, bool]:
    """Returns the path of the new metadata, and whether the table started afresh."""
    from roclake.lake.warehouse.iceberg import DAMAGED, IcebergTable  # slow to import

    with suppress(*DAMAGED):
        if pointer and (table := IcebergTable(store, name, pointer.metadata)).fits_this_lake:
            table.set_files(paths)
            table.expire_snapshots(cutoff)
            return table.write(), False
    table = IcebergTable(store, name, None)
    table.set_files(paths)
    return table.write(), True


def _content(store: Store, name: str, paths: Sequence[str]) -> str:
    columns = [(column.name, str(column.type)) for column in columns_of(name)]
    return hashlib.sha256(repr((store.root, columns, sorted(paths))).encode()).hexdigest()[:16]
