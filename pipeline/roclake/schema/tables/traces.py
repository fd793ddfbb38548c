"""Views of thread traces. Times are shader clock cycles, on each shader engine's own clock."""

import pyarrow as pa

from roclake.schema.tables.table import (
    BOOL,
    CAPTURE_ID,
    FLOAT,
    INSTANT,
    INT,
    NAME,
    TEXT,
    UINT,
    Column,
    Role,
    Table,
)

ENGINE = Column("shader_engine", INT, "Shader engine. Each has its own time origin.")
CU = Column("cu", INT, "Compute unit; from gfx10, the workgroup processor.")
SLOT = (
    ENGINE,
    CU,
    Column("simd", INT, "SIMD."),
    Column("slot", INT, "Wave slot, which is reused."),
)
WAVE_ID = Column("wave_id", INT, "The wave's number in the capture; see `waves`.", rising=True)
CYCLE = Column("cycle", INT, "When it happened, in shader clock cycles.", rising=True)
CATEGORY = Column("category", NAME, "The hardware's class, such as `valu`, `lds` or `immediate`.")
KERNEL = Column("kernel_name", NAME, "The kernel or function; NULL if no symbol is known.")
PLACE = (
    Column("code_object_id", UINT, "Its code object, numbered per process; NULL if unknown."),
    Column("address", UINT, "Its ELF address, or an absolute one in code object 0."),
)
LISTED = (
    *PLACE,
    Column("instruction", TEXT, "Instruction text."),
    KERNEL,
    Column("source", NAME, "`path:line`, with inlined frames joined by ` -> `."),
)
PC_SAMPLING = (
    Column("samples_issued", INT, "PC samples in which it issued; NULL in a thread trace."),
    Column("samples_stalled", INT, "PC samples in which it stalled; NULL in a thread trace."),
    Column("stall_reasons", pa.map_(TEXT, INT), "The stalled samples by reason, without zeros."),
)

WAVES = Table(
    "waves",
    Role.EVENT,
    "One row per traced wave. Only the traced compute units have any.",
    (
        WAVE_ID,
        *SLOT,
        Column("begin_cycle", INT, "When it started.", rising=True),
        Column("end_cycle", INT, "When it ended; an estimate if the trace ended first."),
        Column("duration_cycles", INT, "End minus begin."),
        Column("instructions", INT, "Its rows in `wave_instructions`."),
    ),
    identity=("shader_engine", "simd", "slot", "begin_cycle"),
)

WAVE_INSTRUCTIONS = Table(
    "wave_instructions",
    Role.UNCOUNTED,
    "One row per instruction that a traced wave issued. The record cap counts each wave alone.",
    (
        WAVE_ID,
        Column("position", INT, "Its index in the wave, from 0.", rising=True),
        Column("start_cycle", INT, "First attempt to issue.", rising=True),
        CATEGORY,
        Column("stall_cycles", INT, "Cycles until it issued."),
        Column("duration_cycles", INT, "The stall plus issue time; from gfx10, plus execution."),
        Column("idle_cycles", INT, "Gap before it in its wave; NULL if its address is unknown."),
        *PLACE,
    ),
)

WAVE_STATES = Table(
    "wave_states",
    Role.UNCOUNTED,
    "One row per interval that a traced wave spent in one state.",
    (
        WAVE_ID,
        Column("start_cycle", INT, "When the interval began.", rising=True),
        Column("duration_cycles", INT, "Its length."),
        Column("state", NAME, "`empty`, `idle`, `executing`, `waiting` or `stalled`."),
    ),
)

OCCUPANCY = Table(
    "occupancy",
    Role.EVENT,
    "One row per wave start or end, on any compute unit of the traced shader engines.",
    (*SLOT, CYCLE, Column("is_start", BOOL, "True for a start, false for an end."), KERNEL),
    identity=("shader_engine", "cu", "simd", "slot", "cycle", "is_start"),
)

INSTRUCTION_LISTING = Table(
    "instruction_listing",
    Role.EVENT,
    "One row per instruction of the functions that ran. `instruction_stats` adds their costs.",
    (*LISTED, *PC_SAMPLING),
)

TRACE_COUNTERS = Table(
    "trace_counters",
    Role.DETAIL,
    "One row per value of a counter streamed in a thread trace. A gap in time means zeros.",
    (
        ENGINE,
        CU,
        CYCLE,
        Column("counter_name", NAME, "The raw name; `counter_<n>` where the trace has none."),
        Column("bank", INT, "The group of four counters that it was sampled with."),
        Column("value", INT, "The count over one interval, not a running total."),
    ),
)

TRACE_CLOCKS = Table(
    "trace_clocks",
    Role.EVENT,
    "One row per instant recorded on both the shader clock and the GPU's realtime counter.",
    (
        ENGINE,
        CYCLE,
        Column("realtime_ticks", UINT, "The realtime counter. It is not the host's clock."),
        Column("realtime_hz", INT, "Its frequency, if recorded."),
    ),
)

OTHER_SIMD_INSTRUCTIONS = Table(
    "other_simd_instructions",
    Role.EVENT,
    "One row per memory instruction of the SIMD beside the traced one, from gfx11.",
    (ENGINE, CU, CYCLE, Column("duration_cycles", INT, "Cycles without the stall."), CATEGORY),
)

SHADER_DATA = Table(
    "shader_data",
    Role.EVENT,
    "One row per value that a kernel wrote into the trace with `s_ttracedata`.",
    (*SLOT, CYCLE, Column("value", UINT, "The value."), Column("flags", INT, "As recorded.")),
)

SOURCE_FILES = Table(
    "source_files",
    Role.EVENT,
    "One row per source file that a decoded folder took a snapshot of.",
    (
        Column("path", TEXT, "As in `instruction_stats.source`."),
        Column("text", TEXT, "Its content; NULL if the copy is missing, too large or not text."),
        Column("bytes", INT, "Size of the copy; NULL if `roclake source` has none to show."),
    ),
)

INSTRUCTION_STATS = Table(
    "instruction_stats",
    Role.ROLLUP,
    "One row per instruction, summed over the traced waves. These are never a kernel's totals.",
    (
        *LISTED,
        Column("hitcount", INT, "Times that the traced waves issued it."),
        Column("latency", INT, "Cycles of stall and issue."),
        Column("stall", INT, "Cycles of stall."),
        Column("idle", INT, "Cycles of the gaps before it."),
        Column("waves_traced", INT, "Traced waves of its kernel. Divide by it to compare traces."),
        *PC_SAMPLING,
    ),
)

HIDDEN_LATENCY = Table(
    "hidden_latency",
    Role.ROLLUP,
    "One row per issued instruction: its cycles during which the SIMD did other work anyway.",
    (
        *PLACE,
        Column("hidden_idle_cycles", INT, "Hidden part of the gaps before it."),
        Column("hidden_stall_cycles", INT, "Hidden part of its stalls."),
        Column("hidden_issue_cycles", INT, "Hidden part of its issue time."),
        Column("exposed_cycles", INT, "Latency plus idle, minus the hidden part of each."),
    ),
)

ACTIVITY_SUMMARY = Table(
    "activity_summary",
    Role.ROLLUP,
    "One row per hardware unit and compute unit, from the counters of `--att-activity`.",
    (
        Column("unit", NAME, "`MFMA`, `VALU`, `LDS`, `VMEM`, `FLAT`, `SCA` or `MISC`."),
        Column("shader_engine", INT, "Shader engine; NULL in the row for the whole trace."),
        Column("cu", INT, "Compute unit; NULL in the row for the whole trace."),
        Column("mean_percent", FLOAT, "Use of the unit while the compute unit was busy."),
        Column("peak_percent", FLOAT, "Its peak over the busy peak, for the whole trace only."),
    ),
)

_SUMMARY = (
    Column("kernel_name", NAME, "The kernel with the most wave starts."),
    Column("kernels", INT, "Kernels seen; more than one with `--att-consecutive-kernels`."),
    Column("waves_traced", INT, "Waves with instruction detail."),
    Column("waves_seen", INT, "Wave starts on all compute units of the traced shader engines."),
    Column("shader_engines", INT, "Shader engines with any wave."),
    Column("cus_traced", INT, "Compute units with instruction detail."),
    Column("cus_seen", INT, "Compute units with any wave."),
    Column("instructions_traced", INT, "Instructions that the traced waves issued."),
    Column("span_cycles", INT, "First wave start to last end, on the longest shader engine."),
    Column("clock_hz", FLOAT, "Mean shader clock; NULL without two clock pairs and `realtime_hz`."),
    Column("idle_share", FLOAT, "Share of the traced instructions' cycles spent in gaps."),
    Column("stall_share", FLOAT, "Share spent stalled."),
    Column("issue_share", FLOAT, "Share spent issuing."),
)

TRACE_SUMMARY = Table(
    "trace_summary", Role.ROLLUP, "One row per thread trace. `traces` adds its labels.", _SUMMARY
)

TRACES = Table(
    "traces",
    Role.VIEW,
    "One row per thread trace, with its dispatch if the process's kernel trace is in the lake.",
    (
        CAPTURE_ID,
        Column("workload", TEXT, "What was run."),
        Column("run", TEXT, "The job."),
        Column("captured_at", INSTANT, "When it was captured."),
        Column("synthetic", BOOL, "True for synthetic data."),
        Column("arch", TEXT, "The GPU model if known, or else its generation, such as `gfx9`."),
        Column("decoder", TEXT, "`builtin`, `amd`, or `rocprofv3` for a decoded folder."),
        Column("decoder_version", TEXT, "Cycle counts differ a little between versions."),
        *_SUMMARY,
        Column("dispatch_id", INT, "Its number in the process, from the file names."),
        Column("dispatch_capture_id", TEXT, "The capture that has it in `dispatches`, if any."),
        Column("dispatch_duration_ns", INT, "That dispatch's duration, slowed by the tracing."),
    ),
)

OCCUPANCY_TIMELINE = Table(
    "occupancy_timeline",
    Role.VIEW,
    "One row per shader engine and cycle at which a wave starts or ends.",
    (CAPTURE_ID, ENGINE, CYCLE, Column("waves", INT, "Waves resident from then on.")),
)

TABLES = (
    *(WAVES, WAVE_INSTRUCTIONS, WAVE_STATES, OCCUPANCY, INSTRUCTION_LISTING, TRACE_COUNTERS),
    *(TRACE_CLOCKS, OTHER_SIMD_INSTRUCTIONS, SHADER_DATA, SOURCE_FILES, INSTRUCTION_STATS),
    *(HIDDEN_LATENCY, ACTIVITY_SUMMARY, TRACE_SUMMARY, TRACES, OCCUPANCY_TIMELINE),
)
