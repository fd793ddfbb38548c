"""The counters that one capture recorded, as the two languages name them."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from roclake.settings.formulas.syntax import NAME

Query = Callable[[str, Mapping[str, Any] | None], pa.Table]
"""Runs SQL in which each view holds the rows of just that capture, in their order."""

VIEWS = ("counters", "counter_samples", "trace_counters", "dispatches")
PER_DISPATCH = "dispatches"
CLOCKS = ("SCLOCK", "SPM_CLOCK")

# Tensors are formed within a `domain`, and scalar series within a `scope`. A dispatch's id is used
# as its time, so that two dispatches with the same midpoint stay distinct.
POINTS = f"""(
    FROM (
        SELECT 0 AS part, row_number() OVER () AS position, '{PER_DISPATCH}' AS domain,
            domain AS scope, counter_name, NULL::UBIGINT AS counter_id,
            NULL::BIGINT AS xcc, NULL::BIGINT AS se, instance AS cu, dispatch_id AS time, value
        FROM counters
        UNION ALL
        SELECT 1, row_number() OVER (),
            concat_ws(' · ', coalesce(kind, 'sampled'), 'agent ' || agent,
                'dispatch ' || dispatch_id, scope) AS domain,
            concat_ws(' · ', domain, 'XCC ' || xcc, 'SE ' || shader_engine,
                'instance ' || instance),
            counter_name, counter_id, xcc, shader_engine, instance, timestamp_ns, value
        FROM counter_samples
        UNION ALL
        SELECT 2, row_number() OVER (), concat('ATT bank ', bank),
            concat('SE ', shader_engine, ' · CU ', cu, ' · bank ', bank),
            counter_name, NULL, NULL, shader_engine, cu, cycle, value
        FROM trace_counters
    )
    WHERE time IS NOT NULL AND counter_name IS NOT NULL
)"""

_SERIES = f"""
SELECT counter_name, counter_id, domain, scope,
    CASE part WHEN 0 THEN count(DISTINCT time) ELSE count(*) END AS points,
    ['dispatch_id', 'timestamp_ns', 'cycle'][part + 1] AS clock
FROM {POINTS} GROUP BY part, counter_name, counter_id, domain, scope ORDER BY part, min(position)
"""


@dataclass(frozen=True)
class CounterSeries:
    """One counter in one place. Its position among those of its capture is the n of `C<n>`."""

    name: str
    """As an expression spells it."""
    counter_name: str
    counter_id: int | None
    domain: str
    scope: str
    points: int
    clock: str
    """The name of its time column."""


def read_series(query: Query) -> list[CounterSeries]:
    rows = query(_SERIES, None).to_pylist()
    counters = {(row["domain"], row["counter_name"], row["counter_id"]) for row in rows}
    ids = Counter((domain, name) for domain, name, _ in counters)
    return [
        CounterSeries(
            spelling(
                row["counter_name"],
                row["counter_id"],
                is_shared=ids[row["domain"], row["counter_name"]] > 1,
            ),
            **row,
        )
        for row in rows
    ]


def spelling(name: str, counter_id: int | None = None, *, is_shared: bool = False) -> str:
    """A counter's name in formulas, escaped if it is no identifier, reserved or ambiguous."""
    if NAME.fullmatch(name) and not (name.startswith("RAW_") or name in CLOCKS or is_shared):
        return name
    escaped = re.sub("[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", name)
    return f"RAW_{escaped}" if counter_id is None else f"RAW_{escaped}_ID_{counter_id}"
