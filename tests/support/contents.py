"""All that a lake shows, in a form that two lakes can be compared by."""

from collections import defaultdict

from roclake import Lake
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import READ_ROLES, ROLLUP_ROLES

_WHEN = ("ingested_at", "refused_at")
_STORED = [table.name for table in TABLES.values() if table.role in (*READ_ROLES, *ROLLUP_ROLES)]
_VIEWS = ("captures", "evidence", "quarantine", "regressions", *_STORED)


def contents(lake):
    """For each capture id, its sorted rows in every view. Rows of no capture are under None."""
    rows = defaultdict(list)
    with Lake(lake).connect() as catalog:
        for view in _VIEWS:
            for row in catalog.sql(f"FROM {view}").to_arrow_table().to_pylist():
                kept = {k: v for k, v in row.items() if k not in _WHEN}
                rows[row.get("capture_id")].append(f"{view} {kept}")
    return {capture_id: sorted(found) for capture_id, found in rows.items()}
