"""Settings for the dashboard, alerts, metrics and timelines."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr

from roclake.settings.section import Section


class ReportSettings(Section):
    """The `[report]` section."""

    dashboard_dir: str | None = None
    """Local folder for the dashboard. Unset, `dashboard` in a local lake, and none for S3."""
    dashboard_url: str | None = Field(default=None, pattern=r"^https?://[^\s<>|]+$")
    """URL at which that folder is served. If set, alerts link to their pages."""
    metrics_file: str | None = None
    """The Prometheus text file. Unset, `metrics.prom` beside the dashboard."""
    webhook_url: SecretStr | None = None
    """Slack-compatible webhook for the alerts that `owner_webhooks` does not route. A secret."""
    owner_webhooks: dict[str, SecretStr] = Field(default_factory=dict)
    """A webhook for each value of the `owner` label."""
    suspect_percent: PositiveFloat = 25
    """A slowdown over this alerts on its first night, before it is confirmed."""
    late_hours: NonNegativeFloat = 3
    """How much later than usual a regular workload may arrive before it is overdue."""
    retire_days: PositiveFloat = 30
    """A workload that has been overdue for this long counts as retired."""


class TimelineSettings(Section):
    """The `[timeline]` section."""

    max_time_pages: PositiveInt = 64
    """Highest value of `--pages`."""
    max_lanes_per_page: PositiveInt = 24
    """Highest value of `--lanes`."""
    max_segment_records: PositiveInt = 100_000
    """Records in one time segment. A segment with more is split in half. The default is that of
    the viewer's MCP server; its desktop allows 500,000."""
    max_segment_mib: PositiveInt = 16
    """Size of one time segment, as its names and 32 bytes a record. A larger one is halved."""
    max_segments: PositiveInt = 256
    """Time segments, after splitting."""
    max_pages: PositiveInt = 512
    """Pages in one timeline."""
    max_records: PositiveInt = 2_000_000
    """Records drawn in a file. One that spans several pages counts on each."""
    max_mib: PositiveInt = 512
    """Size of a timeline file."""
    max_inline_records: PositiveInt = 100_000
    """Records drawn in a timeline that the MCP server returns inline."""
    max_inline_mib: PositiveInt = 16
    """Size of a timeline that the MCP server returns inline."""
    max_text_kib: PositiveInt = 64
    """Size of one name to draw."""
