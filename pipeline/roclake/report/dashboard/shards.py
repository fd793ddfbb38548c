"""Splits the catalog into data scripts that pages load on demand, and rewrites those that changed.

A family of shards is two queries. One gives each shard's stamp, a hash of its rows. The other, in
queries/, gives the JSON of the shards in the table `wanted`. History is split by month, so a night
rewrites only the current one.
"""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import orjson
import pyarrow as pa

from roclake.analysis import compare
from roclake.analysis.traces.hotspots import hotspots
from roclake.lake.catalog_schema import ORIGINALS
from roclake.report.dashboard import comparisons, names, panels
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.rows import Catalog
from roclake.settings.analysis import AnalysisSettings
from roclake.support import kernel_display, operator_display
from roclake.support.errors import AnalysisRefused

_SHARDS_PER_QUERY = {"captures": 2000, "counters": 2000, "points": 64}
"""Bounds the memory of a query."""
# A cast from TIMESTAMPTZ would consult the calendar of the time zone for every row.
_NIGHT = "make_timestamp(epoch_us(captured_at))::DATE"
_MONTH = f"(year({_NIGHT}) * 100 + month({_NIGHT}))"
# A capture that was removed and ingested again, or is another lake's, may have the same revision,
# so its stamp includes `ingested_at`.
_STAMPS = {
    "changes": "SELECT '', sum(hash(t)) FROM regressions t",
    "comparisons": comparisons.STAMPS,
    "counters": "SELECT regression_id, sum(hash(t)) FROM regression_counters t GROUP BY ALL",
    "kernels": "SELECT '', hash(list) FROM ({kernels}) AS index(key, list)",
    "run_names": """SELECT {month}::VARCHAR, sum(hash(workload, run, captured_at, capture_ids[1]))
        FROM runs GROUP BY ALL""",
    "operator_changes": """SELECT regression_id, sum(hash(t, revision)) FROM regressions t
        JOIN captures ON capture_id = after_capture_id WHERE kind = 'operator' GROUP BY ALL""",
    "operators": """SELECT '', sum(hash(workload, name, synthetic)) FROM series
        WHERE kind = 'operator'""",
    "opportunities": "SELECT '', sum(hash(t)) FROM opportunities t",
    "refusals": "SELECT '', sum(hash(t)) FROM quarantine t",
    "ids": "SELECT capture_id[1], sum(hash(capture_id, workload)) FROM captures GROUP BY ALL",
    "series": "SELECT workload, sum(hash(t)) FROM series t GROUP BY ALL",
    "points": """SELECT month || '/' || workload, stamp FROM (
        SELECT {month} AS month, workload, sum(hash(t)) AS stamp FROM series_points t GROUP BY ALL
    )""",
    "runs": """SELECT {month} || '/' || workload, sum(hash(t, members, ranks)) FROM runs t
        LEFT JOIN (SELECT workload, run, sum(hash(capture_id, revision, ingested_at)) AS members
            FROM captures GROUP BY ALL) USING (workload, run)
        LEFT JOIN (SELECT workload, run, sum(hash(s)) AS ranks FROM stragglers s GROUP BY ALL)
            USING (workload, run)
        GROUP BY ALL""",
    "hosts": """SELECT {month} || '/' || host, sum(
            hash(capture_id, revision, ingested_at, run, ratio))
        FROM captures LEFT JOIN (SELECT capture_id, ratio FROM host_points) USING (capture_id)
        WHERE host IS NOT NULL GROUP BY ALL""",
}
# A capture's page also shows its run's collectives and metrics, which a later rank or pass changes.
_CAPTURE_STAMPS = """SELECT capture_id, hash(revision, ingested_at, run, collectives, metrics)
    FROM captures
    LEFT JOIN (SELECT workload, run, sum(hash(ranks, total_ns, latency_ns, note)) AS collectives
        FROM collective_summary GROUP BY ALL) USING (workload, run)
    LEFT JOIN (SELECT workload, run, sum(hash(value, peak, achievable)) AS metrics
        FROM kernel_metrics GROUP BY ALL) USING (workload, run)"""


def write_shards(
    catalog: Catalog, folder: SiteFolder, settings: AnalysisSettings
) -> dict[str, str]:
    """Returns the file of each shard, by `family/key`."""
    for family, stamp_query in _STAMPS.items():
        stamps = _stamps(catalog, stamp_query.format(month=_MONTH, kernels=query("kernels")))
        stale = [key for key in stamps if not folder.keep_shard(f"{family}/{key}", stamps[key])]
        if family == "comparisons":
            rendered = comparisons.render(catalog, stale, settings)
        else:
            rendered = _render(catalog, family, stale)
        for key, data in rendered:
            script = data_script(names.with_short_names(family, data))
            folder.add_shard(f"{family}/{key}", stamps[key], script)
    return folder.shard_files()


def write_captures(catalog: Catalog, folder: SiteFolder) -> None:
    stale = folder.stale_captures(_stamps(catalog, _CAPTURE_STAMPS))
    traced = {id for (id,) in catalog.execute("SELECT capture_id FROM trace_summary").fetchall()}
    sampled = panels.sampled_captures(catalog)
    for capture_id, data in _render(catalog, "captures", stale):
        if capture_id in sampled:
            extra = panels.pc_samples(catalog, capture_id, query("pc_samples"))
            data = f'{data[:-1]},"pc_samples":{extra}}}'
        if capture_id in traced:
            extra = orjson.dumps(_hotspots(catalog, capture_id)).decode()
            data = f'{data[:-1]},"hotspots":{extra}}}'
        folder.add_capture(capture_id, data_script(names.with_short_names("captures", data)))


def data_script(json_text: str) -> bytes:
    """JSONP, since fetch() fails on file:// URLs. `<` is escaped so that no tag can appear."""
    return b"roclakeData(%s);\n" % json_text.replace("<", "\\u003c").encode()


@cache
def query(name: str) -> str:
    text = (files("roclake.report.dashboard") / "queries" / f"{name}.sql").read_text("utf-8")
    for part in ("grouped_changes", "panels"):
        if f"{{{part}}}" in text:
            text = text.replace(f"{{{part}}}", query(part))
    text = text.replace("{originals}", ORIGINALS)
    text = text.replace("{baseline_capture}", comparisons.BASELINE_CAPTURE)
    return text.replace("{month}", _MONTH).replace("{night}", _NIGHT)


def _stamps(catalog: Catalog, stamp_query: str) -> dict[str, str]:
    stamped = f"SELECT key, hex(hash(?, stamp)) FROM ({stamp_query}) AS shards(key, stamp)"
    return dict(catalog.execute(stamped, [_code_version()]).fetchall())


@cache
def _code_version() -> str:
    """Invalidates cached shards when the code that renders them changes."""
    queries = [
        query(name) for name in (*_STAMPS, "captures", "pc_samples") if name != "comparisons"
    ]
    code = [
        inspect.getsource(module)
        for module in (names, comparisons, compare, panels, kernel_display, operator_display)
    ]
    return hashlib.sha256(repr((queries, code, version("roclake"))).encode()).hexdigest()[:6]


def _render(catalog: Catalog, family: str, keys: list[str]) -> Iterator[tuple[str, str]]:
    step = _SHARDS_PER_QUERY.get(family, 256)
    for start in range(0, len(keys), step):
        catalog.register("wanted", pa.table({"shard": keys[start : start + step]}))
        yield from catalog.execute(query(family)).fetchall()


def _hotspots(catalog: Catalog, capture_id: str) -> Mapping[str, object]:
    try:
        found = asdict(hotspots(catalog, capture_id))
    except AnalysisRefused as refusal:
        return {"refused": f"{refusal.cause}. {refusal.remedy}"}
    if name := found["trace"]["kernel_name"]:
        found["kernel"] = {"name": name}
    for row in found["instructions"]:
        # JavaScript's numbers hold 53 bits.
        row["address"] = None if row["address"] is None else f"{row['address']:#x}"
    return found
