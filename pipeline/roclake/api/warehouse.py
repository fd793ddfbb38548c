"""Where other query engines find the lake's Iceberg tables."""

from roclake.lake.layout import open_lake
from roclake.lake.warehouse.index import read_index
from roclake.settings import Settings
from roclake.support.errors import LakeError, UsageError


def metadata_locations(settings: Settings, table: str | None = None) -> dict[str, str]:
    """The current metadata file of one table, or of all. Together they show one publish."""
    store = open_lake(settings)
    index, _ = read_index(store)
    if index.root != store.root:
        cause = (
            f"its warehouse was written at {index.root}" if index.root else "it has no warehouse"
        )
        raise LakeError(store.root, cause, "Run `roclake publish`")
    if table is not None and table not in index.tables:
        remedy = "`roclake warehouse` lists its tables; event views need `warehouse.events`"
        raise UsageError(table, "the warehouse has no such table", remedy)
    names = sorted(index.tables) if table is None else [table]
    return {name: store.url(index.tables[name].metadata) for name in names}
