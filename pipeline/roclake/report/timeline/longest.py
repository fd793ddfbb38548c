"""The longest kernels and idle gaps of a drawing, each with a range that shows it closely."""

from dataclasses import dataclass

from roclake.report.rows import Catalog
from roclake.report.timeline.axis import Axis
from roclake.report.timeline.marks import Scene

_LISTED = 5
_MARGIN_DIVISOR = 10

# As in `kernel_summary` and `idle_gaps`, leftovers and overruns do not count.
_COUNTED = "(FROM _work WHERE valid_time AND NOT leftover AND NOT overrun)"
_IN_RANGE = f"""
WHERE start_ns < $origin + $end::HUGEINT AND end_ns > $origin + $start::HUGEINT
ORDER BY end_ns - start_ns DESC, start_ns, gpu LIMIT {_LISTED}
"""
_COLUMNS = "name, device_name(agent) AS gpu, start_ns - $origin, end_ns - start_ns"
_DRAWN = f"(FROM {_COUNTED} WHERE kind = 'dispatch' AND list_contains($lanes, lane))"
_KERNELS = f"SELECT {_COLUMNS} FROM {_DRAWN} {_IN_RANGE}"
# A GPU is busy with the work of its hidden lanes too. Some formats name no device on a copy.
_GAPS = f"""
WITH shown AS (SELECT DISTINCT agent FROM {_DRAWN}),
busy AS (
    SELECT shown.agent, name, start_ns, end_ns
    FROM {_COUNTED} AS work, shown
    WHERE work.agent IS NOT DISTINCT FROM shown.agent OR other_agent = shown.agent OR (
        coalesce(work.agent, other_agent) ISNULL
        AND (SELECT count(*) FROM (SELECT DISTINCT agent FROM dispatches)) = 1
    )
),
gaps AS (
    SELECT agent, name, busy.start_ns AS end_ns, max(busy.end_ns) OVER (
        PARTITION BY agent ORDER BY busy.start_ns, name
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS start_ns
    FROM busy
)
SELECT {_COLUMNS} FROM (FROM gaps WHERE end_ns > start_ns) {_IN_RANGE}
"""


@dataclass(frozen=True)
class Span:
    name: str
    """The kernel, or the work that ends the gap."""
    gpu: str
    start: int
    duration: int
    range: str
    """For `--range`: the span with a margin on each side."""


def read_longest(catalog: Catalog, scene: Scene) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """The kernels of the drawn lanes, and the gaps of their GPUs, that overlap the range."""
    lanes = [
        lane for lane, kind in zip(scene.lanes, scene.kinds, strict=True) if kind == "dispatch"
    ]
    if not lanes:
        return (), ()
    values = {"origin": scene.origin, "start": scene.start, "end": scene.end, "lanes": lanes}
    kernels, gaps = (
        tuple(_span(*row) for row in catalog.execute(query, values).fetchall())
        for query in (_KERNELS, _GAPS)
    )
    return kernels, gaps


def _span(name: str, gpu: str, start: int, duration: int) -> Span:
    margin = duration // _MARGIN_DIVISOR + 1
    around = Axis(max(0, start - margin), start + duration + margin, "ns")
    return Span(name, gpu, start, duration, around.range_text())
