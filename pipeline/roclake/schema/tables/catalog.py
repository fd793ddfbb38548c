"""Views that describe the lake's contents, filled from manifests and the quarantine."""

from roclake.schema.tables.table import (
    BOOL,
    CAPTURE_ID,
    INSTANT,
    INT,
    TEXT,
    TEXT_MAP,
    TEXTS,
    Column,
    Role,
    Table,
)

CAPTURES = Table(
    "captures",
    Role.CATALOG,
    "One row per capture: one profiled process, traced dispatch or rocprof-compute folder.",
    (
        Column("capture_id", TEXT, "Derived from the content, never from a path or a label."),
        Column("source", TEXT, "The file or folder that it was read from."),
        Column("format", TEXT, "The reader's name, such as `rocpd`."),
        Column("workload", TEXT, "What was run."),
        Column(
            "run", TEXT, "The job, which its ranks and passes share. A reused label gets a date."
        ),
        Column("host", TEXT, "The machine, if known."),
        Column("captured_at", INSTANT, "When it was captured; 1970-01-01 if that is implausible."),
        Column("labels", TEXT_MAP, "Every label, as in `labels['commit']`."),
        Column("synthetic", BOOL, "True for synthetic data."),
        Column("warnings", TEXTS, "Problems found while reading or analysing it."),
        Column("label_origins", TEXT_MAP, "Where each label came from."),
        Column("rank", INT, "Rank in its job, if known."),
        Column("world_size", INT, "Ranks in its job, if known."),
        Column("pid", INT, "Process id."),
        Column("guid", TEXT, "The profiler's own id for the process."),
        Column("command", TEXT, "Command line, with secret-looking arguments masked."),
        Column("environment", TEXT_MAP, "The allow-listed environment variables."),
        Column("rocm_version", TEXT, "ROCm version, if recorded."),
        Column("os_kernel", TEXT, "Linux kernel release, if recorded."),
        Column("format_version", TEXT, "The format's own version, if recorded."),
        Column("time_unit", TEXT, "`ns`, or `cycles` for a thread trace."),
        Column("details", TEXT_MAP, "Further facts that only some formats record."),
        Column("source_bytes", INT, "Size of the original files."),
        Column("revision", INT, "Revision of its manifest, from 1."),
        Column("ingested_at", INSTANT, "When it first entered the lake."),
        Column("archived_to", TEXT, "The archive that holds its events, once they were dropped."),
        Column("reader_version", INT, "The version of the reader that read it."),
    ),
)

EVIDENCE = Table(
    "evidence",
    Role.CATALOG,
    "One row per capture and kind of record. It distinguishes *not collected* from zero rows.",
    (
        CAPTURE_ID,
        Column("kind", TEXT, "The name of a view."),
        Column("collected", BOOL, "Whether the capture recorded this kind."),
        Column("rows", INT, "Row count; NULL when not collected."),
        Column("note", TEXT, "Why it is missing or partial, where that is known."),
    ),
)

QUARANTINE = Table(
    "quarantine",
    Role.CATALOG,
    "One row per refused source. A row is deleted once its source loads.",
    (
        Column("source", TEXT, "The file or folder."),
        Column("reason", TEXT, "The file at fault, the cause and the remedy, as one text."),
        Column("cause", TEXT, "What is wrong."),
        Column("remedy", TEXT, "What to do."),
        Column("format", TEXT, "The reader that refused it."),
        Column("workload", TEXT, "Its workload, if its labels or path give one."),
        Column("run", TEXT, "Its run, if known."),
        Column("refused_at", INSTANT, "When it was last tried."),
    ),
)

TABLES = (CAPTURES, EVIDENCE, QUARANTINE)
