"""Settings for archives and lake upkeep."""

from pipeline.model.settings.section import Section


class ArchiveSettings(Section):
    """The `[archive]` section."""
