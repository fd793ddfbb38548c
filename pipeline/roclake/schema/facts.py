"""What a capture says about itself."""

from pydantic import AwareDatetime, BaseModel, Field


class Facts(BaseModel):
    """Filled by a reader as recorded. Ingestion takes the secrets out before anything is stored."""

    guid: str | None = None
    """The profiler's id for the process. Two guids are two captures."""
    identity: str | None = None
    """A hash of content that stands for the capture, where no timed record can."""
    exported_from: str | None = None
    """The id of the capture of which this is one of roclake's own exports."""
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
