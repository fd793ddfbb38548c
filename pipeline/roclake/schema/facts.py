"""The metadata that a capture records about itself."""

from pydantic import AwareDatetime, BaseModel, Field

MEASURED_PEAK = "roofline."
"""Starts the keys of `details` with the capture's own measured peaks, in TFLOP/s or GB/s."""


class Facts(BaseModel):
    """Filled in by a reader, as recorded. Ingestion masks secrets before anything is stored."""

    guid: str | None = None
    """The profiler's id for the process. Two guids are two captures."""
    identity: str | None = None
    """A content hash that identifies the capture, if its timestamps cannot."""
    exported_from: str | None = None
    """If roclake exported this file, the id of the original capture."""
    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    world_size: int | None = None
    """Ingestion reads this and `rank` from `environment` when the reader leaves them unset."""
    command: str | None = None
    environment: dict[str, str] = Field(default_factory=dict)
    wall_clock: AwareDatetime | None = None
    output_path: str | None = None
    """Where the profiler was told to write, which often holds a date."""
    rocm_version: str | None = None
    os_kernel: str | None = None
    format_version: str | None = None
    time_unit: str = "ns"
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels that the capture itself records, such as `workload`. They become defaults."""
    details: dict[str, str] = Field(default_factory=dict)
