"""Brings the fleet tables of a catalog up to date."""

from collections.abc import Collection, Sequence
from typing import Any

import duckdb

from pipeline.model.settings import Settings


def refresh(
    catalog: duckdb.DuckDBPyConnection,
    settings: Settings,
    decisions: Sequence[dict[str, Any]],
    workloads: Collection[str] | None,
) -> None:
    """Fill the fleet tables of a catalog that is being built, whose other views are current.

    `decisions` are the triage records, oldest first. `workloads` are those whose captures or
    quarantine changed since the tables were last filled, or None to start afresh.
    """
