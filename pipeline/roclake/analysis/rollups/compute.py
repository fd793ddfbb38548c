"""Computes a capture's rollups: at ingest, and again when one is new or has changed."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from roclake.analysis.rollups.capture_tables import Events
from roclake.analysis.rollups.registry import ROLLUPS
from roclake.analysis.rollups.rollup import Rollup
from roclake.lake.parquet import TableFile, columns_of, full_batch
from roclake.schema.facts import Facts
from roclake.schema.manifest import RollupState
from roclake.settings import Settings
from roclake.support.errors import AnalysisRefused

log = logging.getLogger(__name__)


def stamp_of(rollup: Rollup, settings: Settings) -> str:
    shaping = rollup.varies_with(settings)
    if shaping is None:
        return str(rollup.version)
    return f"{rollup.version}-{hashlib.sha256(repr(shaping).encode()).hexdigest()[:12]}"


def applies(rollup: Rollup, counts: Mapping[str, int]) -> bool:
    return not rollup.needs or any(counts.get(view) for view in rollup.needs)


def compute_rollups(
    files: dict[str, TableFile],
    facts: Facts,
    settings: Settings,
    folder: Path,
    rollups: Iterable[Rollup] = ROLLUPS,
) -> dict[str, RollupState]:
    """Add each rollup's file to `files`. One that is refused leaves the capture whole."""
    events = Events(files, facts, settings, folder)
    try:
        return {
            rollup.table.name: _compute(rollup, events)
            for rollup in rollups
            if applies(rollup, events.counts)
        }
    finally:
        events.close()


def _compute(rollup: Rollup, events: Events) -> RollupState:
    view, stamp = rollup.table.name, stamp_of(rollup, events.settings)
    file = TableFile(rollup.table, events.scratch / f"{view}.rollup")
    events.files.pop(view, None)
    events.warnings = []
    try:
        result = rollup.compute(events)
        for rows in [result] if isinstance(result, pa.Table | pa.RecordBatch) else result:
            if rows.num_rows:
                file.append(full_batch(columns_of(rows, file.table), rows.num_rows, file.table))
        file.finish()
    except AnalysisRefused as refusal:
        reason = f"{refusal.cause}. {refusal.remedy}."
        return RollupState(stamp=stamp, refusal=reason, warnings=(f"No {view}: {reason}",))
    except (OSError, MemoryError):
        raise
    except Exception as error:
        log.debug("the rollup %s failed", view, exc_info=True)
        reason = f"the analysis failed ({type(error).__name__}: {error}). Please report this."
        return RollupState(stamp=stamp, refusal=reason, warnings=(f"No {view}: {reason}",))
    finally:
        file.close()
    events.files[view] = file
    return RollupState(stamp=stamp, warnings=tuple(events.warnings))
