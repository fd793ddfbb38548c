"""The disassembly as a control-flow graph: each line's successors and possible categories."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.decoder import CATEGORIES, Array, Code, Disassembly

NOWHERE = -1
LINE = np.dtype(
    [
        ("code_object_id", "u8"),
        ("address", "u8"),
        ("following", "i4"),
        ("target", "i4"),  # Of a branch or a call.
        ("categories", "u2"),  # Bit mask of the categories that its step may have.
        ("is_barrier", "?"),
        ("is_call", "?"),  # Always jumps to its target, whatever its category.
    ],
    align=True,
)

_TRAITS = np.dtype(
    [
        ("categories", "u2"),
        *[(name, "?") for name in ("is_barrier", "is_call", "is_dead_end", "has_target")],
    ]
)
_NO_ADDRESS = 2**64 - 1

_BRANCHES = ("s_branch", "s_cbranch")
_CALL = "s_call"
_DEAD_ENDS = ("s_endpgm", "s_setpc", "s_swappc", "s_rfe")
"""These have no static successor: the trace gives the next address, if any."""

_CATEGORIES_BY_PREFIX = {
    ("v_",): ("valu",),
    ("ds_",): ("lds",),
    ("flat_", "global_", "scratch_"): ("flat", "vmem"),
    ("buffer_", "tbuffer_", "image_"): ("vmem", "flat"),
    _BRANCHES: ("branch_taken", "branch_not_taken"),
    ("s_waitcnt", "s_nop"): ("immediate",),
    ("s_barrier", "s_endpgm", "s_sendmsg", "s_ttracedata"): ("message", "immediate"),
    ("s_load", "s_store", "s_buffer", "s_scratch", "s_atomic", "s_atc"): ("smem",),
    ("s_setpc", "s_swappc", "s_rfe", _CALL): ("salu", "branch_taken"),
    # The hardware's class for these rare instructions is not known.
    (
        *("s_set", "s_sleep", "s_wakeup", "s_trap", "s_icache", "s_dcache", "s_mem"),
        *("s_incperf", "s_decperf", "s_getreg"),
    ): ("salu", "smem", "immediate", "message"),
    ("s_",): ("salu",),
}
"""The first match wins. Anything else, such as a word that did not disassemble, fits no step."""


class Program:
    """Loaded lazily, as waves reach more code. Line numbers are stable."""

    def __init__(self, disassembly: Disassembly) -> None:
        self._disassembly = disassembly
        self._first_lines: dict[tuple[int, int], int] = {}
        self._far_branches: list[tuple[int, int, int]] = []
        self._lines = np.empty(0, LINE)
        self._count = 0

    @property
    def lines(self) -> Array:
        return self._lines[: self._count]

    def line_at(self, code_object_id: int, address: int) -> int:
        """Find a line, and load all the code that branches can reach from it."""
        line = self._find(code_object_id, address)
        while self._far_branches:
            branch, *place = self._far_branches.pop()
            target = self._find(*place)
            self._lines[branch]["target"] = target
        return line

    def _find(self, code_object_id: int, address: int) -> int:
        code = self._disassembly.code(code_object_id, address)
        if code is None or not len(code.address):
            return NOWHERE
        key = (code_object_id, int(code.address[0]))
        if key not in self._first_lines:
            self._first_lines[key] = self._count
            self._append(self._link(code_object_id, code))
        return int(_lines_at(code, self._first_lines[key], np.array([address], np.uint64))[0])

    def _link(self, code_object_id: int, code: Code) -> Array:
        """Lines for code that is about to be appended."""
        packed = b"".join([_traits(text.partition(" ")[0]) for text in code.text])
        traits = np.frombuffer(packed, _TRAITS)
        lines = np.empty(len(traits), LINE)
        lines["code_object_id"], lines["address"] = code_object_id, code.address
        for name in ("categories", "is_barrier", "is_call"):
            lines[name] = traits[name]
        following = _lines_at(code, self._count, code.address + code.size.astype(np.uint64))
        lines["following"] = np.where(traits["is_dead_end"], NOWHERE, following)

        branches = np.flatnonzero(traits["has_target"]).tolist()
        targets = [_target(int(code.address[index]), code.text[index]) for index in branches]
        lines["target"] = NOWHERE
        lines["target"][branches] = _lines_at(code, self._count, np.array(targets, np.uint64))
        self._far_branches += [
            (self._count + index, code_object_id, target)
            for index, target in zip(branches, targets, strict=True)
            if lines["target"][index] == NOWHERE and target != _NO_ADDRESS
        ]
        return lines

    def _append(self, lines: Array) -> None:
        end = self._count + len(lines)
        if end > len(self._lines):
            grown = np.empty(2 * end, LINE)
            grown[: self._count] = self.lines
            self._lines = grown
        self._lines[self._count : end] = lines
        self._count = end


def _lines_at(code: Code, first_line: int, addresses: NDArray[np.uint64]) -> NDArray[np.int64]:
    indexes = np.minimum(code.address.searchsorted(addresses), len(code.address) - 1)
    return np.where(code.address[indexes] == addresses, first_line + indexes, NOWHERE)


@lru_cache(maxsize=4096)
def _traits(mnemonic: str) -> bytes:
    """A row of _TRAITS, packed."""
    names = next(
        (names for starts, names in _CATEGORIES_BY_PREFIX.items() if mnemonic.startswith(starts)),
        (),
    )
    row = (
        sum(1 << CATEGORIES.index(name) for name in names),
        mnemonic == "s_barrier",
        mnemonic.startswith(_CALL),
        mnemonic.startswith(_DEAD_ENDS),
        mnemonic.startswith((*_BRANCHES, _CALL)),
    )
    return np.array(row, _TRAITS).tobytes()


def _target(address: int, text: str) -> int:
    """A branch's target: its operand is a signed 16-bit offset in words from its own end."""
    try:
        words = int(text.rpartition(" ")[2], 0)
    except ValueError:
        return _NO_ADDRESS
    return (address + 4 + 4 * ((words + 0x8000) % 0x10000 - 0x8000)) % 2**64
