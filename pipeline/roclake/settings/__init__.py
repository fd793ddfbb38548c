"""Settings. In order of precedence: flags, the environment, the TOML file, defaults."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from roclake.settings.analysis import AnalysisSettings
from roclake.settings.archive import ArchiveSettings
from roclake.settings.caps import Caps
from roclake.settings.cluster import ClusterSettings, FlowSettings
from roclake.settings.counters import CounterSettings
from roclake.settings.queries import McpSettings, PagingSettings, SourceCodeSettings
from roclake.settings.report import ReportSettings, TimelineSettings
from roclake.settings.s3 import S3Settings
from roclake.settings.section import Section
from roclake.settings.traces import TraceSettings
from roclake.settings.warehouse import WarehouseSettings


class Settings(Section):
    """Resolved once on the submitter and sent to the workers. `Settings()` has the defaults."""

    lake: str = "lake"
    """Path or URL of the lake."""
    sources: tuple[str, ...] = ()
    """Folders or URLs that `nightly` ingests when it is given none."""
    exclude: tuple[str, ...] = ()
    """Names of files and folders under a source to leave out, such as `checkpoints` or `*.xlsx`."""
    extra_roots: tuple[str, ...] = ()
    """Further folders that a manifest, an index or a symlink may point into."""
    settle_seconds: NonNegativeFloat = 300
    """`nightly` defers a source that changed more recently than this."""
    workers: NonNegativeInt | None = None
    """Local Dask workers; 0 runs in the main process. Unset, chosen from the cores and the work."""
    scheduler: str | None = None
    """Address of an existing Dask scheduler, or `slurm` to start workers as Slurm jobs."""
    scratch: str | None = None
    """Folder for a worker's temporary files. Unset, the system's temporary folder."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels for every new capture, as `--label` gives them."""
    path_template: str | None = None
    """Takes labels from the folders under a source, as in `{workload}/{date}/{run}`."""
    keep_environment: tuple[str, ...] = ()
    """Further environment variables to keep from captures. `*` is a wildcard."""
    grace_hours: PositiveFloat = 24
    """How long `vacuum` keeps an unlisted file. An ingest must finish within this time."""
    rederive_minutes: NonNegativeFloat = 30
    """How long `nightly` or `ingest` may spend on re-deriving outdated captures."""
    decoder: Literal["auto", "builtin", "amd"] = "auto"
    """Decoder of raw thread traces. `auto` takes AMD's library if it is named, or from gfx10 on."""
    decoder_lib: str | None = None
    """Path of AMD's librocprof-trace-decoder.so."""

    caps: Caps = Caps()
    traces: TraceSettings = TraceSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    report: ReportSettings = ReportSettings()
    warehouse: WarehouseSettings = WarehouseSettings()
    archive: ArchiveSettings = ArchiveSettings()
    flows: FlowSettings = FlowSettings()
    cluster: ClusterSettings = ClusterSettings()
    s3: S3Settings = S3Settings()
    timeline: TimelineSettings = TimelineSettings()
    counters: CounterSettings = CounterSettings()
    paging: PagingSettings = PagingSettings()
    source_code: SourceCodeSettings = SourceCodeSettings()
    mcp: McpSettings = McpSettings()

    @field_validator("exclude")
    @classmethod
    def _names_only(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(pattern.rstrip("/") for pattern in patterns)
        for name in names:
            if not name or "/" in name:
                raise ValueError(f"{name!r} is not the name of one file or folder")
        return names
