"""`warehouse/tables.json`, which points to the current metadata of every table.

Replacing it, by compare-and-swap, commits all the tables at once.
"""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roclake.lake.warehouse.tables import FOLDER, INDEX
from roclake.storage.store import Store


class Pointer(BaseModel):
    metadata: str
    """The path of the table's metadata file, under the lake."""
    content: str
    """A hash of the table's location, columns and data files."""


class Index(BaseModel):
    root: str = ""
    """Where the lake was. Iceberg's paths are absolute."""
    generation: int = 0
    """Of the catalog that the tables show."""
    tables: dict[str, Pointer] = {}
    dropped_at: dict[str, float] = {}
    """When a table was dropped or started afresh. No snapshot lists its earlier files."""
    unhinted: list[str] = []
    """The tables whose version hint may be out of date."""


def read_index(store: Store) -> tuple[Index, str | None]:
    """The index and its version for `swap_index`. A missing or damaged one is empty."""
    current = store.stat(INDEX)
    try:
        index = Index.model_validate_json(store.read(INDEX)) if current else Index()
    except (FileNotFoundError, ValidationError):
        index = Index()
    return index, current.version if current else None


def swap_index(store: Store, index: Index, version: str | None, scratch: Path) -> bool:
    file = scratch / "tables.json"
    file.write_text(index.model_dump_json(indent=1))
    return store.swap(INDEX, file, version)


def hint_key(name: str) -> str:
    return f"{FOLDER}/{name}/metadata/version-hint.text"


def write_hints(store: Store, index: Index, names: Iterable[str]) -> None:
    """A version hint lets an engine open a table by its folder."""
    for name in names:
        if pointer := index.tables.get(name):
            version = pointer.metadata.rpartition("/")[2].removesuffix(".metadata.json")
            store.replace(hint_key(name), version.encode())
        else:
            store.delete(hint_key(name))
