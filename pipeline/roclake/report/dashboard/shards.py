"""Splits the catalog into data scripts that pages load on demand, and rewrites those that changed.

A family of shards is two queries. One gives each shard's stamp, a hash of its rows. The other, in
queries/, gives the JSON of the shards in the table `wanted`.

What grows with history belongs to the group of a workload or a host, and is split by month. Only
the groups in the table `owners` are examined, so a night reads the history of what ran, and
rewrites its current month.
"""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from roclake.analysis import compare
from roclake.report.dashboard import comparisons, names, panels, sql, summaries, volumes
from roclake.report.dashboard.folder import ShardFolder, SiteFolder, data_script
from roclake.report.rows import Catalog
from roclake.settings.analysis import AnalysisSettings
from roclake.support import kernel_display, operator_display

_GROUPS_AT_ONCE = 128
_SHARDS_AT_ONCE = {"counters": 2000, "points": 128}
"""These bound the memory of a query."""

_FLEET_STAMPS = {
    "changes": "SELECT '', sum(hash(t)) FROM regressions t",
    "comparisons": comparisons.STAMPS,
    "counters": "SELECT regression_id, sum(hash(t)) FROM regression_counters t GROUP BY ALL",
    "kernels": """SELECT '', sum(stamp) FROM (
        SELECT hash(workload, synthetic, untracked) AS stamp FROM _summaries UNION ALL
        SELECT hash(workload, kernel_name, synthetic) FROM series WHERE kind IN ('kernel', 'shape'))
        """,
    "operator_changes": """SELECT regression_id, sum(hash(t, revision)) FROM regressions t
        JOIN captures ON capture_id = after_capture_id WHERE kind = 'operator' GROUP BY ALL""",
    "operators": """SELECT '', sum(hash(workload, name, synthetic)) FROM series
        WHERE kind = 'operator'""",
    "opportunities": "SELECT '', sum(hash(t)) FROM opportunities t",
    "refusals": "SELECT '', sum(hash(t)) FROM quarantine t",
}

# A capture that was removed and ingested again, or is another lake's, may have the same revision,
# so its stamp includes `ingested_at`.
_CAPTURE = "hash(capture_id, revision, ingested_at, run)"
# A workload's other tables follow from its captures, its refusals and the settings.
_GROUP_STAMPS = {
    "workload": f"""
        SELECT workload, hash(stamp, others, (SELECT (settings, layout) FROM _lake))
        FROM (SELECT workload, sum({_CAPTURE}) AS stamp FROM captures GROUP BY ALL)
        LEFT JOIN (
            SELECT workload, sum(stamp) AS others FROM (
                SELECT workload, hash(run) AS stamp FROM quarantine
                UNION ALL SELECT workload, hash(series_id, runs, level_ns) FROM series
                UNION ALL SELECT workload, hash(value, peak, achievable) FROM kernel_metrics
            ) GROUP BY ALL
        ) USING (workload)""",
    "host": f"""
        SELECT host, sum(stamp) FROM (
            SELECT host, {_CAPTURE} AS stamp FROM captures
            UNION ALL SELECT host, hash(capture_id, ratio) FROM host_points
        ) WHERE host NOTNULL GROUP BY ALL""",
}
_OWNED = "workload IN (FROM owners)"
# The key of a group's shard is `month/owner`, or `/owner`.
_MEMBER_STAMPS = {
    "workload": {
        "series": f"SELECT '/' || workload, sum(hash(t)) FROM series t WHERE {_OWNED} GROUP BY ALL",
        "points": f"""SELECT month || '/' || workload, stamp FROM (
            SELECT {sql.MONTH} AS month, workload,
                sum(hash(series_id, run, captured_at, value_ns, slowest_ns)) AS stamp
            FROM series_points WHERE {_OWNED} GROUP BY ALL)""",
        "runs": f"""SELECT {sql.MONTH} || '/' || workload, sum(hash(t, members, ranks)) FROM runs t
            LEFT JOIN (SELECT workload, run, sum({_CAPTURE}) AS members
                FROM captures WHERE {_OWNED} GROUP BY ALL) USING (workload, run)
            LEFT JOIN (SELECT workload, run, sum(hash(s)) AS ranks
                FROM stragglers s WHERE {_OWNED} GROUP BY ALL) USING (workload, run)
            WHERE {_OWNED} GROUP BY ALL""",
    },
    "host": {
        "hosts": f"""SELECT {sql.MONTH} || '/' || host, sum(hash({_CAPTURE}, ratio)) FROM captures
            LEFT JOIN (SELECT capture_id, ratio FROM host_points WHERE host IN (FROM owners))
                USING (capture_id)
            WHERE host IN (FROM owners) GROUP BY ALL""",
    },
}


def write_shards(catalog: Catalog, folder: SiteFolder, settings: AnalysisSettings) -> None:
    """Leaves the table `_summaries` for the overview."""
    workloads = _stamps(catalog, _GROUP_STAMPS["workload"])
    changed = _write_groups(catalog, folder, "workload", workloads)
    _write_groups(catalog, folder, "host", _stamps(catalog, _GROUP_STAMPS["host"]))
    ledgers = volumes.sound_ledgers(folder)
    if not summaries.are_stored(folder) or len(ledgers) < len(folder.last_groups("volume")):
        changed = list(workloads)
    gone = set(folder.last_groups("workload")) - workloads.keys()
    sql.give(catalog, "changed", "workload", [*changed, *gone])
    summaries.update(catalog, folder, changed)
    volumes.write_captures(catalog, folder, ledgers, _code_version())

    for family, stamp_query in _FLEET_STAMPS.items():
        stamps = _stamps(catalog, stamp_query)
        stale = [key for key in stamps if not folder.top.keep_shard(f"{family}/{key}", stamps[key])]
        if family == "comparisons":
            rendered = comparisons.render(catalog, stale, settings)
        else:
            rendered = _render(catalog, family, stale)
        for key, data in rendered:
            folder.top.add_shard(f"{family}/{key}", _script(family, data), stamps[key])


def _write_groups(
    catalog: Catalog, folder: SiteFolder, kind: str, stamps: Mapping[str, str]
) -> list[str]:
    """Returns the owners of the groups that changed."""
    changed = [name for name in stamps if not folder.keep_group(f"{kind}/{name}", stamps[name])]
    changed.sort()
    for start in range(0, len(changed), _GROUPS_AT_ONCE):
        owners = changed[start : start + _GROUPS_AT_ONCE]
        groups = {owner: folder.open_group(f"{kind}/{owner}") for owner in owners}
        sql.give(catalog, "owners", "owner", owners)
        for family, stamp_query in _MEMBER_STAMPS[kind].items():
            _write_members(catalog, groups, family, _stamps(catalog, stamp_query))
        for owner, group in groups.items():
            folder.close_group(f"{kind}/{owner}", group, stamps[owner])
    return changed


def _write_members(
    catalog: Catalog, groups: Mapping[str, ShardFolder], family: str, stamps: Mapping[str, str]
) -> None:
    stale = []
    for key, stamp in stamps.items():
        month, _, owner = key.partition("/")
        if not groups[owner].keep_shard(f"{family}/{month}", stamp):
            stale.append(key)
    stale.sort(key=lambda key: key.partition("/")[2])  # an owner's rows are stored together
    for key, data in _render(catalog, family, stale):
        month, _, owner = key.partition("/")
        groups[owner].add_shard(f"{family}/{month}", _script(family, data), stamps[key])


def _script(family: str, json_text: str) -> bytes:
    return data_script(names.with_short_names(family, json_text))


def _stamps(catalog: Catalog, stamp_query: str) -> dict[str, str]:
    stamped = f"SELECT key, hex(hash(?, stamp)) FROM ({stamp_query}) AS shards(key, stamp)"
    return dict(catalog.execute(stamped, [_code_version()]).fetchall())


@cache
def _code_version() -> str:
    """Invalidates cached shards when the code that renders them changes."""
    found = (files("roclake.report.dashboard") / "queries").iterdir()
    queries = sorted(sql.query(file.name.removesuffix(".sql")) for file in found)
    modules = (names, comparisons, compare, panels, volumes, kernel_display, operator_display)
    code = list(map(inspect.getsource, modules))
    return hashlib.sha256(repr((queries, code, version("roclake"))).encode()).hexdigest()[:6]


def _render(catalog: Catalog, family: str, keys: list[str]) -> Iterator[tuple[str, str]]:
    step = _SHARDS_AT_ONCE.get(family, 256)
    for start in range(0, len(keys), step):
        sql.give(catalog, "wanted", "shard", keys[start : start + step])
        yield from catalog.execute(sql.query(family)).fetchall()
