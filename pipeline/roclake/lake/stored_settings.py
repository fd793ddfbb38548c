"""The `[analysis]`, `[counters]` and `[warehouse]` settings, which a lake keeps for every command.

Each numbered record under state/settings holds the keys that one command changed.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from roclake.lake.records import Records
from roclake.settings import Settings
from roclake.settings.analysis import AnalysisSettings
from roclake.settings.counters import CounterSettings
from roclake.settings.section import Section
from roclake.settings.warehouse import WarehouseSettings
from roclake.storage.store import Store
from roclake.support.errors import LakeError, UsageError

_SECTIONS: dict[str, type[Section]] = {
    "analysis": AnalysisSettings,
    "counters": CounterSettings,
    "warehouse": WarehouseSettings,
}
_FILES, _DEFINITIONS = "counters.files", "counters.definitions"
_RECORD_NAME = re.compile(r"[0-9]{8}\.json")


class Value(BaseModel):
    value: Any
    texts: list[tuple[str, str]] = []
    """For `counters.files`, each file's name and text, since other machines may lack the files."""


VALUES = TypeAdapter(dict[str, Value])


class SettingsRecord(BaseModel):
    changed_at: AwareDatetime
    changes: dict[str, Value | None]
    """By key, such as `analysis.warmup_steps`. None unsets the key."""


class StoredSettings:
    """The records as they were when this was created."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, Records(store, "settings")
        names = list(filter(_RECORD_NAME.fullmatch, self._records.names()))
        self._last_number = int(names[-1][:8]) if names else 0
        self.values: dict[str, Value] = {}
        self.changed_at: dict[str, datetime] = {}
        """Includes the keys that were unset."""
        for record in map(self._read, names):
            self.values = _changed(self.values, record.changes)
            self.changed_at |= dict.fromkeys(record.changes, record.changed_at)

    @property
    def exist(self) -> bool:
        """False for a lake of the first release, whose results came from unknown settings."""
        return self._last_number > 0

    def applied_to(self, settings: Settings, changes: Mapping[str, Value | None]) -> Settings:
        """`settings` with the stored sections, after `changes`."""
        has_definitions = not {_FILES, _DEFINITIONS}.isdisjoint([*self.changed_at, *changes])
        try:
            sections = sections_of(_changed(self.values, changes), has_definitions)
        except ValidationError as error:
            fault = error.errors()[0]
            raise LakeError(
                self._store.url("state/settings"),
                f"the stored value of {fault['loc'][0]} is invalid ({fault['msg']})",
                "Give a valid one, or remove it with `roclake settings --unset`",
            ) from None
        # Inherited keys must not pass for explicit ones, or a later step would store them again.
        for name, section in sections.items():
            section.model_fields_set.intersection_update(getattr(settings, name).model_fields_set)
        return settings.model_copy(update=sections)

    def append(self, changes: Mapping[str, Value | None]) -> bool:
        """Returns False, with nothing written, if another process has added a record since."""
        record = SettingsRecord(changed_at=datetime.now(UTC), changes=dict(changes))
        name = f"{self._last_number + 1:08}.json"
        self._records.append(record.model_dump(mode="json"), name)
        return self._read(name) == record

    def _read(self, name: str) -> SettingsRecord:
        try:
            return SettingsRecord.model_validate(self._records.read(name))
        except ValidationError:
            location = self._store.url(self._records.key(name))
            raise LakeError(location, "the record is damaged", "Restore or delete it") from None


def store_settings(store: Store, settings: Settings) -> Settings:
    """For commands that write: store the keys given explicitly, and inherit the others."""
    while True:
        stored = StoredSettings(store)
        changes = {k: v for k, v in _explicit(settings).items() if stored.values.get(k) != v}
        merged = stored.applied_to(settings, changes)  # raises before anything invalid is stored
        if (stored.exist and not changes) or stored.append(changes):
            return merged


def inherit_settings(store: Store, settings: Settings) -> Settings:
    """For commands that only read: explicit keys apply to this command, and nothing is stored."""
    return StoredSettings(store).applied_to(settings, _explicit(settings))


def only_stored_settings(store: Store, settings: Settings) -> Settings:
    """`settings`, with the lake's stored sections in place of its own."""
    return StoredSettings(store).applied_to(without_stored_sections(settings), {})


def without_stored_sections(settings: Settings) -> Settings:
    return settings.model_copy(update={name: section() for name, section in _SECTIONS.items()})


def unset_settings(store: Store, keys: Iterable[str]) -> None:
    """Return stored keys to their defaults."""
    changes = dict.fromkeys(keys)
    while True:
        stored = StoredSettings(store)
        if unknown := changes.keys() - stored.values.keys():
            remedy = f"Name one of: {', '.join(sorted(stored.values))}"
            cause = "the lake stores no such setting"
            raise UsageError(min(unknown), cause, remedy if stored.values else "It stores none")
        stored.applied_to(Settings(), changes)
        if stored.append(changes):
            return


def sections_of(values: Mapping[str, Value], has_definitions: bool = False) -> dict[str, Section]:
    """Validate stored values. Keys that only a newer roclake knows are left out."""

    def fields(section: str, known: Iterable[str]) -> dict[str, Any]:
        return {name: values[key].value for name in known if (key := f"{section}.{name}") in values}

    context = {
        "texts": values[_FILES].texts if _FILES in values else [],
        "is_configured": has_definitions,
    }
    return {
        name: section.model_validate(fields(name, section.model_fields), context=context)
        for name, section in _SECTIONS.items()
    }


def _explicit(settings: Settings) -> dict[str, Value]:
    given = {
        f"{section}.{name}": Value(value=value)
        for section in _SECTIONS
        for name, value in getattr(settings, section)
        .model_dump(mode="json", exclude_unset=True)
        .items()
    }
    if _FILES in given:
        given[_FILES].texts = list(settings.counters.texts)
    if given.keys() & {_FILES, _DEFINITIONS} and not settings.counters.parsed:
        # An empty list or table by itself asks for no definitions of either kind.
        given |= {_FILES: Value(value=[]), _DEFINITIONS: Value(value={})}
    return given


def _changed(values: Mapping[str, Value], changes: Mapping[str, Value | None]) -> dict[str, Value]:
    return {key: value for key, value in {**values, **changes}.items() if value is not None}
