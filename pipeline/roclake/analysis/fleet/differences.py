"""What differs between two captures, apart from their times."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import duckdb

from roclake.settings.analysis import AnalysisSettings

Setup = dict[str, str | None]

_FACTS = {
    "command": "command",
    "rocm_version": "ROCm version",
    "os_kernel": "OS kernel",
    "host": "host",
    "format": "capture format",
}
RESOURCES = {
    "vgpr_count": "vector registers",
    "accum_vgpr_count": "accumulation registers",
    "sgpr_count": "scalar registers",
    "lds_bytes": "LDS bytes",
    "scratch_bytes": "scratch bytes",
}
_PLACING_LABELS = ("workload", "run", "captured_at", "host", "rank", "baseline", "synthetic")
_PER_JOB_VARIABLE = re.compile(
    r"(SLURMD?|PBS|LSB|FLUX|PMIX?|OMPI_COMM_WORLD)_|(LOCAL_)?RANK$|\w+_VISIBLE_DEVICES$"
    r"|ROCPROF_(OUTPUT|TMPDIR)|NCCL_COMM_ID$"
)


class Difference(NamedTuple):
    what: str
    before: str | None
    after: str | None


def read_setups(
    catalog: duckdb.DuckDBPyConnection, capture_ids: Iterable[str], settings: AnalysisSettings
) -> dict[str, Setup]:
    """By capture: its labels, with the commit first, its facts and its environment."""
    rows = catalog.execute(
        f"SELECT capture_id, labels, environment, {', '.join(_FACTS)} FROM captures "
        "WHERE capture_id IN (SELECT unnest(?::VARCHAR[]))",
        [list(capture_ids)],
    ).fetchall()
    ignored = {*_PLACING_LABELS, *settings.ignored_labels}
    return {
        capture_id: {
            "commit": None,
            **{name: value for name, value in sorted(labels.items()) if name not in ignored},
            **dict(zip(_FACTS.values(), facts, strict=True)),
            **{
                f"${name}": value
                for name, value in sorted((environment or {}).items())
                if not _PER_JOB_VARIABLE.match(name)
            },
        }
        for capture_id, labels, environment, *facts in rows
    }


def read_resources(
    catalog: duckdb.DuckDBPyConnection, capture_ids: Iterable[str], kernels: Iterable[str]
) -> dict[tuple[str, str], Setup]:
    """By capture and kernel."""
    rows = catalog.execute(
        f"SELECT capture_id, kernel_name, {', '.join(f'{name}::VARCHAR' for name in RESOURCES)} "
        "FROM kernel_summary WHERE capture_id IN (SELECT unnest(?::VARCHAR[])) "
        "AND kernel_name IN (SELECT unnest(?::VARCHAR[]))",
        [list(capture_ids), list(kernels)],
    ).fetchall()
    return {row[:2]: dict(zip(RESOURCES.values(), row[2:], strict=True)) for row in rows}


def differences(
    before: Mapping[str, str | None], after: Mapping[str, str | None]
) -> list[Difference]:
    pairs = (Difference(what, before.get(what), after.get(what)) for what in {**before, **after})
    return [pair for pair in pairs if pair.before != pair.after]


def recorded_differences(
    before: Mapping[str, str | None], after: Mapping[str, str | None]
) -> list[Difference]:
    """A register count that one side does not record has not changed."""
    return [pair for pair in differences(before, after) if None not in pair]
