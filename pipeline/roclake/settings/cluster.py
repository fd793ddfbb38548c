"""Settings for Dask clusters and the Prefect flows."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from roclake.settings.section import Section

SLURM = "slurm"
"""As the value of `scheduler`, it starts workers as Slurm jobs."""


class SlurmSettings(Section):
    """The `[cluster.slurm]` section, for `scheduler = "slurm"`."""

    partition: str | None = None
    """Partition of the workers' jobs. They need no GPU."""
    account: str | None = None
    """Account to charge."""
    max_jobs: PositiveInt = 8
    """Maximum concurrent jobs. Fewer are started for few captures."""
    cores: PositiveInt = 8
    """Cores of a job, each with one worker."""
    memory_gib: PositiveFloat = 32
    """Memory of a job, shared evenly between its workers."""
    walltime: str = Field(default="02:00:00", pattern=r"^(\d+-)?\d+(:\d+){0,2}$")
    """Time limit of a job. One that ends early is replaced."""
    directives: tuple[str, ...] = ()
    """Further options for sbatch, such as `--qos=low`."""
    prologue: tuple[str, ...] = ()
    """Shell lines that a job runs first, such as `module load rocm`."""
    python: str | None = None
    """The workers' Python, with the same roclake. Unset, the submitter's path."""
    host: str | None = None
    """Name or address, and any `:port`, where nodes reach the submitter. Unset, its host name."""
    log_dir: str | None = None
    """Folder for the jobs' logs, which the nodes can write to. Unset, none are kept."""


class ClusterSettings(Section):
    """The `[cluster]` section."""

    tls_ca_file: str | None = None
    """Certificate authority of a `tls://` scheduler."""
    tls_cert: str | None = None
    """The submitter's certificate."""
    tls_key: str | None = None
    """Its private key, unless `tls_cert` holds that too."""
    connect_seconds: PositiveFloat = 30
    """Timeout for connecting to the scheduler."""
    wait_seconds: PositiveFloat = 3600
    """How long to wait with no workers before the remaining captures are deferred."""
    send_credentials: bool = True
    """Send the submitter's S3 credentials with each task. If false, workers use their own."""
    slurm: SlurmSettings = SlurmSettings()

    @model_validator(mode="after")
    def _has_whole_tls(self) -> Self:
        given = self.tls_ca_file or self.tls_cert or self.tls_key
        if given and not (self.tls_ca_file and self.tls_cert):
            raise ValueError("TLS needs both tls_ca_file and tls_cert")
        return self


class FlowSettings(Section):
    """The `[flows]` section."""

    retry_seconds: tuple[NonNegativeFloat, ...] = (10, 60)
    """Delay before each retry of a stage after a storage or cluster failure. `[]` is no retry."""
