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
        ("blocked", "i4"),  # The stall, with the part that the step before still accounts for.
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


class Class(NamedTuple):
    category: str
    lag: int = 0
    """Cycles by which its instruction token trails its issue token, even if it took one tick."""


CLASSES = {
    0: Class("smem", 5),  # Read.
    1: Class("salu", 5),
    2: Class("vmem"),  # Read.
    3: Class("vmem"),
    4: Class("flat"),
    5: Class("valu", 2),
    6: Class("lds", 1),
    SET_ADDRESS: Class("salu"),
    12: Class("branch_taken", 1),
    13: Class("branch_not_taken", 1),
    14: Class("flat"),  # Read.
    MESSAGE: Class("message", 1),
    16: Class("smem", 5),
    17: Class("salu", 5),  # 64 bits long.
    18: Class("valu", 2),  # 64 bits long.
    28: Class("valu", 2),  # Matrix.
    TRAP: Class("context_switch"),
    UNCLASSIFIED: Class("none"),
    IMMEDIATE: Class("immediate"),
    CONTEXT_SAVE: Class("context_switch"),
}
"""The kinds that are instructions."""

REPLAYS = {19: 0, 20: 16, 21: 2, 22: 3, 23: 4, 24: 14}
"""A memory access that missed its page is issued again: the replay's kind, and the original's."""

NO_INSTRUCTION = -1
CATEGORY = np.full(KINDS, NO_INSTRUCTION, np.int8)
CATEGORY[list(CLASSES)] = [CATEGORIES.index(known.category) for known in CLASSES.values()]
LAG = np.zeros(KINDS, np.int8)
LAG[list(CLASSES)] = [known.lag for known in CLASSES.values()]
REPLAYED = np.full(KINDS, NO_INSTRUCTION, np.int8)
REPLAYED[list(REPLAYS)] = list(REPLAYS.values())
