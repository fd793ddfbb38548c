"""Settings for the dashboard, alerts and metrics."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, SecretStr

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
