"""Settings for the dashboard, alerts and metrics."""

from pipeline.model.settings.section import Section


class ReportSettings(Section):
    """The `[report]` section."""
