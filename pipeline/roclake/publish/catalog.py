"""Makes committed captures visible: brings the catalog up to date and runs detection."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from roclake.analysis.fleet.refresh import refresh
from roclake.lake.catalog import Draft
from roclake.publish.rederive.rollups import backfill, describe_rollups, outdated
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store


@dataclass(frozen=True)
class Published:
    captures: int
    revisions: int
    """Manifests that were new to the catalog."""
    backfilled: int


def publish(store: Store, settings: Settings, *, rebuild: bool = False) -> Published:
    """Retried if another publisher swaps first, so an older catalog never replaces a newer."""
    while True:
        with scratch_folder(settings) as scratch:
            draft = Draft(store, Path(scratch), rebuild=rebuild)
            published = update(draft, settings, fill_in=True)
            if not draft.changed or draft.swap_in():
                return published


def update(draft: Draft, settings: Settings, *, fill_in: bool) -> Published:
    """Complete a draft. With `fill_in`, captures that lack a current rollup are revised first."""
    with draft.sql:
        revisions = draft.add_manifests(describe_rollups)
        stale_ids = _with_outdated_rollups(draft, settings) if fill_in else []
        for capture_id in stale_ids:
            backfill(draft.store, capture_id, settings)
        if stale_ids:
            draft.add_manifests(describe_rollups)
        draft.add_refusals()
        decisions = draft.decisions()
        [(captures,)] = draft.sql.execute("SELECT count(*) FROM captures").fetchall()
        stamp = hashlib.sha256(repr(settings.analysis).encode()).hexdigest()[:16]
        from_scratch = draft.is_new or stamp != draft.settings_stamp
        draft.changed |= from_scratch
        if draft.changed:
            draft.bind()
            refresh(draft.sql, settings, decisions, None if from_scratch else draft.workloads)
            draft.finish(stamp)
    return Published(captures, revisions, len(stale_ids))


def _with_outdated_rollups(draft: Draft, settings: Settings) -> list[str]:
    kinds = draft.sql.execute("SELECT DISTINCT rollups FROM _manifests").fetchall()
    stale = [description for (description,) in kinds if outdated(description, settings)]
    if not stale:
        return []
    query = "SELECT capture_id FROM _manifests WHERE rollups IN (SELECT unnest(?))"
    return [capture_id for (capture_id,) in draft.sql.execute(query, [stale]).fetchall()]
