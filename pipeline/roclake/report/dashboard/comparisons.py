"""Shards that hold the comparison of each change's two captures."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import orjson

from roclake.analysis.compare import compare
from roclake.report.rows import Catalog, Row
from roclake.settings.analysis import AnalysisSettings
from roclake.support.errors import AnalysisRefused

BASELINE_CAPTURE = "coalesce(peer_capture_id, before_capture_id)"
"""The capture that a row of `regressions` is compared with. For a slow host it is a peer."""
STAMPS = f"""
SELECT DISTINCT a.capture_id || '/' || b.capture_id,
    hash(a.revision, a.ingested_at, a.run, b.revision, b.ingested_at, b.run, settings)
FROM (SELECT {BASELINE_CAPTURE} AS a_id, after_capture_id AS b_id FROM regressions)
JOIN captures AS a ON a.capture_id = a_id JOIN captures AS b ON b.capture_id = b_id
CROSS JOIN (SELECT settings FROM _lake)
"""
_MOST_KERNELS = 30
_PAIRS_AT_ONCE = 256
_COMPARED = (
    *("captures", "evidence", "coverage", "gpu_time"),
    *("kernel_summary", "kernel_shapes", "operator_time"),
)


def render(
    catalog: Catalog, pairs: list[str], settings: AnalysisSettings
) -> Iterator[tuple[str, str]]:
    """The key and JSON of each pair, which is two capture ids joined by a slash."""
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[start : start + _PAIRS_AT_ONCE]
        with _narrowed(catalog, "/".join(some).split("/")):
            found = [orjson.dumps(_comparison(catalog, pair, settings)).decode() for pair in some]
        yield from zip(some, found, strict=True)


@contextmanager
def _narrowed(catalog: Catalog, capture_ids: list[str]) -> Iterator[None]:
    """Shadow the tables with these captures' rows, so that each is scanned once for all pairs."""
    select = "WHERE capture_id IN (SELECT unnest(?))"
    try:
        for table in _COMPARED:
            catalog.execute(f"CREATE TEMP TABLE {table} AS FROM {table} {select}", [capture_ids])
        yield
    finally:
        for table in _COMPARED:
            catalog.execute(f"DROP TABLE IF EXISTS temp.main.{table}")


def _comparison(catalog: Catalog, pair: str, settings: AnalysisSettings) -> Row:
    a, b = pair.split("/")
    try:
        found = compare(catalog, a, b, settings).to_json()
    except AnalysisRefused as refusal:
        return {"refused": refusal.cause, "kernels": []}
    kernels = found["kernels"][:_MOST_KERNELS]
    for kernel in kernels:
        name = kernel["name"] = kernel.pop("kernel_name")
        if name is not None:
            kernel["kernel_id"] = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()[:12]
    kept = ("a", "b", "total_a_ns", "total_b_ns", "breakdown", "warnings")
    return {key: found[key] for key in kept} | {
        "kernels": kernels,
        "kernel_count": len(found["kernels"]),
    }
