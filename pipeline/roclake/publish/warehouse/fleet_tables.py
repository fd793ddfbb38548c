"""Rewrites the months of `captures`, and of the findings' tables, in which a row has changed."""

from collections import defaultdict
from pathlib import Path

from roclake.lake.catalog import Draft
from roclake.lake.engine import literal
from roclake.lake.warehouse.tables import FLEET, is_partitioned
from roclake.publish.warehouse.data_files import MONTH, list_files, write_parts

_DELETE = "DELETE FROM _warehouse_files WHERE view_name = ? AND part IN (SELECT unnest(?))"


def update_fleet_tables(draft: Draft, folder: Path) -> None:
    catalog, held = draft.sql, defaultdict(set)
    for name, part in catalog.execute("SELECT view_name, part FROM _warehouse_files").fetchall():
        held[name].add(part)
    for name in (table.name for table in FLEET):
        month = MONTH if is_partitioned(name) else "'all'"
        query = (
            f"SELECT month, concat(month, '_{name}_', sum(hash(t))) "
            f"FROM (SELECT {month} AS month, t FROM {name} t) GROUP BY month"
        )
        parts = dict(catalog.execute(query).fetchall())
        if outdated := held[name] - set(parts.values()):
            catalog.execute(_DELETE, [name, list(outdated)])
        if new := [(key, part) for key, part in parts.items() if part not in held[name]]:
            values = ", ".join(f"({literal(key)}, {literal(part)})" for key, part in new)
            rows = f"FROM {name} JOIN (VALUES {values}) new(_month, _part) ON {month} = _month"
            list_files(catalog, write_parts(catalog, draft.store, name, rows, folder))
