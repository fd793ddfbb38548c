"""Computes a stored capture's outdated rollups again, from its stored events."""

from collections.abc import Iterable
from pathlib import Path

from roclake.analysis.rollup_registry import compute_rollups
from roclake.ingest.load.flags import (
    LEFTOVER_WARNING,
    OVERRUN_WARNING,
    flag_leftovers,
    flag_overruns,
)
from roclake.lake.checksums import fault_of
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import TableFile, fetch_tables, put_tables
from roclake.publish.rederive.plan import Versions
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store
from roclake.support.errors import LakeError

_FLAGGED_FROM = ("dispatches", "memory_copies", "memsets", "api_calls")


def recompute_rollups(store: Store, capture_id: str, settings: Settings) -> bool:
    """Returns whether any was outdated. Only the rollups' declared inputs are fetched."""
    manifests = Manifests(store)
    while True:  # again if another writer commits this capture first
        stored = manifests.latest(capture_id)
        if stored is None or stored.removed or stored.archived_to:
            return False
        with scratch_folder(settings) as scratch:
            revised = _recomputed(store, stored, settings, Path(scratch))
        if revised is None or manifests.commit_after(stored, revised):
            return revised is not None


def _recomputed(
    store: Store, stored: Manifest, settings: Settings, scratch: Path
) -> Manifest | None:
    rollups = Versions.of(stored).outdated_rollups(settings)
    if not rollups:
        return None
    views = {rollup.table.name for rollup in rollups}
    inputs = {view for rollup in rollups for view in rollup.inputs} - views
    # The rules for flags change with the version of this rollup.
    flags_again = "kernel_summary" in views and "dispatches" in stored.tables
    if flags_again:
        inputs.update(_FLAGGED_FROM)
    fetched = fetch_tables(store, stored, sorted(inputs), scratch)
    files = dict(fetched)
    warnings = _flag_again(stored, files, scratch) if flags_again else stored.warnings
    states = compute_rollups(files, stored.facts, settings, scratch, rollups)
    if any(state.refusal for state in states.values()):
        _require_intact(store, stored, fetched)
    new = {view: file for view, file in files.items() if file is not fetched.get(view)}
    views.update(new)
    return stored.revised(
        "rollups",
        counts={v: rows for v, rows in stored.counts.items() if v not in views}
        | {view: file.rows for view, file in new.items()},
        tables={v: file for v, file in stored.tables.items() if v not in views}
        | put_tables(store, stored.capture_id, stored.labels, new),
        rollups={v: state for v, state in stored.rollups.items() if v not in views} | states,
        warnings=warnings,
    )


def _require_intact(store: Store, stored: Manifest, views: Iterable[str]) -> None:
    """A rollup that failed on a damaged input must not replace the stored one."""
    for file in filter(None, map(stored.tables.get, views)):
        if fault_of(store, file):
            raise LakeError(store.url(file.path), "the file is damaged", "Run `roclake reingest`")


def _flag_again(manifest: Manifest, files: dict[str, TableFile], scratch: Path) -> tuple[str, ...]:
    """Apply today's rules for overruns and leftovers to `files`. Returns the capture's warnings."""
    kept = (w for w in manifest.warnings if OVERRUN_WARNING not in w and LEFTOVER_WARNING not in w)
    return (*kept, *flag_overruns(files, scratch), *flag_leftovers(files, manifest.format, scratch))
