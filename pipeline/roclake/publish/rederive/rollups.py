"""Computes the rollups that stored captures lack, or have in an outdated version."""

import json
from collections.abc import Mapping
from pathlib import Path

from roclake.analysis import counters
from roclake.analysis.rollups.registry import ROLLUPS, applies, compute_rollups, stamp_of
from roclake.analysis.rollups.rollup import Rollup
from roclake.ingest.load.flags import (
    LEFTOVER_WARNING,
    OVERRUN_WARNING,
    flag_leftovers,
    flag_overruns,
)
from roclake.lake.manifests import Manifests
from roclake.lake.parquet import TableFile, fetch_tables, put_tables
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.storage.store import Store


def describe_rollups(manifest: Manifest) -> str:
    """All that decides whether its rollups are outdated. A lake has only a few distinct values."""
    if manifest.removed or manifest.archived_to:
        return ""
    held = sorted(view for view, rows in manifest.counts.items() if rows)
    return json.dumps([held, {view: state.stamp for view, state in manifest.rollups.items()}])


def outdated(description: str, settings: Settings) -> list[Rollup]:
    """The rollups to compute again: the first outdated one, and those that may build on it."""
    if not description:
        return []
    held, stamps = json.loads(description)
    counts: Mapping[str, int] = dict.fromkeys(held, 1)
    rollups = [
        rollup for rollup in ROLLUPS if not _keeps_derived_counters(rollup, stamps, settings)
    ]
    for index, rollup in enumerate(rollups):
        if applies(rollup, counts) and stamps.get(rollup.table.name) != stamp_of(rollup, settings):
            return rollups[index:]
    return []


def backfill(store: Store, capture_id: str, settings: Settings) -> None:
    def decide(latest: Manifest | None) -> Manifest | None:
        if latest is None or not (rollups := outdated(describe_rollups(latest), settings)):
            return None
        views = {rollup.table.name for rollup in rollups}
        with scratch_folder(settings) as scratch:
            current = [view for view in latest.counts if view in TABLES and view not in views]
            files = fetch_tables(store, latest, current, Path(scratch))
            fetched = dict(files)
            warnings = (
                _flag_again(latest, files, Path(scratch)) if "kernel_summary" in views else None
            )
            views |= {view for view in fetched if files[view] is not fetched[view]}
            states = compute_rollups(files, latest.facts, settings, Path(scratch), rollups)
            computed = {view: file for view, file in files.items() if view in views}
            stored = put_tables(store, capture_id, latest.labels, computed)
        return latest.revised(
            "rollups",
            counts={v: rows for v, rows in latest.counts.items() if v not in views}
            | {view: file.rows for view, file in computed.items()},
            tables={v: file for v, file in latest.tables.items() if v not in views} | stored,
            rollups={v: state for v, state in latest.rollups.items() if v not in views} | states,
            warnings=latest.warnings if warnings is None else warnings,
        )

    Manifests(store).commit(capture_id, decide)


def _flag_again(manifest: Manifest, files: dict[str, TableFile], scratch: Path) -> tuple[str, ...]:
    """Apply today's rules for overruns and leftovers to `files`. Returns the capture's warnings."""
    if "dispatches" not in files:
        return manifest.warnings
    kept = (w for w in manifest.warnings if OVERRUN_WARNING not in w and LEFTOVER_WARNING not in w)
    return (*kept, *flag_overruns(files, scratch), *flag_leftovers(files, manifest.format, scratch))


def _keeps_derived_counters(rollup: Rollup, stamps: Mapping[str, str], settings: Settings) -> bool:
    """Settings with no counter definitions must not empty what other definitions derived."""
    if rollup not in counters.ROLLUPS or settings.counters.is_configured:
        return False
    # A stamp is a bare version unless definitions shaped the rollup.
    return not stamps.get(rollup.table.name, "0").isdecimal()
