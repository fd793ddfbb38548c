"""Settings for thread traces and their decoders."""

from pipeline.model.settings.section import Section


class TraceSettings(Section):
    """The `[traces]` section."""
