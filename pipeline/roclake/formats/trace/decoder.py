"""The interface of a raw thread trace decoder: its inputs, its limits and the records it yields.

All times are shader clock cycles from the start of one shader engine's trace. A code location
is a code object's id and an ELF address; with id 0 the address is absolute, and (0, 0) is unknown.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from roclake.settings.caps import MIB, Caps
from roclake.support.errors import CaptureDeferred, CaptureRefused

HEADER_BYTES = 8

_GFXIP_BY_LAYOUT = {1: 10, 2: 10, 3: 11, 4: 12, 5: 12}

Array = NDArray[np.void]

BATCH_INSTRUCTIONS = 256 * 1024
BATCH_WAVES = 4096
"""A batch ends with the wave that reaches either size."""

CATEGORIES = (
    *("none", "smem", "salu", "vmem", "flat", "lds", "valu", "branch_taken", "branch_not_taken"),
    *("immediate", "context_switch", "message", "ray_tracing", "matrix"),
)
STATES = ("empty", "idle", "executing", "waiting", "stalled")

_SLOT = [("cu", "u1"), ("simd", "u1"), ("slot", "u1")]
_PLACE = [("code_object_id", "u8"), ("address", "u8")]

WAVE = np.dtype([("begin", "i8"), ("end", "i8"), ("instructions", "i8"), ("states", "i8"), *_SLOT])
INSTRUCTION = np.dtype(
    [("time", "i8"), *_PLACE, ("stall", "i4"), ("duration", "i4"), ("category", "u1")], align=True
)
STATE = np.dtype([("state", "i4"), ("duration", "i4")])
OCCUPANCY = np.dtype([("time", "i8"), *_PLACE, *_SLOT, ("start", "?")])
COUNTER_SAMPLE = np.dtype([("time", "i8"), ("values", "i8", 4), ("cu", "u1"), ("bank", "u1")])
CLOCK_PAIR = np.dtype([("time", "i8"), ("realtime", "u8")])
OTHER_SIMD = np.dtype([("time", "i8"), ("duration", "i4"), ("cu", "u1"), ("category", "u1")])
SHADER_DATA = np.dtype([("time", "i8"), ("value", "u8"), *_SLOT, ("flags", "u1")])


@dataclass(frozen=True)
class Code:
    """Instructions of one code object in address order, as parallel columns."""

    address: NDArray[np.uint64]
    size: NDArray[np.int64]
    text: Sequence[str]
    """Mnemonic first, no comment; a branch ends in its unsigned 16-bit offset in decimal."""
    source: Sequence[str | None]
    """`path:line`, with inlined frames joined by ` -> `."""
    function: Sequence[str | None]
    """The kernel or function that holds it, demangled where that is known."""

    def row_of(self, address: int) -> int | None:
        row = int(np.searchsorted(self.address, np.uint64(address)))
        return row if row < len(self.address) and self.address[row] == address else None


class Disassembly(Protocol):
    def code(self, code_object_id: int, address: int) -> Code | None:
        """A range of code that contains `address`, and at least its whole function.

        Computed lazily and cached, since a process loads far more code than it runs.
        """


@dataclass(frozen=True)
class WaveBatch:
    """Whole waves. Their instructions and states are concatenated in the order of `waves`."""

    waves: Array
    instructions: Array
    states: Array

    @classmethod
    def none(cls) -> "WaveBatch":
        return cls(np.empty(0, WAVE), np.empty(0, INSTRUCTION), np.empty(0, STATE))


@dataclass(frozen=True)
class Samples:
    """Rows of OCCUPANCY, COUNTER_SAMPLE, CLOCK_PAIR, OTHER_SIMD or SHADER_DATA; see the dtype."""

    rows: Array


@dataclass(frozen=True)
class RealtimeFrequency:
    hertz: int


@dataclass(frozen=True)
class Remark:
    """A warning such as lost data or, with `view`, why that view is missing or partial."""

    text: str
    view: str | None = None


Record = WaveBatch | Samples | RealtimeFrequency | Remark


@dataclass(frozen=True)
class RawTrace:
    """One shader engine's token stream. Its header has been validated."""

    origin: str
    """The path to show in errors."""
    path: Path
    shader_engine: int
    gfxip: int
    """9 to 12."""


@dataclass(frozen=True)
class DecodeLimits:
    """Shared by all the shader engines of one capture."""

    caps: Caps
    seconds: float
    log_bytes: int
    memory_bytes: int
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self, origin: str) -> float:
        """Raise on timeout or cancellation. A decoder calls this regularly."""
        if task_is_cancelled():
            raise CaptureDeferred(origin, "the run was cancelled while decoding", "Run it again")
        left = self.started + self.seconds - time.monotonic()
        if left <= 0:
            raise CaptureRefused(
                origin,
                f"decoding is over the {self.seconds:g} s limit",
                "Raise traces.decoder_seconds in the settings, or trace a shorter dispatch",
            )
        return left

    def require_log(self, origin: str, size: int) -> None:
        if size > self.log_bytes:
            raise CaptureRefused(
                origin,
                f"the decoder's log is over the {self.log_bytes / MIB:g} MiB limit",
                "Raise traces.decoder_log_mib in the settings, or record the trace again",
            )

    def require_tokens(self, origin: str, count: int) -> None:
        self.caps.require_records(origin, "tokens in one wave", count)


class TraceDecoder(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def decode(
        self, trace: RawTrace, disassembly: Disassembly, limits: DecodeLimits
    ) -> Iterator[Record]:
        """Yield batches of bounded size in any order, or raise CaptureRefused.

        No batch of a kind means that it was not decoded; an empty batch, that the trace has none.
        """


def task_is_cancelled() -> bool:
    """Dask cannot interrupt a running task. It only marks it, so long tasks must poll."""
    workers = sys.modules.get("distributed.worker")
    thread = getattr(workers, "thread_state", None)
    key = getattr(thread, "key", None)
    if thread is None or key is None:
        return False
    task = thread.execution_state["worker"].state.tasks.get(key)
    return task is None or task.state == "cancelled"


def gfxip_of(head: bytes) -> int | None:
    """The GPU generation in a raw trace's header, or None if this is not a trace.

    AMD's decoder checks fewer bits, and would decode waves from a text file.
    """
    if len(head) < HEADER_BYTES:
        return None
    header = int.from_bytes(head[:HEADER_BYTES], "little")
    if header & 0x1FFF in (0, 0x11) and (header >> 13) & 7 in (4, 5, 6) and not header >> 33:
        return 9
    if header & 0x7F == 0x11:
        return _GFXIP_BY_LAYOUT.get((header >> 7) & 0x3F)
    return None
