"""Settings for the warehouse."""

from roclake.settings.section import Section


class WarehouseSettings(Section):
    """The `[warehouse]` section. The lake stores it."""

    events: bool = False
    """Also keep the event views, such as `dispatches`, in the warehouse. They are stored twice."""
