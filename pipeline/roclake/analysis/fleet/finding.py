"""A detected change, before it is explained and stored in `regressions`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from roclake.analysis.fleet.history import History, Run

NEARBY_RUNS = 2
"""Changes this few runs apart began together, since noise blurs a start."""


@dataclass(kw_only=True)
class Finding:
    """Fields that share a name with a column are that column. Times are in microseconds."""

    regression_id: str
    series_id: str
    workload: str
    synthetic: bool
    gpu_model: str | None
    world_size: int
    mode: str
    kind: str
    name: str
    kernel_name: str | None
    shape: str | None
    state: str
    scope: str = "unknown"
    host: str | None = None
    gpu: int | None = None
    change: str = "speed"
    ratio: float
    before_ns: float
    after_ns: float
    lost_ns: float
    lost_share: float
    vanished_kernels: list[str] = field(default_factory=list)
    new_kernels: list[str] = field(default_factory=list)
    hosts: list[str]
    run: str
    started_at: int
    runs: int
    confirmed_at: int | None
    recovered_at: int | None
    before_capture_id: str
    after_capture_id: str
    peer_capture_id: str | None = None
    input_dims: str | None = None
    input_types: str | None = None
    unit: str = "ns"
    kernels_before: list[str] = field(default_factory=list)
    kernels_after: list[str] = field(default_factory=list)
    former_ids: list[str] = field(default_factory=list)
    also_in: list[str] = field(default_factory=list)

    against_peers: bool = False
    """Whether it compares a host with its peers, not a series with its past."""
    waits: bool = False
    runs_before: list[tuple[int, list[str]]] = field(default_factory=list)
    runs_after: list[tuple[int, list[str]]] = field(default_factory=list)
    """The time and hosts of the runs on either side of its start."""
    shapes: tuple[str | None, str | None] | None = None
    """The usual shape before and after, if that changed."""
    former_series: list[str] = field(default_factory=list)
    former_names: list[str] = field(default_factory=list)
    """Of the findings that it replaces."""
    moved: str | None = None
    """For a cost shift, what moved."""
    also_at: str | None = None
    """The kernel's other shapes that moved with this one, as in `2 more shapes`."""
    small_slowdowns: int = 0
    """How many kernels' small slowdowns this one finding stands for."""

    @property
    def slower(self) -> bool:
        return self.ratio > 1

    def lasts_at(self, time: int) -> bool:
        return self.started_at <= time and (self.recovered_at is None or time < self.recovered_at)

    def overlaps(self, other: "Finding") -> bool:
        return self.lasts_at(other.started_at) or other.lasts_at(self.started_at)

    def to_json(self) -> str:
        return orjson.dumps(self, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    @classmethod
    def from_json(cls, text: str) -> "Finding":
        return cls(**orjson.loads(text))


def placement(history: History, start: int) -> dict[str, Any]:
    """The fields of a finding that follow from its history and its first run."""
    context = history.context
    return {
        "workload": context.workload,
        "synthetic": context.synthetic,
        "gpu_model": context.gpu_model,
        "world_size": context.world_size,
        "mode": context.mode,
        "run": history.runs[start].name,
        "started_at": history.runs[start].captured_us,
    }


def times_and_hosts(runs: Sequence[Run]) -> list[tuple[int, list[str]]]:
    return [(run.captured_us, run.hosts) for run in runs]
