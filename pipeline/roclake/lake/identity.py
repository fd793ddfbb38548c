"""Assigns capture ids, so that one process gets the same id in every format.

Under state/identities/, the hash of the earliest record of each kind points to its capture. A
pointer is created only if absent, so two workers that read one process in two formats agree.
"""

import hashlib
from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from roclake.lake.manifests import Manifests, create_or_read, manifest_key
from roclake.schema.facts import Facts
from roclake.schema.manifest import CaptureId, Fingerprint
from roclake.schema.tables import TABLES
from roclake.storage.store import Store

INEXACT_FORMAT = "pftrace"
"""Its writer shortens kernels that overlap, and ignores the options that change kernel names."""
_EXACT_FORMS = ("rocpd", "rocprofv3-json", "rocprofv3-csv")


class _Pointer(BaseModel):
    capture_id: CaptureId
    guid: str | None
    tid: int | None
    inexact: bool = False


def own_id(facts: Facts, fingerprints: Mapping[str, Fingerprint]) -> str:
    """The id that a capture gets if no other form of it came first."""
    if facts.guid:
        return _hash(f"guid {facts.guid.lower()}")
    if facts.identity:
        return _hash(f"content {facts.identity}")
    for view, mark in _timed(fingerprints):
        return _hash(f"{view} {mark.earliest} {mark.tid}")
    return _hash(" ".join(f"{view} {mark.digest}" for view, mark in sorted(fingerprints.items())))


def claim_id(
    store: Store,
    format: str,
    facts: Facts,
    fingerprints: Mapping[str, Fingerprint],
    known_as: str | None = None,
) -> str:
    """The id of the capture with these records. If there is none: `known_as`, or a new one."""
    capture_id = known_as or own_id(facts, fingerprints)
    settled = bool((facts.guid or known_as) and store.stat(manifest_key(capture_id, 1)))
    # A reader sets `identity` when times start near zero and so cannot identify a capture.
    marks = {} if facts.identity else _pointer_keys(fingerprints)
    if "stage" in facts.details:
        # A merged file's earliest copy can lie in another stage than its earliest kernel.
        marks = dict(list(marks.items())[:1])
    # An inexact form has only the start of its first kernel in common with the others.
    inexact, by_start = format == INEXACT_FORMAT, None
    first = fingerprints.get("dispatches")
    if (inexact or format in _EXACT_FORMS) and first and first in marks.values():
        by_start = _pointer_key("start", str(first.earliest).partition(":")[0])
        marks[by_start] = first
    pointers = {key: _read(store, key) for key in marks}
    # Existing pointers come first. Otherwise the first worker to create one sets the id.
    for key in sorted(marks, key=lambda key: pointers[key] is None):
        own = _Pointer(capture_id=capture_id, guid=facts.guid, tid=marks[key].tid, inexact=inexact)
        pointer = pointers[key] or _create(store, key, own)
        if key == by_start and pointer and pointer.inexact == inexact:
            continue
        if not settled and pointer and _is_same_process(store, pointer, facts, marks[key]):
            capture_id, settled = pointer.capture_id, True
    return capture_id


def _is_same_process(store: Store, pointer: _Pointer, facts: Facts, mark: Fingerprint) -> bool:
    if _differ(pointer.tid, mark.tid) or _differ(pointer.guid, facts.guid):
        return False
    if facts.guid and not pointer.guid:
        # A capture that came as CSV may since have taken another database's guid.
        holder = Manifests(store).latest(pointer.capture_id)
        return not (holder and _differ(holder.facts.guid, facts.guid))
    return True


def _differ(one: object, other: object) -> bool:
    return bool(one and other and one != other)


def _timed(fingerprints: Mapping[str, Fingerprint]) -> list[tuple[str, Fingerprint]]:
    marks = [(view, fingerprints[view]) for view in TABLES if view in fingerprints]
    return [(view, mark) for view, mark in marks if mark.earliest]


def _pointer_keys(fingerprints: Mapping[str, Fingerprint]) -> dict[str, Fingerprint]:
    return {_pointer_key(view, mark.earliest): mark for view, mark in _timed(fingerprints)}


def _pointer_key(kind: str, record: str | None) -> str:
    return f"state/identities/{_hash(f'{kind} {record}')}"


def _read(store: Store, key: str) -> _Pointer | None:
    try:
        return _parse(store.read(key))
    except FileNotFoundError:
        return None


def _create(store: Store, key: str, pointer: _Pointer) -> _Pointer | None:
    return _parse(create_or_read(store, key, pointer.model_dump_json().encode()))


def _parse(data: bytes) -> _Pointer | None:
    try:
        return _Pointer.model_validate_json(data)
    except ValidationError:
        return None


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
