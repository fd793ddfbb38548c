"""The library's C interface: its callbacks, and its records as NumPy dtypes."""

import ctypes
from ctypes import POINTER, c_int, c_uint64, c_void_p
from enum import IntEnum

import numpy as np

PREFIX = "rocprof_trace_decoder_"


class StatusCode(IntEnum):
    SUCCESS = 0
    ERROR = 1
    OUT_OF_RESOURCES = 2
    INVALID_ARGUMENT = 3
    INVALID_SHADER_DATA = 4
    NOT_IMPLEMENTED = 5


class RecordType(IntEnum):
    OCCUPANCY = 1
    COUNTER_SAMPLE = 2
    WAVE = 3
    INFO = 4
    SHADER_DATA = 6
    CLOCK_PAIR = 7
    REALTIME_FREQUENCY = 8
    OTHER_SIMD = 9


INFO_TEXTS = {
    1: "data was lost: the hardware dropped tokens, so counts are a lower bound",
    2: "stitching is incomplete: some instructions got no address",
    3: "a wave is incomplete: the trace ended first",
    4: "a marker is incomplete",
}


class Pc(ctypes.Structure):
    _fields_ = (("address", c_uint64), ("code_object_id", c_uint64))


DataCallback = ctypes.CFUNCTYPE(c_uint64, POINTER(c_void_p), POINTER(c_uint64), c_void_p)
TraceCallback = ctypes.CFUNCTYPE(c_int, c_int, c_void_p, c_uint64, c_void_p)
IsaCallback = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_uint64), POINTER(c_uint64), Pc, c_void_p)


def _struct(size: int, **fields: tuple[int, str]) -> np.dtype[np.void]:
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype(
        {"names": list(fields), "offsets": offsets, "formats": formats, "itemsize": size}
    )


def _slot(offset: int) -> dict[str, tuple[int, str]]:
    return {"cu": (offset, "u1"), "simd": (offset + 1, "u1"), "slot": (offset + 2, "u1")}


def _place(offset: int) -> dict[str, tuple[int, str]]:
    return {"address": (offset, "u8"), "code_object_id": (offset + 8, "u8")}


WAVE = _struct(
    64,
    **_slot(0),
    begin=(16, "i8"),
    end=(24, "i8"),
    states=(32, "u8"),
    instructions=(40, "u8"),
    states_at=(48, "u8"),
    instructions_at=(56, "u8"),
)
INSTRUCTION = _struct(32, bits=(0, "u4"), duration=(4, "i4"), time=(8, "i8"), **_place(16))
OCCUPANCY = _struct(32, **_place(0), time=(16, "i8"), **_slot(25), bits=(28, "u4"))
COUNTER_SAMPLE = _struct(24, time=(0, "i8"), values=(8, "(4,)u2"), cu=(16, "u1"), bank=(17, "u1"))
SHADER_DATA = _struct(24, time=(0, "i8"), value=(8, "u8"), **_slot(16), flags=(19, "u1"))
CLOCK_PAIR = _struct(24, time=(0, "i8"), realtime=(8, "u8"))


def other_simd(size: int) -> np.dtype[np.void]:
    """This record starts with its own size, so that it can grow."""
    return _struct(size, time=(8, "i8"), duration=(16, "u2"), cu=(18, "u1"), category=(19, "u1"))
