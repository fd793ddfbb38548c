"""A step is one thing that the trace says a wave did. Most become one instruction each."""

from typing import NamedTuple

import numpy as np

from roclake.formats.trace.decoder import CATEGORIES

TICK = 4
"""Cycles between a SIMD's turns to issue."""
LONGEST = 2**31 - 1
"""The most cycles that a stall, a duration or a state can hold."""

STEP = np.dtype(
    [
        ("time", "i8"),  # First attempt to issue. It issued `stall` cycles later.
        ("resumes_at", "i8"),  # The absolute address of the next step, if the trace gives it.
        ("stall", "i4"),
        ("duration", "i4"),
        ("blocked", "i4"),  # The stall, including the part that overlaps the previous step.
        ("kind", "u1"),
    ],
    align=True,
)
GAP = -1
"""For `resumes_at`: steps may be missing after this one."""

TRACED_WAVE = np.dtype(
    [
        *[(name, "i8") for name in ("begin", "end", "entry", "steps")],
        *[(name, "u1") for name in ("simd", "slot")],
        ("ended", "?"),
    ],
    align=True,
)

# A step's kind is the class in its instruction token, or one of three that have no such token.
SET_ADDRESS, MESSAGE, TRAP = 7, 15, 29
UNCLASSIFIED, IMMEDIATE, CONTEXT_SAVE = 32, 33, 34
KINDS = 35


class StepClass(NamedTuple):
    category: str
    lag: int = 0
    """The least delay, in cycles, between its issue token and its instruction token."""


CLASSES = {
    0: StepClass("smem", 5),  # Read.
    1: StepClass("salu", 5),
    2: StepClass("vmem"),  # Read.
    3: StepClass("vmem"),
    4: StepClass("flat"),
    5: StepClass("valu", 2),
    6: StepClass("lds", 1),
    SET_ADDRESS: StepClass("salu"),
    12: StepClass("branch_taken", 1),
    13: StepClass("branch_not_taken", 1),
    14: StepClass("flat"),  # Read.
    MESSAGE: StepClass("message", 1),
    16: StepClass("smem", 5),
    17: StepClass("salu", 5),  # 64 bits long.
    18: StepClass("valu", 2),  # 64 bits long.
    28: StepClass("valu", 2),  # Matrix.
    TRAP: StepClass("context_switch"),
    UNCLASSIFIED: StepClass("none"),
    IMMEDIATE: StepClass("immediate"),
    CONTEXT_SAVE: StepClass("context_switch"),
}
"""The kinds that are instructions."""

REPLAYS = {19: 0, 20: 16, 21: 2, 22: 3, 23: 4, 24: 14}
"""Maps a replay's kind to the original's. A memory access is replayed after a page miss."""

NO_INSTRUCTION = -1
CATEGORY = np.full(KINDS, NO_INSTRUCTION, np.int8)
CATEGORY[list(CLASSES)] = [CATEGORIES.index(known.category) for known in CLASSES.values()]
LAG = np.zeros(KINDS, np.int8)
LAG[list(CLASSES)] = [known.lag for known in CLASSES.values()]
REPLAYED = np.full(KINDS, NO_INSTRUCTION, np.int8)
REPLAYED[list(REPLAYS)] = list(REPLAYS.values())
