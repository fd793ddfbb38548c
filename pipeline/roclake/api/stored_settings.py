"""Listing and unsetting the settings that a lake stores."""

from collections.abc import Sequence
from typing import Any

from roclake.lake.layout import open_lake
from roclake.lake.stored_settings import StoredSettings, unset_settings, without_stored_sections
from roclake.settings import Settings


def stored_settings(settings: Settings) -> list[dict[str, Any]]:
    """The key, value and time of the last change of each stored setting."""
    stored = StoredSettings(open_lake(settings))
    return [
        {"key": key, "value": one.value, "changed_at": stored.changed_at[key]}
        for key, one in sorted(stored.values.items())
    ]


def unset(settings: Settings, keys: Sequence[str]) -> None:
    """Return keys to their defaults and publish, without storing any key of `settings`."""
    from roclake.api.ingest import publish

    unset_settings(open_lake(settings), keys)
    publish(without_stored_sections(settings), create_warehouse=False)
