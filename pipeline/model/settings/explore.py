"""Limits of timelines, wave queries and the MCP server."""

from pipeline.model.settings.section import Section


class ExploreSettings(Section):
    """The `[explore]` section."""
