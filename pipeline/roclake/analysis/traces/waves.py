"""SQL for the waves and instructions in a window of one trace. Each result has a total order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import duckdb

from roclake.support.errors import UsageError

Subject = Literal["waves", "instructions", "stats"]

VIEWS = ("waves", "wave_instructions", "instruction_listing", "occupancy")
"""The queries assume that these views are filtered to one capture."""

_LISTING = "LEFT JOIN instruction_listing USING (capture_id, code_object_id, address)"

# A slot holds one wave at a time, so a start's end is the next row of its slot. Each shader
# engine has its own clock, so intervals are merged per engine.
KERNEL_RESIDENCY = """
WITH paired AS (
    SELECT *, lead(cycle) OVER slots AS end_cycle, lead(is_start) OVER slots AS restarts
    FROM occupancy
    WINDOW slots AS (PARTITION BY shader_engine, cu, simd, slot ORDER BY cycle, is_start)
), stays AS (
    SELECT *, max(end_cycle) OVER (
        PARTITION BY kernel_name, shader_engine ORDER BY cycle, end_cycle
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS covered_until
    FROM paired WHERE is_start AND NOT restarts
)
SELECT kernel_name, shader_engine, count(*) AS waves, sum(end_cycle - cycle) AS wave_cycles,
    sum(greatest(0, end_cycle - greatest(cycle, covered_until))) AS active_cycles
FROM stays GROUP BY ALL ORDER BY active_cycles DESC, kernel_name, shader_engine
"""


@dataclass(frozen=True)
class Window:
    """The cycles from `start` up to but not including `end`, on the chosen waves."""

    start: int | None = None
    end: int | None = None
    waves: Sequence[int] = ()
    shader_engine: int | None = None
    cu: int | None = None
    simd: int | None = None

    def __post_init__(self) -> None:
        if self.start is not None and self.end is not None and self.end <= self.start:
            cause = f"its end, {self.end}, is not after its start, {self.start}"
            raise UsageError("the window", cause, "Give both in cycles, as in begin_cycle")


def window_sql(subject: Subject, window: Window) -> str:
    """A wave counts if it overlaps the window. An instruction counts, whole, if it starts in it."""
    if subject == "waves":
        overlaps = _all(("end_cycle >", window.start), ("begin_cycle <", window.end))
        return (
            "SELECT * EXCLUDE (capture_id) FROM waves "
            f"WHERE {_chosen(window)} AND {overlaps} ORDER BY wave_id"
        )
    starts = _all(("start_cycle >=", window.start), ("start_cycle <", window.end))
    chosen = f"SELECT wave_id FROM waves WHERE {_chosen(window)}"
    issued = f"FROM wave_instructions WHERE wave_id IN ({chosen}) AND {starts}"
    if subject == "instructions":
        return f"""
            SELECT wave_id, position, start_cycle, category, stall_cycles, duration_cycles,
                idle_cycles, code_object_id, address, instruction, source
            FROM ({issued}) {_LISTING} ORDER BY wave_id, position"""
    return f"""
        SELECT code_object_id, address, instruction, source, waves, hitcount, latency, stall, idle
        FROM (
            SELECT capture_id, code_object_id, address, count(DISTINCT wave_id) AS waves,
                count(*) AS hitcount, sum(duration_cycles) AS latency, sum(stall_cycles) AS stall,
                sum(idle_cycles) AS idle
            {issued} GROUP BY ALL
        ) {_LISTING} ORDER BY code_object_id, address"""


def require_waves(connection: duckdb.DuckDBPyConnection, capture_id: str, window: Window) -> None:
    """Refuse unknown wave ids, which would otherwise look like a wave that issued nothing."""
    known = {wave for (wave,) in connection.execute("SELECT wave_id FROM waves").fetchall()}
    if unknown := sorted(set(window.waves) - known):
        cause = f"it has no wave {unknown[0]} among its {len(known)}"
        raise UsageError(capture_id, cause, "List its waves, and choose by wave_id")


def _chosen(window: Window) -> str:
    place = _all(
        ("shader_engine =", window.shader_engine), ("cu =", window.cu), ("simd =", window.simd)
    )
    ids = ", ".join(f"{wave:d}" for wave in window.waves)
    return f"{place} AND wave_id IN ({ids})" if ids else place


def _all(*tests: tuple[str, int | None]) -> str:
    return " AND ".join(f"{test} {value:d}" for test, value in tests if value is not None) or "true"
