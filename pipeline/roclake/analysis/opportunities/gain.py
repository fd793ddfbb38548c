"""One possible gain of a run."""

from typing import Any, NamedTuple

Row = dict[str, Any]

HOST_KINDS = ("launch_bound", "host_sync", "host_stall")


class Gain(NamedTuple):
    kind: str
    subject: str
    gain_ns: float
    """Summed over the run's captures."""
    evidence: str
    advice: str
    part: Row
    """The part of the window that it comes from, or the largest of several."""
