"""Settings for rollups, series and regression detection."""

from pipeline.model.settings.section import Section


class AnalysisSettings(Section):
    """The `[analysis]` section."""
