"""Settings for the Prefect flows."""

from pydantic import NonNegativeFloat

from roclake.settings.section import Section


class FlowSettings(Section):
    """The `[flows]` section."""

    retry_seconds: tuple[NonNegativeFloat, ...] = (10, 60)
    """The pause before each new try of a stage whose storage or cluster failed. `[]` tries once."""
