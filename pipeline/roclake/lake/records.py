"""Append-only JSON records under state/, such as triage decisions. Each has a unique name."""

import json
import time
import uuid
from typing import Any

from roclake.lake.manifests import create_or_read
from roclake.storage.store import Store
from roclake.support.errors import LakeError


def new_record_name() -> str:
    """A unique name that sorts by time."""
    return f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}"


class Records:
    def __init__(self, store: Store, kind: str) -> None:
        self._store, self._folder = store, f"state/{kind}"

    def append(self, record: dict[str, Any], name: str | None = None) -> str:
        """Add a record and return its name. If the name exists, nothing is written."""
        name = name or f"{new_record_name()}.json"
        create_or_read(self._store, self.key(name), json.dumps(record).encode())
        return name

    def key(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def names(self) -> list[str]:
        """Oldest first."""
        return self._store.names(self._folder)

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._store.read(self.key(name))))
        except (ValueError, TypeError, RecursionError):
            raise LakeError(
                self._store.url(self.key(name)), "the record is damaged", "Restore or delete it"
            ) from None

    def all(self) -> list[dict[str, Any]]:
        """Oldest first."""
        return [self.read(name) for name in self.names()]
