"""Finds an id by its prefix."""

from collections.abc import Iterable

from roclake.support.errors import UsageError

_LIST_CAPTURES = 'List them with: roclake sql "SELECT capture_id, workload, run FROM captures"'


def matching_ids(prefix: str, ids: Iterable[str]) -> list[str]:
    """The ids that start with `prefix`, in any case. An empty prefix matches none."""
    start = prefix.strip().lower()
    return sorted(known for known in ids if start and known.startswith(start))


def expand_id(
    prefix: str, ids: Iterable[str], noun: str = "capture", remedy: str = _LIST_CAPTURES
) -> str:
    """The one id that starts with `prefix`. Raises UsageError if there are none or several."""
    found = matching_ids(prefix, ids)
    if not found:
        raise UsageError(prefix, f"no {noun} has that id", remedy)
    if len(found) > 1:
        cause = f"{len(found)} ids start with that, such as {found[0]} and {found[1]}"
        raise UsageError(prefix, cause, "Give more of the id")
    return found[0]
