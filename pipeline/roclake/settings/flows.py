"""Settings for the Prefect flows."""

from pydantic import NonNegativeFloat

from roclake.settings.section import Section


class FlowSettings(Section):
    """The `[flows]` section."""

    retry_seconds: tuple[NonNegativeFloat, ...] = (10, 60)
    """Delay before each retry of a stage after a storage or cluster failure. `[]` is no retry."""
