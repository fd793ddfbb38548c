"""Which views the warehouse holds, with which columns, and where."""

from functools import cache

from roclake.schema.tables import TABLES
from roclake.schema.tables.table import INSTANT, INT, READ_ROLES, ROLLUP_ROLES, Column, Role, Table
from roclake.settings import Settings

FOLDER = "warehouse"
INDEX = f"{FOLDER}/tables.json"
PARTITION_COLUMN = "captured_at"
"""A table that has this column is partitioned by its month."""

SUMMARIES = (TABLES["evidence"], *(t for t in TABLES.values() if t.role in ROLLUP_ROLES))
EVENTS = tuple(t for t in TABLES.values() if t.role in READ_ROLES)
FAMILIES = {"summaries": SUMMARIES, "events": EVENTS}
"""Views whose rows change only with their capture's revision. A family is compacted together."""
FLEET = tuple(t for t in TABLES.values() if t.role is Role.CATALOG and t not in SUMMARIES)
"""Views that any publish may change: captures, runs, series and findings."""

_OF_CAPTURE = (
    Column("revision", INT, "The capture's revision."),
    Column(PARTITION_COLUMN, INSTANT, "When the capture was recorded."),
)


def families_of(settings: Settings) -> list[str]:
    return list(FAMILIES) if settings.warehouse.events else ["summaries"]


def tables_of(settings: Settings) -> list[Table]:
    return [*FLEET, *(table for family in families_of(settings) for table in FAMILIES[family])]


@cache
def columns_of(name: str) -> tuple[Column, ...]:
    table = TABLES[name]
    return table.columns if table in FLEET else table.columns + _OF_CAPTURE


def is_partitioned(name: str) -> bool:
    return any(column.name == PARTITION_COLUMN for column in columns_of(name))
