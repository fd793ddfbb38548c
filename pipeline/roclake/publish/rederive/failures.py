"""Records the captures whose last re-derivation failed, so that they are listed and tried last."""

from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from roclake.storage.store import Store

_KEY = "state/rederive-failures.json"
_REASONS = TypeAdapter(dict[str, str])


def read_failures(store: Store) -> dict[str, str]:
    """The reason by capture id, oldest attempt first. A lost record is made again by retrying."""
    try:
        return _REASONS.validate_json(store.read(_KEY))
    except (FileNotFoundError, ValidationError):
        return {}


def write_failures(store: Store, reasons: Mapping[str, str]) -> None:
    store.replace(_KEY, _REASONS.dump_json(dict(reasons)))
