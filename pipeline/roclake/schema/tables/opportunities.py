"""Views of what there is to gain, and of the evidence for it."""

from roclake.schema.tables.fleet import RUN, WORKLOAD
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, TEXT, Column, Role, Table

WINDOW_PARTS = Table(
    "window_parts",
    Role.ROLLUP,
    "One row per capture and part of its GPU window within steps, or of the whole window if it "
    "has no steps. Each instant is in one part.",
    (
        Column(
            "part",
            NAME,
            "Compute: `spill`, `chain`, `operator`, `fp32_gemm` or `compute`. Exposed: "
            "`communication` or `copy`. Idle: `sync_wait`, `launch_wait`, `host_stall`, `blocked` "
            "(the host waited too) or `idle`.",
        ),
        Column("name", NAME, "The kernel, chain, operator, collective or blocking call."),
        Column("input_dims", NAME, "An operator's shapes, as in `operator_time`."),
        Column("input_types", NAME, "Its types."),
        Column("bytes", INT, "A collective's size."),
        Column("count", INT, "Launches, or idle gaps."),
        Column("time_ns", INT, "Its part of the window, summed over GPUs."),
        Column(
            "total_ns", INT, "An operator's summed time in steps, that in other parts included."
        ),
        Column("chains", INT, "How often a chain ran."),
        Column("fused_ns", INT, "A chain's time if each took as long as its longest kernel."),
    ),
)

OPPORTUNITIES = Table(
    "opportunities",
    Role.CATALOG,
    "One row per workload and possible gain, from its latest run. "
    "See [Opportunities](opportunities.md).",
    (
        Column("rank", INT, "By `score`, from 1 for each `side`. Synthetic data is ranked apart."),
        WORKLOAD,
        Column("kind", TEXT, "Such as `roofline`, `fusion` or `launch_bound`."),
        Column("subject", TEXT, "The operator, kernel, collective or call."),
        Column("input_dims", TEXT, "An operator's shapes, as in `operator_time`."),
        Column("gain_ns", FLOAT, "The most that it would save in the run, averaged over ranks."),
        Column("gain_share", FLOAT, "That as a fraction of the run's GPU window within steps."),
        Column("evidence", TEXT, "What was measured, and how the gain follows."),
        Column("advice", TEXT, "What to try."),
        Column("side", TEXT, "`gpu`, or `host` for idle time, which the profiler inflates."),
        Column("gpu_hours", FLOAT, "The workload's label, or the median label; else NULL."),
        Column("score", FLOAT, "`gain_share`, times `gpu_hours` if there is any."),
        RUN,
        Column("capture_id", TEXT, "The capture with the most of that time."),
        Column("gpu_model", TEXT, "Its GPU."),
        Column("owner", TEXT, "Its `owner` label."),
        Column("synthetic", BOOL, "True for synthetic data."),
    ),
)

TABLES = (OPPORTUNITIES, WINDOW_PARTS)
