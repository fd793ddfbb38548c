"""Chooses captures by id, workload, run, date or SQL condition."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import duckdb
import pyarrow as pa

from roclake.lake import engine
from roclake.lake.catalog_schema import capture_row
from roclake.lake.query import captures_where
from roclake.schema.manifest import Manifest
from roclake.schema.tables import TABLES
from roclake.support.dates import parse_instant
from roclake.support.errors import UsageError
from roclake.support.ids import expand_id

_DATED_RUN = re.compile(r"@\d{4}-\d\d-\d\d(T\d{4})?$")


@dataclass(frozen=True)
class Selection:
    """A capture must match every filter that is given. With none, all are selected."""

    ids: Sequence[str] = ()
    workloads: Sequence[str] = ()
    runs: Sequence[str] = ()
    since: str | None = None
    before: str | None = None
    where: str | None = None

    @property
    def has_filter(self) -> bool:
        parts = (self.since, self.before, self.where)
        return bool(self.workloads or self.runs) or any(part is not None for part in parts)

    @property
    def is_everything(self) -> bool:
        return not (self.ids or self.has_filter)

    @property
    def needs_catalog(self) -> bool:
        """Only the catalog has other views, and the dated names of runs that share a label."""
        return self.where is not None or any(map(_DATED_RUN.search, self.runs))

    def among(self, catalog: duckdb.DuckDBPyConnection) -> list[str]:
        """Ids of the chosen rows of `captures`, oldest first. Choosing none is an error."""
        since, before = _instant("--since", self.since), _instant("--before", self.before)
        rows = catalog.execute(
            "SELECT capture_id, workload, run, captured_at, labels['run'] FROM captures "
            "ORDER BY 4, 3, 1"
        ).fetchall()
        known = {row[0] for row in rows}
        allowed = {expand_id(prefix, known) for prefix in self.ids} or known
        if self.where is not None:
            allowed &= set(captures_where(catalog, self.where))
        chosen = [
            capture_id
            for capture_id, workload, run, captured_at, label in rows
            if capture_id in allowed
            and (not self.workloads or workload in self.workloads)
            and (not self.runs or run in self.runs or label in self.runs)
            and (since is None or captured_at >= since)
            and (before is None or captured_at < before)
        ]
        # One mistyped name among several would otherwise leave a run out unnoticed.
        for flag, names, columns in (
            ("--workload", self.workloads, [1]),
            ("--run", self.runs, [2, 4]),
        ):
            if unknown := set(names) - {row[column] for row in rows for column in columns}:
                raise _nothing(f"{flag} {min(unknown)}")
        if not chosen and not self.is_everything:
            raise _nothing("the selection")
        return list(dict.fromkeys(chosen))

    def among_manifests(self, manifests: Iterable[Manifest]) -> list[str]:
        rows = pa.Table.from_pylist(list(map(capture_row, manifests)), TABLES["captures"].schema)
        with engine.connect() as connection:
            connection.register("captures", rows)
            return self.among(connection)


def _instant(flag: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_instant(text)
    except ValueError as error:
        raise UsageError(flag, str(error), "Correct the date") from None


def _nothing(what: str) -> UsageError:
    return UsageError(
        what,
        "it matches no capture",
        'List them with: roclake sql "SELECT capture_id, workload, run, captured_at FROM captures"',
    )
