"""Every view of the lake, by name. A view comes after those that it selects from."""

from roclake.schema.tables import (
    catalog,
    collectives,
    counters,
    events,
    fleet,
    operators,
    opportunities,
    rollups,
    samples,
    steps,
    traces,
)
from roclake.schema.tables.table import Table

GROUPS: dict[str, tuple[Table, ...]] = {
    "Captures": catalog.TABLES,
    "Events": events.TABLES,
    "Counters and samples": samples.TABLES + counters.TABLES,
    "Analysis of one capture": (*rollups.TABLES, *steps.TABLES, collectives.COLLECTIVE_CALLS),
    "Operators": operators.TABLES,
    "Opportunities": opportunities.TABLES,
    "Thread traces": traces.TABLES,
    "Across the fleet": (*fleet.TABLES, collectives.COLLECTIVE_SUMMARY, *counters.FLEET_TABLES),
}

TABLES: dict[str, Table] = {table.name: table for group in GROUPS.values() for table in group}
