"""Views of the collectives of a job with several ranks."""

from roclake.schema.tables.fleet import RUN, WORKLOAD
from roclake.schema.tables.rollups import AGENT, KERNEL
from roclake.schema.tables.table import FLOAT, INT, NAME, TEXT, Column, Role, Table

_NAME_DOC = "Such as `all_reduce`, `all_gather` or `broadcast`; NULL if the capture does not say."
_GROUP_SIZE = Column("group_size", INT, "Ranks in that group, if recorded.")
_BYTES = Column("bytes", INT, "Size of the input, or of the output for `all_gather`.")

COLLECTIVE_CALLS = Table(
    "collective_calls",
    Role.LARGE_ROLLUP,
    "One row per capture and collective, as that rank saw it, in order of start.",
    (
        Column("name", NAME, _NAME_DOC),
        Column("process_group", NAME, "Its process group, if recorded."),
        Column("group_ranks", NAME, "The ranks of that group, as recorded."),
        _GROUP_SIZE,
        Column("dtype", NAME, "The type of its elements, as recorded."),
        _BYTES,
        Column("start_ns", INT, "Start of its kernel.", rising=True),
        Column("duration_ns", INT, "Its duration, with the wait for the last rank."),
        KERNEL,
        AGENT,
    ),
)

COLLECTIVE_SUMMARY = Table(
    "collective_summary",
    Role.CATALOG,
    "One row per run, process group, collective and size, matched across the group's ranks.",
    (
        WORKLOAD,
        RUN,
        Column("process_group", TEXT, "The process group, if recorded."),
        Column("group_ranks", TEXT, "Its ranks, as recorded."),
        _GROUP_SIZE,
        Column("name", TEXT, _NAME_DOC),
        Column("dtype", TEXT, "The type of its elements, as recorded."),
        _BYTES,
        Column("ranks", INT, "Ranks of the group that have a capture."),
        Column("calls", INT, "Rows of `collective_calls`, over those ranks."),
        Column("total_ns", INT, "Their summed duration."),
        Column("latency_ns", FLOAT, "Mean of the shortest duration among the ranks."),
        Column("algorithm_bytes_per_s", FLOAT, "`bytes` divided by the latency."),
        Column("bus_bytes_per_s", FLOAT, "That, scaled to the traffic on one link, as RCCL does."),
        Column("start_skew_ns", FLOAT, "Mean of the latest start minus the earliest."),
        Column("max_start_skew_ns", INT, "The largest. Both are NULL unless the clocks agree."),
        Column("note", TEXT, "Why a figure is NULL or doubtful."),
        Column("median_latency_ns", FLOAT, "As `latency_ns`, but the median, for series."),
    ),
)
