"""Makes committed captures visible: brings the catalog up to date and runs detection."""

import hashlib
import logging
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from roclake.analysis.fleet.refresh import refresh
from roclake.analysis.opportunities.ranking import update_opportunities
from roclake.lake.catalog import Draft
from roclake.lake.memory_limit import Limit, with_memory_limit
from roclake.lake.stored_settings import store_settings
from roclake.publish.counter_metrics import update_metrics
from roclake.publish.detection import detect
from roclake.publish.rederive.failures import write_failures
from roclake.publish.rederive.plan import (
    count_pending,
    describe_versions,
    pending_failures,
    plan,
    versions_where,
)
from roclake.publish.rederive.run import rederive
from roclake.publish.warehouse.update import Warehouse
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.display import plural

log = logging.getLogger(__name__)

_MAX_NEW_FAILURES = 1000
"""Recorded in one run. A lost cluster fails every task that was left."""
_MARK_SUPERSEDED = """
UPDATE _manifests SET superseded = list_contains($versions::VARCHAR[], versions)
WHERE coalesce(superseded, false) != list_contains($versions::VARCHAR[], versions)
"""


@dataclass(frozen=True)
class Published:
    captures: int
    revisions: int
    """Manifests that were new to the catalog."""
    backfilled: int
    """Captures that were re-derived."""
    outdated: int
    """Captures that are still to be re-derived."""


def publish(
    store: Store,
    settings: Settings,
    *,
    rebuild: bool = False,
    rederive_minutes: float = 0,
    reread: bool = False,
    create_warehouse: bool = False,
) -> Published:
    """First spend up to `rederive_minutes` on outdated rollups and, with `reread`, on captures
    that an older reader read. A warehouse that exists is always updated.
    """
    deadline, backfilled = time.monotonic() + 60 * rederive_minutes, 0

    def until_swapped(limit_memory: Limit) -> Published:
        """Retries if another publisher swaps first, so an older catalog never replaces a newer."""
        nonlocal settings, backfilled
        lost: Path | None = None
        while True:
            settings = store_settings(store, settings)
            draft = Draft(store, Path(scratch), rebuild=rebuild, lost=lost)
            with draft.sql:
                limit_memory(draft.sql)
                revisions = draft.add_manifests(describe_versions)
                if rederive_minutes and (not backfilled or time.monotonic() < deadline):
                    backfilled += _rederive(draft, settings, deadline, reread)
                outdated = count_pending(draft.sql, settings)
                warehouse = Warehouse(draft, settings, create=create_warehouse, rebuild=rebuild)
                captures = _complete(draft, settings, warehouse)
            if not draft.changed or draft.swap_in():
                warehouse.commit()
                return Published(captures, revisions, backfilled, outdated)
            lost = draft.path.replace(Path(scratch) / "lost.duckdb")

    with scratch_folder(settings) as scratch:
        return with_memory_limit(until_swapped, settings)


def update(draft: Draft, settings: Settings) -> None:
    """Complete a new draft from the manifests as they are. The warehouse is left to `publish`."""
    with draft.sql:
        draft.add_manifests(describe_versions)
        _complete(draft, settings, None)


def _rederive(draft: Draft, settings: Settings, deadline: float, reread: bool) -> int:
    if not (tasks := plan(draft.sql, settings, reread)):
        return 0
    earlier = {row["capture_id"]: row["reason"] for row in pending_failures(draft.sql, settings)}
    # What failed before gets only the time that is left, and takes turns at it.
    turn = {capture_id: number for number, capture_id in enumerate(earlier, 1)}
    tasks.sort(key=lambda task: max(turn.get(capture_id, 0) for capture_id in task.capture_ids))
    results = list(rederive(tasks, settings, deadline))
    if failed := [result for result in results if result.status == "failed"]:
        log.warning(
            "Warning: %s could not be re-derived, see `roclake status`. %s",
            plural(len(failed), "capture"),
            failed[0].reason,
        )
    if earlier or failed:
        tried = {result.capture_id for result in results}
        untried = {id: reason for id, reason in earlier.items() if id not in tried}
        recorded = failed[: len(earlier) + _MAX_NEW_FAILURES]
        write_failures(draft.store, untried | {one.capture_id: str(one.reason) for one in recorded})
    draft.add_manifests(describe_versions)
    return len(results) - len(failed)


def _complete(draft: Draft, settings: Settings, warehouse: Warehouse | None) -> int:
    """Returns the number of captures."""
    draft.add_refusals()
    decisions = draft.decisions()
    [(captures,)] = draft.sql.execute("SELECT count(*) FROM captures").fetchall()
    stamp = hashlib.sha256(repr(settings.analysis).encode()).hexdigest()[:16]
    from_scratch = draft.is_new or stamp != draft.settings_stamp
    draft.changed |= from_scratch
    if draft.changed:
        workloads = None if from_scratch else draft.workloads
        superseded = versions_where(draft.sql, lambda one: one.has_other_series_settings(settings))
        draft.sql.execute(_MARK_SUPERSEDED, {"versions": superseded})
        draft.bind(warehouse.compact() if warehouse else ())
        refresh(draft.sql, settings, decisions, workloads, partial(detect, draft, settings, stamp))
        update_metrics(draft, settings, from_scratch=from_scratch)
        update_opportunities(draft.sql, settings, workloads)
    if warehouse:
        warehouse.finish()
    if draft.changed:
        draft.finish(stamp)
    return int(captures)
