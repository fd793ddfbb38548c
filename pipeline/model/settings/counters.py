"""Settings for derived counters."""

from pipeline.model.settings.section import Section


class CounterSettings(Section):
    """The `[counters]` section."""
