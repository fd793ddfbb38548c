"""Decides which stored captures are outdated, and groups them into tasks."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import duckdb

from roclake.analysis import counters
from roclake.analysis.rollup_registry import ROLLUPS, applies, stamp_of
from roclake.analysis.rollups.rollup import Rollup
from roclake.formats.registry import readers
from roclake.lake.layout import store_of
from roclake.publish.rederive.failures import read_failures
from roclake.schema.manifest import Manifest
from roclake.settings import Settings

_IN_SERIES = ("kernel_summary", "gpu_time", "marker_time", "step_kinds", "step_kernels")
_STORED = """
SELECT capture_id, source, format, reader_version, source_bytes, coalesce(raw.paths, capture_id)
FROM captures JOIN _manifests USING (capture_id)
LEFT JOIN (
    SELECT capture_id, md5(string_agg(path, ' ' ORDER BY path)) AS paths
    FROM _files WHERE view_name IS NULL GROUP BY ALL
) raw USING (capture_id)
WHERE archived_to IS NULL AND {condition}
-- A workload is done as a whole, so that its series are split for as short a time as possible.
ORDER BY max(captured_at) OVER (PARTITION BY workload) DESC, workload, captured_at DESC, capture_id
"""


class Versions(NamedTuple):
    """All that decides whether a capture is outdated. A lake has few distinct values of it."""

    format: str
    reader_version: int
    failed_version: int | None
    archived: bool
    views: list[str]
    stamps: dict[str, str]

    @classmethod
    def of(cls, manifest: Manifest) -> "Versions":
        return cls(
            manifest.format,
            manifest.reader_version,
            manifest.reread_failure.reader_version if manifest.reread_failure else None,
            bool(manifest.archived_to),
            sorted(view for view, rows in manifest.counts.items() if rows),
            {view: state.stamp for view, state in manifest.rollups.items()},
        )

    @property
    def has_older_reader(self) -> bool:
        return _is_older(self.format, self.reader_version)

    @property
    def can_be_reread(self) -> bool:
        """A failed attempt is not repeated until the reader changes again."""
        tried = self.failed_version or self.reader_version
        return self.has_older_reader and _is_older(self.format, tried) and not self.archived

    def outdated_rollups(self, settings: Settings) -> list[Rollup]:
        """Those that are missing or have another stamp, and those that read them."""
        counts, outdated = dict.fromkeys(self.views, 1), dict[str, Rollup]()
        for rollup in ROLLUPS:
            if not applies(rollup, counts | dict.fromkeys(outdated, 1)):
                continue
            if _keeps_derived_counters(rollup, self.stamps, settings):
                continue
            changed = self.stamps.get(rollup.table.name) != stamp_of(rollup, settings)
            if changed or not outdated.keys().isdisjoint(rollup.inputs):
                outdated[rollup.table.name] = rollup
        return list(outdated.values())

    def is_pending(self, settings: Settings) -> bool:
        return not self.archived and bool(self.can_be_reread or self.outdated_rollups(settings))

    def has_other_series_settings(self, settings: Settings) -> bool:
        """Whether its series values follow settings that have since changed."""
        return not self.archived and any(
            self.stamps.get(rollup.table.name, "").startswith(f"{rollup.version}-")
            for rollup in self.outdated_rollups(settings)
            if rollup.table.name in _IN_SERIES
        )


class StoredCapture(NamedTuple):
    capture_id: str
    source: str
    format: str
    reader_version: int
    source_bytes: int
    raw_copies: str
    """Captures that were read from the same files share this."""

    @classmethod
    def of(cls, manifest: Manifest) -> "StoredCapture":
        size = sum(file.size for copy in manifest.sources for file in copy.files)
        named = (manifest.capture_id, manifest.source, manifest.format, manifest.reader_version)
        return cls(*named, size, repr(manifest.sources))

    @property
    def companion_folder(self) -> str | None:
        """Set if the present reader may take its source for part of another capture."""
        if not _is_older(self.format, self.reader_version):
            return None
        return readers()[self.format].companion_folder(self.source)


@dataclass(frozen=True, slots=True)
class RederiveTask:
    capture_ids: tuple[str, ...]
    location: str
    size: int
    reread: bool
    """Read the raw copies again. Otherwise only the outdated rollups are computed."""
    regroup: bool = False
    """Let the readers group the files of all these captures afresh."""
    restores: bool = False
    """The captures are removed ones, to be brought back."""


def describe_versions(manifest: Manifest) -> str:
    return "" if manifest.removed else json.dumps(Versions.of(manifest))


def versions_where(
    catalog: duckdb.DuckDBPyConnection, test: Callable[[Versions], object]
) -> list[str]:
    """The values of `_manifests.versions` that pass a test."""
    rows = catalog.execute("SELECT DISTINCT versions FROM _manifests WHERE versions != ''")
    return [text for (text,) in rows.fetchall() if test(Versions(*json.loads(text)))]


def plan(
    catalog: duckdb.DuckDBPyConnection, settings: Settings, reread: bool
) -> list[RederiveTask]:
    """The tasks that would bring a catalog's captures up to date, in order of priority."""
    unread = versions_where(catalog, lambda one: reread and one.can_be_reread)
    stale = versions_where(catalog, lambda one: not one.archived and one.outdated_rollups(settings))
    if not unread and not stale:
        return []

    def select(condition: str, *parameters: object) -> list[StoredCapture]:
        rows = catalog.execute(_STORED.format(condition=condition), parameters).fetchall()
        return [StoredCapture(*row) for row in rows]

    with_versions = partial(select, "versions IN (SELECT unnest(?::VARCHAR[]))")
    tasks = reread_tasks(
        with_versions(unread),
        lambda folders: select(
            "regexp_replace(source, '/[^/]*$', '') IN (SELECT unnest(?))", list(folders)
        ),
    )
    taken = {capture_id for task in tasks for capture_id in task.capture_ids}
    return tasks + [
        RederiveTask((capture.capture_id,), capture.source, capture.source_bytes, reread=False)
        for capture in with_versions(list(set(stale) - set(unread)))
        if capture.capture_id not in taken
    ]


def reread_tasks(
    captures: Collection[StoredCapture],
    in_folders: Callable[[Collection[str]], Iterable[StoredCapture]],
) -> list[RederiveTask]:
    """One task for the captures of each raw copy, or of each folder that has companions."""
    regrouped = {(one.format, folder) for one in captures if (folder := one.companion_folder)}
    neighbours = in_folders({folder for _, folder in regrouped}) if regrouped else ()
    groups: dict[object, dict[str, StoredCapture]] = defaultdict(dict)
    for capture in (*captures, *neighbours):
        place = (capture.format, capture.companion_folder or posixpath.dirname(capture.source))
        if place in regrouped:
            groups[place][capture.capture_id] = capture
    taken = {capture_id for group in groups.values() for capture_id in group}
    for capture in captures:
        if capture.capture_id not in taken:
            groups[capture.raw_copies][capture.capture_id] = capture
    return [
        RederiveTask(
            tuple(group),
            next(iter(group.values())).source,
            sum({one.raw_copies: one.source_bytes for one in group.values()}.values()),
            reread=True,
            regroup=key in regrouped,
        )
        for key, group in groups.items()
    ]


def count_pending(catalog: duckdb.DuckDBPyConnection, settings: Settings) -> int:
    pending = versions_where(catalog, lambda one: one.is_pending(settings))
    query = "SELECT count(*) FROM _manifests WHERE versions IN (SELECT unnest(?))"
    return int(catalog.execute(query, [pending]).fetchall()[0][0]) if pending else 0


def pending_failures(
    catalog: duckdb.DuckDBPyConnection, settings: Settings
) -> list[dict[str, Any]]:
    """The outdated captures whose last attempt failed and will be repeated, oldest first."""
    if not (reasons := read_failures(store_of(settings))):
        return []
    query = """SELECT capture_id, source FROM captures JOIN _manifests USING (capture_id)
        WHERE capture_id IN (SELECT unnest(?)) AND versions IN (SELECT unnest(?::VARCHAR[]))"""
    pending = versions_where(catalog, lambda one: one.is_pending(settings))
    sources = dict(catalog.execute(query, [list(reasons), pending]).fetchall())
    return [
        {"capture_id": id, "source": sources[id], "reason": reason, "needs_source": False}
        for id, reason in reasons.items()
        if id in sources
    ]


def backlog(catalog: duckdb.DuckDBPyConnection, settings: Settings) -> dict[str, Any]:
    """What re-derivation has left to do, and what it cannot do."""

    def rows(query: str, test: Callable[[Versions], object]) -> list[dict[str, Any]]:
        chosen = "captures JOIN _manifests USING (capture_id) WHERE versions IN (SELECT unnest(?))"
        result = catalog.sql(query.format(chosen), params=[versions_where(catalog, test)])
        return list(result.to_arrow_table().to_pylist())

    failed = rows(
        "SELECT capture_id, source, reread_failure AS reason, needs_source FROM {} ORDER BY 2, 1",
        lambda one: one.has_older_reader and not one.can_be_reread and not one.archived,
    )
    return {
        "pending": count_pending(catalog, settings),
        "needs_source": [row for row in failed if row["needs_source"]],
        "failed": [row for row in failed if not row["needs_source"]]
        + pending_failures(catalog, settings),
        "archived": rows(
            "SELECT archived_to AS archive, count(*) AS captures FROM {} GROUP BY 1 ORDER BY 1",
            lambda one: one.archived and (one.has_older_reader or one.outdated_rollups(settings)),
        ),
    }


def _is_older(format: str, version: int) -> bool:
    return format in readers() and version < readers()[format].version


def _keeps_derived_counters(rollup: Rollup, stamps: Mapping[str, str], settings: Settings) -> bool:
    """Settings with no counter definitions must not empty what other definitions derived."""
    if rollup not in counters.ROLLUPS or settings.counters.is_configured:
        return False
    # A stamp is a bare version unless definitions shaped the rollup.
    return not stamps.get(rollup.table.name, "0").isdecimal()
