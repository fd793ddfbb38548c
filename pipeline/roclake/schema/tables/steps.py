"""Views of the steps of a training job or a server."""

from roclake.schema.tables.rollups import KERNEL
from roclake.schema.tables.table import FLOAT, INT, NAME, Column, Role, Table

_BATCH = (
    Column("requests", INT, "Requests in a server's batch."),
    Column("tokens", INT, "New tokens of those requests."),
)
_STEP_KIND = Column(
    "step_kind", NAME, "A server's phase and batch, as in `decode, 32 requests`; else `step`."
)

STEPS = Table(
    "steps",
    Role.LARGE_ROLLUP,
    "One row per capture and step, with the kernels that any thread launched during it.",
    (
        Column("step", INT, "Its number in the capture, from 0."),
        Column("name", NAME, "The marker's text."),
        Column(
            "phase", NAME, "`prefill`, `decode` or `mixed` for a server; else `train` or `step`."
        ),
        *_BATCH,
        Column("start_ns", INT, "Start on the CPU.", rising=True),
        Column("duration_ns", INT, "Length on the CPU. Its GPU work may last longer."),
        Column("kernels", INT, "Kernels launched; NULL when no launch call was traced."),
        Column("gpu_ns", INT, "Their summed duration."),
        Column("projected_ns", INT, "From the start of its first GPU work to the end of its last."),
        Column("peak_allocated_bytes", INT, "The most on any one GPU; see `memory_events`."),
    ),
)

STEP_KINDS = Table(
    "step_kinds",
    Role.ROLLUP,
    "One row per capture and kind of step. Times are of one step: the median for a server, and "
    "else the mean after warm-up, with the work between steps.",
    (
        _STEP_KIND,
        Column("phase", NAME, "A server's phase."),
        *_BATCH,
        Column("steps", INT, "Number of steps."),
        Column("gpu_ns", FLOAT, "Summed kernel time."),
        Column("non_attention_ns", FLOAT, "The same without attention kernels."),
        Column("compute_ns", FLOAT, "Time during which a compute kernel ran."),
    ),
)

STEP_KERNELS = Table(
    "step_kernels",
    Role.ROLLUP,
    "One row per capture, kind of step and kernel. The kind of a server's attention kernel also "
    "names the attention work, and it has no row if that is unknown.",
    (
        _STEP_KIND,
        KERNEL,
        Column("steps", INT, "The steps that this row covers."),
        Column("calls", INT, "Launches in those steps."),
        Column("total_ns", INT, "Their summed duration."),
        Column("median_ns", FLOAT, "Their median duration."),
        Column("mean_ns", FLOAT, "The mean duration within a step; the median over the steps."),
    ),
)

TABLES = (STEPS, STEP_KINDS, STEP_KERNELS)
