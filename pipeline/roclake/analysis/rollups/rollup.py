"""A rollup is a view computed once per capture, on the worker, from that capture's events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pyarrow as pa

from roclake.analysis.rollups.capture_tables import Events
from roclake.schema.tables.table import Table
from roclake.settings import Settings


@dataclass(frozen=True)
class Rollup:
    table: Table
    needs: tuple[str, ...]
    """It is computed if the capture has rows in any of these views; if empty, always."""
    compute: Callable[[Events], pa.Table | Iterable[pa.RecordBatch]]
    """May raise AnalysisRefused, which `evidence` records. It can query earlier rollups."""
    version: int = 1
    """Raise it when results change, and `publish` recomputes the captures ingested before."""
    varies_with: Callable[[Settings], object] = lambda settings: None
    """The settings that shape the result. A change in their `repr` also has it recomputed."""
