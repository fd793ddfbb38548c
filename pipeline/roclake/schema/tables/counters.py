"""Views of derived counters, and of counters by kernel."""

from roclake.schema.tables.events import AGENT
from roclake.schema.tables.samples import DISPATCH_ID
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, TEXT, Column, Role, Table

_COUNTER = (
    Column("counter_name", NAME, "A counter's raw name, or a definition's."),
    Column("derived", BOOL, "True for a definition from the settings."),
)

DERIVED_COUNTERS = Table(
    "derived_counters",
    Role.LARGE_ROLLUP,
    "One row per dispatch, definition in the settings and instance. A capture has no rows for a "
    "definition whose counters it did not collect.",
    (
        DISPATCH_ID,
        Column("kernel_name", NAME, "The dispatch's kernel."),
        AGENT,
        Column("counter_name", NAME, "The definition's name."),
        Column("instance", INT, "As in `counters`; NULL if the definition reduces them."),
        Column("value", FLOAT, "The value; NULL if an input is missing or a divisor is zero."),
    ),
)

KERNEL_COUNTERS = Table(
    "kernel_counters",
    Role.ROLLUP,
    "One row per capture, kernel and counter. A dispatch's raw value is the sum of its instances; "
    "each instance of a derived one counts as a value of its own.",
    (
        Column("kernel_name", NAME, "The kernel."),
        *_COUNTER,
        Column("dispatches", INT, "Dispatches that have a value."),
        Column("median", FLOAT, "Median value."),
        Column("mean", FLOAT, "Mean value."),
        Column("min", FLOAT, "Smallest."),
        Column("max", FLOAT, "Largest."),
    ),
)

REGRESSION_COUNTERS = Table(
    "regression_counters",
    Role.VIEW,
    "One row per change in a kernel, and counter that was collected on both sides of it.",
    (
        Column("regression_id", TEXT, "See `regressions`."),
        *_COUNTER,
        Column("before", FLOAT, "`kernel_counters.median` before it, or on a slow host's peers."),
        Column("after", FLOAT, "The same at the new level. Each is a median over runs."),
        Column("ratio", FLOAT, "`after` / `before`; NULL if before is 0."),
        Column("moved", BOOL, "True if they differ by 5% or more, and by more than the noise."),
        Column("runs_before", INT, "Runs used for `before`: the nearest, up to 10."),
        Column("runs_after", INT, "Runs used for `after`: the nearest, up to 10."),
    ),
)

TABLES = (DERIVED_COUNTERS, KERNEL_COUNTERS)
FLEET_TABLES = (REGRESSION_COUNTERS,)
