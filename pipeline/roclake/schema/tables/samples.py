"""Views of hardware counters and samples. Names and values stay as recorded."""

from roclake.schema.tables.events import AGENT, CORRELATION
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, TEXT, UINT, Column, Role, Table

DISPATCH_ID = Column("dispatch_id", INT, "See `dispatches`.", rising=True)
COUNTER_NAME = Column("counter_name", NAME, "The counter's raw name.")
TIMESTAMP = Column("timestamp_ns", INT, "When it was sampled.", rising=True)

COUNTERS = Table(
    "counters",
    Role.EVENT,
    "One row per dispatch, counter and recorded hardware instance.",
    (
        DISPATCH_ID,
        Column("kernel_name", NAME, "The dispatch's kernel."),
        AGENT,
        COUNTER_NAME,
        Column("instance", INT, "Hardware instance, or position; NULL if already summed."),
        Column("value", FLOAT, "The value."),
    ),
    identity=("dispatch_id", "counter_name", "value"),
)

COUNTER_REPEATS = Table(
    "counter_repeats",
    Role.EVENT,
    "One row per value that a later pass of kernel replay read again. Never add these to "
    "`counters`, which has the first reading.",
    COUNTERS.own_columns,
)

COUNTER_SAMPLES = Table(
    "counter_samples",
    Role.EVENT,
    "One row per value of a counter sampled over time. Never add these to `counters`.",
    (
        COUNTER_NAME,
        TIMESTAMP,
        Column("value", FLOAT, "The value."),
        Column(
            "kind", NAME, "`polled` (power, clocks), `streamed` (SPM) or `event` (KFD, memory)."
        ),
        AGENT,
        DISPATCH_ID,
        Column("xcc", INT, "Compute die."),
        Column("shader_engine", INT, "Shader engine."),
        Column("instance", INT, "Hardware instance."),
        Column("counter_id", UINT, "The profiler's number for the counter."),
        Column("scope", NAME, "Any further place that the value is for, as recorded."),
    ),
    identity=("timestamp_ns", "counter_name", "value"),
)

COUNTER_INFO = Table(
    "counter_info",
    Role.EVENT,
    "One row per counter that the capture describes.",
    (
        COUNTER_NAME,
        Column("description", TEXT, "What it counts."),
        Column("unit", NAME, "Its unit, if recorded."),
        Column("block", NAME, "Hardware block."),
        Column("expression", TEXT, "Formula of a derived counter."),
        Column("is_derived", BOOL, "Whether it is computed from others."),
    ),
)

PC_SAMPLES = Table(
    "pc_samples",
    Role.EVENT,
    "One row per sampled program counter. Samples are statistical.",
    (
        TIMESTAMP,
        Column("method", NAME, "`host_trap` or `stochastic`."),
        DISPATCH_ID,
        CORRELATION,
        AGENT,
        Column("instruction", NAME, "Instruction text; NULL if it was not decoded."),
        Column("source", NAME, "The instruction's comment, usually `path:line`."),
        Column("code_object_id", INT, "See `code_objects`."),
        Column("code_object_offset", UINT, "Address within it."),
        Column("exec_mask", UINT, "Active lanes."),
        Column("wave_issued", BOOL, "Whether the wave issued an instruction."),
        Column("instruction_type", NAME, "Class of the instruction."),
        Column("stall_reason", NAME, "Why it did not issue; NULL if it did."),
        Column("wave_count", INT, "Waves active on the compute unit."),
    ),
    identity=("timestamp_ns", "dispatch_id", "exec_mask"),
)

_ANALYZED_KERNEL = Column("kernel_name", NAME, "The kernel; NULL for the whole workload.")

PROFILER_METRICS = Table(
    "profiler_metrics",
    Role.DETAIL,
    "One row per kernel, metric and statistic in rocprof-compute's analysis database.",
    (
        _ANALYZED_KERNEL,
        Column("metric_id", NAME, "Its number, such as `2.1.0`."),
        Column("name", NAME, "Such as `VALU FLOPs`."),
        Column("panel", NAME, "Such as `System Speed-of-Light`."),
        Column("section", NAME, "The table within the panel."),
        Column("statistic", NAME, "Such as `Avg`, `Max` or `Pct of Peak`."),
        Column("value", FLOAT, "The value."),
        Column("unit", NAME, "As recorded. `Gb/s` means gigabytes."),
    ),
)

PROFILER_ROOFLINE = Table(
    "profiler_roofline",
    Role.EVENT,
    "One row per kernel in that database's roofline. The ceilings are in `captures.details`.",
    (
        _ANALYZED_KERNEL,
        Column("flops_per_s", FLOAT, "The rate that it reached."),
        Column("l1_flops_per_byte", FLOAT, "Arithmetic intensity at the L1 cache."),
        Column("l2_flops_per_byte", FLOAT, "At the L2 cache."),
        Column("hbm_flops_per_byte", FLOAT, "At memory."),
    ),
)

TABLES = (
    COUNTERS,
    COUNTER_REPEATS,
    COUNTER_SAMPLES,
    COUNTER_INFO,
    PC_SAMPLES,
    PROFILER_METRICS,
    PROFILER_ROOFLINE,
)
