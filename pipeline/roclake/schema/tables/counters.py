"""Views of derived counters, counters by kernel and built-in metrics."""

from roclake.schema.tables.events import AGENT
from roclake.schema.tables.samples import DISPATCH_ID
from roclake.schema.tables.table import (
    BOOL,
    CAPTURE_ID,
    FLOAT,
    INT,
    NAME,
    TEXT,
    Column,
    Role,
    Table,
)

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

_METRIC = Column("metric", NAME, "A built-in metric, such as `hbm_read_bytes` or `l2_hit_rate`.")
_NOTE = Column("note", NAME, "Why the value is NULL or doubtful, where that is known.")
_OF_A_DISPATCH = (
    DISPATCH_ID,
    Column("kernel_name", NAME, "The dispatch's kernel."),
    AGENT,
    _METRIC,
    Column("value", FLOAT, "NULL if an input is missing, a divisor is zero or passes differ."),
    _NOTE,
)

PASS_METRICS = Table(
    "pass_metrics",
    Role.LARGE_ROLLUP,
    "The rows of `dispatch_metrics` that one capture's counters give by themselves.",
    _OF_A_DISPATCH,
)

DISPATCH_METRICS = Table(
    "dispatch_metrics",
    Role.VIEW,
    "One row per dispatch and built-in metric. A metric that joins several passes belongs to the "
    "capture with the most of its counters.",
    (CAPTURE_ID, *_OF_A_DISPATCH),
)

METRIC_INPUTS = Table(
    "metric_inputs",
    Role.ROLLUP,
    "The totals behind `kernel_metrics`, by capture, GPU, kernel and counter.",
    (
        AGENT,
        Column("gpu_model", NAME, "The GPU's model."),
        Column("arch", NAME, "Its architecture."),
        Column("cu_count", INT, "Its compute units."),
        Column("xcc_count", INT, "Its compute dies."),
        Column("clock_hz", FLOAT, "Its peak clock."),
        Column("kernel_name", NAME, "The kernel."),
        Column("counter_set", NAME, "The inputs that were collected together."),
        Column("counter_name", NAME, "The counter, without `_sum`."),
        Column("dispatches", INT, "Dispatches that have it."),
        Column("launch_order", INT, "A checksum of their grid sizes, in order."),
        Column("total", FLOAT, "Its sum. A percentage is weighted by time."),
        Column("timed_dispatches", INT, "Those with a valid duration."),
        Column("timed_total", FLOAT, "Its sum over those."),
        Column("timed_ns", FLOAT, "Their time."),
    ),
)

KERNEL_METRICS = Table(
    "kernel_metrics",
    Role.CATALOG,
    "One row per run, GPU model, kernel and built-in metric, over all ranks and passes.",
    (
        Column("workload", TEXT, "The workload."),
        Column("run", TEXT, "The run."),
        Column("gpu_model", TEXT, "The GPU's model."),
        Column("kernel_name", TEXT, "The kernel."),
        Column("dispatches", INT, "Its dispatches in one pass."),
        Column("metric", TEXT, _METRIC.doc),
        Column("value", FLOAT, "A count's total, or for a rate or fraction, total over total."),
        Column("peak", FLOAT, "The theoretical peak."),
        Column("peak_share", FLOAT, "`value` / `peak`."),
        Column("peak_source", TEXT, "Where `peak` comes from."),
        Column("achievable", FLOAT, "The peak that a benchmark reached."),
        Column("achievable_share", FLOAT, "`value` / `achievable`."),
        Column("achievable_source", TEXT, "Where `achievable` comes from."),
        Column("bound", TEXT, "The kernel's: `compute`, `memory`, `latency`, or NULL if unknown."),
        Column("bound_reason", TEXT, "The evidence for `bound`, or what is missing."),
        Column("note", TEXT, _NOTE.doc),
    ),
)

TABLES = (
    DERIVED_COUNTERS,
    KERNEL_COUNTERS,
    PASS_METRICS,
    DISPATCH_METRICS,
    METRIC_INPUTS,
    KERNEL_METRICS,
)
FLEET_TABLES = (REGRESSION_COUNTERS,)
