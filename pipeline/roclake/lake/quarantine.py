"""Records each refused source with its cause and remedy. The source itself is never moved."""

import hashlib
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, Field

from roclake.storage.store import Store

FOLDER = "quarantine"


class Refusal(BaseModel):
    source: str
    reason: str
    cause: str
    remedy: str
    format: str | None = None
    workload: str | None = None
    run: str | None = None
    refused_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    host: str | None = None
    mount: str | None = None
    """The mount point of a local source on that host. While it is missing, the entry stays."""


def refusal_key(source: str) -> str:
    return f"{FOLDER}/{hashlib.sha256(source.encode()).hexdigest()[:24]}.json"


def quarantine(store: Store, refusal: Refusal) -> None:
    store.replace(refusal_key(refusal.source), refusal.model_dump_json(indent=1).encode())


def release(store: Store, source: str) -> None:
    store.delete(refusal_key(source))
