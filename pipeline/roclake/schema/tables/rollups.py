"""Views that summarize one capture.

Rows with invalid times and overrun dispatches are counted, but enter no statistic. Leftovers are
counted in `gpu_time` alone.
"""

import pyarrow as pa

from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, Column, Role, Table

KERNEL = Column("kernel_name", NAME, "The kernel; NULL if the capture has no symbol for it.")
KERNEL_CLASS = Column("kernel_class", NAME, "`compute`, `communication` or `copy`.")
CATEGORY = Column("category", NAME, "Such as `gemm`; see [Operators](operators.md#categories).")
AGENT = Column("agent", INT, "The GPU; see `agents`.")
LEFT_OUT = (
    Column("invalid_calls", INT, "Launches left out of the times because `valid_time` is false."),
    Column("overrun_calls", INT, "Launches left out of the times because they are an `overrun`."),
    Column("overrun_ns", INT, "The recorded time of those overruns."),
)
RESOURCES = (
    Column("vgpr_count", INT, "Vector registers; the maximum over launches."),
    Column("accum_vgpr_count", INT, "Accumulation registers; the maximum."),
    Column("sgpr_count", INT, "Scalar registers; the maximum."),
    Column("lds_bytes", INT, "LDS per workgroup; the maximum."),
    Column("scratch_bytes", INT, "Scratch memory per work-item; the maximum."),
)

KERNEL_SUMMARY = Table(
    "kernel_summary",
    Role.ROLLUP,
    "One row per capture and kernel. Times are NULL if none of its launches has a valid time.",
    (
        KERNEL,
        KERNEL_CLASS,
        Column("calls", INT, "Launches, those left out of the times included."),
        Column("total_ns", INT, "Summed duration."),
        Column("union_ns", INT, "Time during which at least one launch ran, on any GPU."),
        Column("mean_ns", FLOAT, "Mean duration."),
        Column("median_ns", FLOAT, "Median duration."),
        Column("p95_ns", FLOAT, "95th percentile, interpolated."),
        Column("min_ns", INT, "Shortest."),
        Column("max_ns", INT, "Longest."),
        Column("stddev_ns", FLOAT, "Sample standard deviation; NULL for one launch."),
        Column("share", FLOAT, "Its fraction of the summed time of all kernels, not of wall time."),
        *LEFT_OUT,
        *RESOURCES,
        CATEGORY,
    ),
)

KERNEL_SHAPES = Table(
    "kernel_shapes",
    Role.ROLLUP,
    "One row per capture, kernel and shape, over the launches with a valid time.",
    (
        KERNEL,
        Column(
            "shape",
            NAME,
            "Grid and workgroup in work-items, as in `2048x2x128/256`; NULL if not recorded.",
        ),
        Column("calls", INT, "Launches."),
        Column("total_ns", INT, "Summed duration."),
        Column("median_ns", FLOAT, "Median duration."),
    ),
)

GPU_TIME = Table(
    "gpu_time",
    Role.ROLLUP,
    "One row per capture and GPU that ran a kernel. `compute_ns`, the two exposed times and "
    "`idle_ns` add up to `window_ns`.",
    (
        AGENT,
        Column("gpu", INT, "Its number among the host's GPUs, if known."),
        Column("gpu_model", NAME, "Its normalized model name; `arch` if that is not recorded."),
        Column("arch", NAME, "Its architecture, such as `gfx942`."),
        Column("calls", INT, "Kernel launches, those left out of the times included."),
        Column("total_ns", INT, "Summed kernel duration."),
        Column("union_ns", INT, "Time during which at least one kernel ran."),
        Column("span_ns", INT, "From the first kernel's start to the last one's end."),
        Column("window_ns", INT, "The same span over kernels, memory copies and memsets."),
        Column("compute_ns", INT, "Time during which a compute kernel or a memset ran."),
        Column("exposed_communication_ns", INT, "Communication not overlapped by compute."),
        Column("exposed_copy_ns", INT, "Copying not overlapped by other GPU work."),
        Column("idle_ns", INT, "Time in the window when this process ran nothing on the GPU."),
        Column("communication_ns", INT, "Time during which a communication kernel ran."),
        Column(
            "communication_overlap",
            FLOAT,
            "The fraction overlapped by compute; NULL if there is none.",
        ),
        Column("host_wait_ns", INT, "Idle time before a late launch; NULL if that is unknown."),
        *LEFT_OUT,
        Column("leftover_calls", INT, "Kernels queued before profiling began. `calls` omits them."),
        Column("leftover_ns", INT, "Their summed duration."),
        Column("memset_ns", INT, "The part of `compute_ns` during which only memsets ran."),
    ),
)

IDLE_GAPS = Table(
    "idle_gaps",
    Role.LARGE_ROLLUP,
    "One row per capture, GPU, cause and the work that ended the gaps. They sum to `idle_ns`.",
    (
        AGENT,
        Column("cause", NAME, "`host_wait`, `kernel_wait`, `other` or `unknown`."),
        Column("next_name", NAME, "The kernel that ended them, `(memory copy)` or `(memset)`."),
        Column("gaps", INT, "Number of gaps."),
        Column("total_ns", INT, "Their summed length."),
        Column("longest_ns", INT, "The longest."),
        Column("longest_start_ns", INT, "When the longest began."),
    ),
)

LAUNCH_LATENCY = Table(
    "launch_latency",
    Role.LARGE_ROLLUP,
    "One row per capture and kernel whose launch calls were traced. A call that launched several "
    "kernels, such as a graph launch, counts once, under its first.",
    (
        KERNEL,
        Column("launches", INT, "Launch calls."),
        Column("dispatches", INT, "Kernels that those calls ran."),
        Column("api_total_ns", INT, "Summed CPU time of the calls."),
        Column("api_median_ns", FLOAT, "Median CPU time of a call."),
        Column("queued", INT, "Calls that returned before their kernel started."),
        Column("queue_median_ns", FLOAT, "Median wait of those, from return to kernel start."),
        Column("queue_max_ns", INT, "Longest such wait."),
        Column("latency_median_ns", FLOAT, "Median from the call's start until both had ended."),
        Column("shorter_than_call", INT, "Calls that took longer than their kernel ran."),
    ),
)

MARKER_RANGES = Table(
    "marker_ranges",
    Role.LARGE_ROLLUP,
    "One row per marker range, with the kernels and copies whose launch call lies inside it.",
    (
        Column("name", NAME, "The marker's text."),
        Column("tid", INT, "The OS's thread id."),
        Column("start_ns", INT, "Start on the CPU.", rising=True),
        Column("duration_ns", INT, "Length on the CPU."),
        Column("operations", INT, "Kernels and copies; NULL when no launch call was traced."),
        Column("total_ns", INT, "Their summed duration, inner ranges included."),
        Column("union_ns", INT, "Time during which at least one ran."),
        Column("projected_ns", INT, "From the first one's start to the last one's end."),
        Column("exclusive_ns", INT, "Summed duration of those in no inner range."),
    ),
)

MARKER_TIME = Table(
    "marker_time",
    Role.ROLLUP,
    "One row per capture and marker, and one named `(unmarked)`. `exclusive_ns` sums to the time "
    "of all kernels and copies.",
    (
        Column("name", NAME, "Its text with `#` for numbers: `step 1` and `step 2` are `step #`."),
        Column("ranges", INT, "Number of ranges."),
        Column("cpu_ns", INT, "Their summed length on the CPU."),
        Column("operations", INT, "Kernels and copies; NULL when no launch call was traced."),
        Column("total_ns", INT, "Their summed duration, inner ranges included."),
        Column("exclusive_ns", INT, "Summed duration of those in no inner range."),
        Column(
            "step_ns",
            FLOAT,
            "For a step marker, the median after warm-up of a range's CPU or projected time, "
            "whichever is longer. NULL for a server's steps: see `step_kinds`.",
        ),
    ),
)

COLLECTIVES = Table(
    "collectives",
    Role.ROLLUP,
    "One row per capture that ran communication kernels. `collective_calls` has each of them.",
    (
        Column("calls", INT, "Communication kernels."),
        Column("sequence", NAME, "A hash of their names in order of start."),
        Column(
            "durations_ns",
            pa.list_(INT),
            "Their durations in that order; past 256, neighbours are summed into 256 blocks.",
        ),
    ),
)

COVERAGE = Table(
    "coverage",
    Role.ROLLUP,
    "One row per capture: whether other records confirm that its kernel trace is complete.",
    (
        Column("verdict", NAME, "`unproven`, `consistent` or `gap`."),
        Column("reason", NAME, "Why, with the counts."),
        Column("launches", INT, "Kernel launch calls; NULL without an API trace."),
        Column("empty_launches", INT, "Those that ran no kernel."),
        Column("graph_launches", INT, "Graph launch calls; NULL without an API trace."),
        Column("empty_graph_launches", INT, "Those that ran no kernel and no copy."),
        Column("expected_dispatches", INT, "Kernels by the profiler's stats file, if any."),
        Column("missing_dispatches", INT, "Kernels that the profiler counted but did not list."),
        Column(
            "counters_failed",
            BOOL,
            "All are zero, even one such as `SQ_WAVES`; NULL without counters.",
        ),
    ),
)

MEMORY_PEAKS = Table(
    "memory_peaks",
    Role.ROLLUP,
    "One row per capture and GPU that has `memory_events`.",
    (
        Column("device", INT, "PyTorch's number for the GPU."),
        Column("peak_allocated_bytes", INT, "The most that tensors held at once."),
        Column("peak_reserved_bytes", INT, "The most that the allocator held at once."),
        Column("allocations", INT, "Number of allocations."),
    ),
)

TABLES = (
    KERNEL_SUMMARY,
    KERNEL_SHAPES,
    GPU_TIME,
    IDLE_GAPS,
    LAUNCH_LATENCY,
    MARKER_RANGES,
    MARKER_TIME,
    COLLECTIVES,
    COVERAGE,
    MEMORY_PEAKS,
)
