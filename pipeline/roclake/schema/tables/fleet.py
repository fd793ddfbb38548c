"""Views that compare captures across the fleet."""

import pyarrow as pa

from roclake.schema.tables.table import (
    BOOL,
    FLOAT,
    INSTANT,
    INT,
    TEXT,
    TEXT_MAP,
    TEXTS,
    Column,
    Role,
    Table,
)

WORKLOAD = Column("workload", TEXT, "What was run.")
RUN = Column("run", TEXT, "The job; see `runs`.")
CAPTURED_AT = Column("captured_at", INSTANT, "When the run's first capture was taken.")
SYNTHETIC = Column("synthetic", BOOL, "True for synthetic data, which has series of its own.")
SERIES_ID = Column("series_id", TEXT, "See `series`.")
KIND = Column(
    "kind",
    TEXT,
    "What is measured: `shape`, `kernel`, `replacement`, `class`, `gpu_time`, `slowest_rank`, "
    "`step`, `operator`, `collective` or `memory`.",
)
SUBJECT = (
    Column("name", TEXT, "The kernel, operator, collective, class, step marker or total."),
    Column("kernel_name", TEXT, "The kernel, or the main one behind an operator's change."),
    Column("shape", TEXT, "As in `kernel_shapes`; a `step_kind`; inputs; or a message size."),
    Column("gpu_model", TEXT, "As in `runs.gpu_models`."),
    Column("world_size", INT, "Ranks in the job; 1 if none is recorded."),
    Column("mode", TEXT, "How it was collected: `trace`, `counters` or `sampling`."),
)
INPUTS_AND_UNIT = (
    Column("input_dims", TEXT, "An operator's, as in `operator_time`."),
    Column("input_types", TEXT, "Likewise."),
    Column("unit", TEXT, "Of its levels and points: `ns`, or `bytes` for `memory`."),
)
DIFFERENCES = pa.list_(pa.struct([("what", TEXT), ("before", TEXT), ("after", TEXT)]))

RUNS = Table(
    "runs",
    Role.CATALOG,
    "One row per workload and run that has a capture.",
    (
        WORKLOAD,
        Column("run", TEXT, "The job."),
        SYNTHETIC,
        CAPTURED_AT,
        Column("capture_ids", TEXTS, "Its captures, by rank."),
        Column("hosts", TEXTS, "The machines that it ran on."),
        Column("gpu_models", TEXTS, "Its GPUs, as labelled, recorded or taken from other runs."),
        Column("world_size", INT, "Ranks in the job, if known."),
        Column("missing_ranks", pa.list_(INT), "Ranks with no capture; NULL if that is unknown."),
        Column("refused", INT, "Its sources in `quarantine`."),
        Column("complete", BOOL, "False if a rank is missing or a source was refused."),
        Column("coverage", TEXT, "The worst `coverage.verdict` of its captures."),
        Column("gpu_time_ns", FLOAT, "Summed kernel time: the median rank's, over all stages."),
        Column("baseline_runs", INT, "Earlier comparable runs; NULL if it is in no series."),
        Column(
            "ratio",
            FLOAT,
            "GPU time over the median of up to 30 earlier runs; NULL on a short baseline or a gap.",
        ),
        Column("straggler_rank", INT, "The rank that the others waited for, if one stands out."),
        Column("note", TEXT, "What is wrong with the run, and what to do."),
    ),
)

STRAGGLERS = Table(
    "stragglers",
    Role.CATALOG,
    "One row per rank of a run with several, for each window that was profiled. The rank that "
    "arrives last at a collective spends the least time in it.",
    (
        WORKLOAD,
        RUN,
        Column("capture_id", TEXT, "The rank's capture."),
        Column("rank", INT, "Its rank, if known."),
        Column("host", TEXT, "Its machine."),
        Column("compute_ns", INT, "As in `gpu_time`."),
        Column(
            "compute_ratio", FLOAT, "Its ratio to the median rank's; NULL in an incomplete run."
        ),
        Column("communication_ns", INT, "As in `gpu_time`."),
        Column("wait_ns", INT, "Time in collectives beyond the quickest of their group."),
        Column("last_share", FLOAT, "The fraction of collectives at which it arrived last."),
        Column("straggler", BOOL, "Whether the others waited for it; NULL if that is unknown."),
        Column("note", TEXT, "Why it is unknown, or why a late rank is not blamed."),
    ),
)

SERIES = Table(
    "series",
    Role.CATALOG,
    "One row per tracked quantity. A kernel that only ever had one shape has only a `kernel` "
    "series, which names the shape.",
    (
        Column("series_id", TEXT, "A hash of the workload and of what is measured."),
        WORKLOAD,
        KIND,
        *SUBJECT,
        Column("labels", TEXT_MAP, "Its values of the labels in `analysis.series_labels`."),
        SYNTHETIC,
        Column("runs", INT, "Number of points, one per run."),
        Column("runs_needed", INT, "Baseline runs needed before a change can be detected."),
        Column("first_at", INSTANT, "Time of the first point."),
        Column("last_at", INSTANT, "Time of the last."),
        Column("last_ns", FLOAT, "The last value."),
        Column("level_ns", FLOAT, "Median of up to 30 points since the last confirmed change."),
        Column("noise", FLOAT, "Run-to-run spread as a fraction; NULL on a short series."),
        Column("share", FLOAT, "Its usual fraction of a run's GPU time."),
        Column("stage", TEXT, "`prefill` or `decode`, where each was profiled into its own file."),
        Column("basis", TEXT, "`run`, `batch` for a server, or `superseded` for outdated results."),
        *INPUTS_AND_UNIT,
    ),
)

SERIES_POINTS = Table(
    "series_points",
    Role.CATALOG,
    "One row per series and run. `runs` has the hosts and captures.",
    (
        SERIES_ID,
        WORKLOAD,
        RUN,
        CAPTURED_AT,
        Column("value_ns", FLOAT, "The median over the run's ranks."),
        Column("slowest_ns", FLOAT, "The slowest rank's value."),
        Column("slowest_capture_id", TEXT, "That rank's capture."),
    ),
)

HOST_POINTS = Table(
    "host_points",
    Role.CATALOG,
    "One row per capture that has peers: the same kernels and shapes at the same time elsewhere.",
    (
        Column("host", TEXT, "The machine."),
        Column("gpu", INT, "Its GPU; NULL if the process used several or it is unknown."),
        SYNTHETIC,
        WORKLOAD,
        RUN,
        Column("capture_id", TEXT, "The capture."),
        CAPTURED_AT,
        Column("series_id", TEXT, "Its `gpu_time` series, or a server's longest `step` series."),
        Column("peers", TEXT, "`hosts`, or `gpus` when it has only its own host's other GPUs."),
        Column("peer_capture_id", TEXT, "One of them, for `compare`."),
        Column("compute_ns", INT, "As in `gpu_time`."),
        Column("ratio", FLOAT, "Ratio of its compute time to its peers' for the same work."),
        Column("noise", FLOAT, "The usual spread of that ratio in this workload, as a fraction."),
    ),
)

HOST_SCORES = Table(
    "host_scores",
    Role.CATALOG,
    "One row per host, with a NULL `gpu`, and one per GPU: its speed against its peers.",
    (
        Column("host", TEXT, "The machine."),
        Column("gpu", INT, "The GPU, or NULL for the whole host."),
        SYNTHETIC,
        Column("verdict", TEXT, "`slow`, `suspect`, `normal`, or `unknown` on under 3 runs."),
        Column("ratio", FLOAT, "Median `host_points.ratio` of its last runs; over 1 is slower."),
        Column("runs", INT, "Runs in which it had peers."),
        Column("workloads", INT, "Workloads among them."),
        Column("slow_since", INSTANT, "The first of its slow runs, while it is slow or suspect."),
        Column("last_at", INSTANT, "Its last capture."),
    ),
)

REGRESSIONS = Table(
    "regressions",
    Role.CATALOG,
    "One row per change found, improvements included. A cause that shows in several kinds of "
    "series is reported once, in the most specific.",
    (
        Column("regression_id", TEXT, "Stays the same once confirmed, through `relabel` too."),
        Column("group_id", TEXT, "Shared by changes that began together."),
        WORKLOAD,
        KIND,
        *SUBJECT,
        SYNTHETIC,
        Column("state", TEXT, "`suspect`, `confirmed` or `recovered`."),
        Column("open", BOOL, "True if it is slower, and not recovered, triaged or a `shift`."),
        Column("scope", TEXT, "`fleet`, `host`, or `unknown` on too little evidence."),
        Column("host", TEXT, "The machine at fault, when the scope is `host`."),
        Column("gpu", INT, "The GPU at fault, if the host's others are normal."),
        Column("change", TEXT, "`speed`, `drift`, `shape`, `calls`, `kernels`, `shift` or `size`."),
        Column("ratio", FLOAT, "New time / old time; for a slow host, its time / its peers'."),
        Column("before_ns", FLOAT, "The old level, or that of the peers."),
        Column("after_ns", FLOAT, "The new level."),
        Column(
            "lost_ns", FLOAT, "GPU time lost per run on the affected ranks; negative is a gain."
        ),
        Column("lost_share", FLOAT, "That as a fraction of their GPU time without the change."),
        Column("summary", TEXT, "What happened, in a sentence."),
        Column("what_changed", DIFFERENCES, "What else changed, the likeliest cause first."),
        Column("vanished_kernels", TEXTS, "Kernels that stopped running then, longest first."),
        Column("new_kernels", TEXTS, "Kernels that started running then, longest first."),
        Column("hosts", TEXTS, "The machines that showed the new level."),
        SERIES_ID,
        Column("run", TEXT, "The first run at the new level."),
        Column("started_at", INSTANT, "Its time."),
        Column("runs", INT, "Runs at the new level."),
        Column("confirmed_at", INSTANT, "Time of the run that confirmed it."),
        Column("recovered_at", INSTANT, "Time of the first run back at the old level."),
        Column("before_capture_id", TEXT, "A capture at the old level, for `compare`."),
        Column("after_capture_id", TEXT, "One at the new level."),
        Column("triage", TEXT, "`accepted`, `muted` or `false_alarm`; NULL if undecided."),
        Column("triage_note", TEXT, "The note given with that decision."),
        Column("triaged_at", INSTANT, "When it was made."),
        *INPUTS_AND_UNIT,
        Column("kernels_before", TEXTS, "The kernels behind an operator or collective before."),
        Column("kernels_after", TEXTS, "And after."),
        Column("peer_capture_id", TEXT, "For a slow host, a peer of `after_capture_id`."),
        Column("likely_cause", TEXT, "Why the first of `what_changed` is, if other runs show it."),
        Column("commit_range", TEXT, "The last good and first bad `commit` labels, as `a..b`."),
        Column("former_ids", TEXTS, "The ids of rows that this one replaces."),
        Column("also_in", TEXTS, "The `series_id` of each shape or kernel that it stands for too."),
    ),
)

TRIAGE_HISTORY = Table(
    "triage_history",
    Role.CATALOG,
    "One row per triage decision and regression that it applies to, replaced decisions included.",
    (
        Column("regression_id", TEXT, "Its id now; NULL if the change is no longer found."),
        WORKLOAD,
        Column("name", TEXT, "As in `regressions`."),
        Column("action", TEXT, "`accepted`, `muted`, `false_alarm` or `reopened`."),
        Column("note", TEXT, "The note given, or kept from the same action before."),
        Column("decided_at", INSTANT, "When it was made."),
        Column("decided_on", TEXT, "The id of the regression or group at that time."),
        Column("on_group", BOOL, "True if it was made on the whole group."),
        Column("standing", BOOL, "True if it is the decision that `regressions` shows."),
    ),
)

TABLES = (
    RUNS,
    STRAGGLERS,
    SERIES,
    SERIES_POINTS,
    HOST_POINTS,
    HOST_SCORES,
    REGRESSIONS,
    TRIAGE_HISTORY,
)
