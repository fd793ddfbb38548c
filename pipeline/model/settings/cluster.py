"""Settings for Dask clusters."""

from pipeline.model.settings.section import Section


class ClusterSettings(Section):
    """The `[cluster]` section."""
