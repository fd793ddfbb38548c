"""What an .rgp file holds, whichever container it came in."""

import struct
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roclake.settings import Settings
from roclake.support.errors import CaptureRefused

DEFAULT_TIMESTAMP_HZ = 100_000_000


@dataclass(frozen=True)
class Device:
    name: str
    device_id: int
    generation: str | None
    shader_engines: int
    cus_per_engine: int
    shader_hz: int
    timestamp_hz: int


@dataclass(frozen=True)
class SpmSeries:
    name: str
    timestamps: NDArray[Any]
    values: NDArray[Any]
    instance: int | None = None
    group: str | None = None
    description: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class EmbeddedTrace:
    shader_engine: int
    sqtt_version: int
    cu: int
    data: memoryview


@dataclass
class Content:
    version: str
    recorded_at: datetime | None = None
    device: Device | None = None
    series: list[SpmSeries] = field(default_factory=list)
    sample_interval: int | None = None
    traces: list[EmbeddedTrace] = field(default_factory=list)
    code_objects: list[tuple[int | None, memoryview]] = field(default_factory=list)
    """Pairs of the first half of a pipeline's hash and its ELF."""
    loads: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of that hash and a load address."""
    pipelines: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """Parts of a kind or version that is not known."""


@dataclass(frozen=True)
class Block:
    """A bounds-checked slice of the file. A read past its end raises CaptureRefused."""

    origin: str
    what: str
    data: memoryview

    def __len__(self) -> int:
        return len(self.data)

    def cut(self, offset: int, size: int, what: str | None = None) -> "Block":
        if offset < 0 or size < 0 or offset + size > len(self.data):
            wanted = f"{what or 'a field'} of {size} bytes at byte {offset}"
            raise self.damaged(f"has {len(self.data)} bytes, too few for {wanted}")
        return Block(self.origin, what or self.what, self.data[offset : offset + size])

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.cut(offset, struct.calcsize(f"<{layout}")).data)

    def array(self, dtype: str, offset: int, count: int) -> NDArray[Any]:
        return np.frombuffer(self.cut(offset, count * np.dtype(dtype).itemsize).data, dtype)

    def text(self, offset: int, size: int) -> str:
        return bytes(self.cut(offset, size).data).partition(b"\0")[0].decode(errors="replace")

    def damaged(self, fault: str) -> CaptureRefused:
        return CaptureRefused(
            self.origin, f"{self.what} {fault}", "Copy the file again, or record a new capture"
        )


def require_count(origin: str, count: int, what: str, settings: Settings) -> None:
    """`what` is `chunks` or `counters`."""
    limit = getattr(settings.traces, f"max_rgp_{what}")
    if count > limit:
        raise CaptureRefused(
            origin,
            f"{count} {what} are over the limit of {limit}",
            f"Raise traces.max_rgp_{what} in the settings",
        )
