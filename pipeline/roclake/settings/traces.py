"""Settings for thread traces and their decoders."""

from pydantic import Field, PositiveFloat, PositiveInt

from roclake.settings.section import Section

HIGHEST_MANIFEST_MIB = 16


class TraceSettings(Section):
    """The `[traces]` section."""

    objdump: str | None = None
    """Path of llvm-objdump, for code objects. Unset, ROCm's is tried, under `$ROCM_PATH`,
    `$ROCM_HOME` or `/opt/rocm`, and then the newest on `PATH`."""
    decoder_seconds: PositiveFloat = 300
    """Timeout for decoding one raw trace, with all its shader engines."""
    decoder_log_mib: PositiveInt = 16
    """Size of the log from decoding one raw trace."""
    decoder_memory_mib: PositiveInt = 8192
    """Address space of the process that runs AMD's decoder library."""
    max_manifest_mib: PositiveInt = Field(default=1, le=HIGHEST_MANIFEST_MIB)
    """Size of an ATT manifest; at most 16."""
    max_snapshots: PositiveInt = 100_000
    """Source snapshots in one decoded folder."""
    max_snapshot_mib: PositiveInt = 2
    """Size of a source snapshot in `source_files`. A larger one stays in the raw copy only."""
    max_clock_pairs: PositiveInt = 100_000
    """Clock pairs in one trace. If there are more, all are left out with a warning."""
    max_activity_samples: PositiveInt = 2_000_000
    """Counter values for the activity summary. With more, the summary is skipped."""
    max_rgp_chunks: PositiveInt = 4096
    """Chunks in one .rgp file."""
    max_rgp_counters: PositiveInt = 4096
    """Counters and their components in one .rgp file."""
