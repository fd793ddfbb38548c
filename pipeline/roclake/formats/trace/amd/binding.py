"""Calls the library, through either of its interfaces. Only the child process may import this."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_int, c_uint64, c_void_p
from typing import Any

import numpy as np

from roclake.formats.trace import decoder
from roclake.formats.trace.amd import abi
from roclake.formats.trace.amd.abi import RecordType, StatusCode
from roclake.formats.trace.decoded.json_files import copy_fields
from roclake.formats.trace.decoder import (
    Array,
    Code,
    DecodeLimits,
    RawTrace,
    RealtimeFrequency,
    Record,
    Remark,
    Samples,
    WaveBatch,
)

_PLAIN_RECORDS = {
    RecordType.COUNTER_SAMPLE: (abi.COUNTER_SAMPLE, decoder.COUNTER_SAMPLE),
    RecordType.SHADER_DATA: (abi.SHADER_DATA, decoder.SHADER_DATA),
    RecordType.CLOCK_PAIR: (abi.CLOCK_PAIR, decoder.CLOCK_PAIR),
}


class Library:
    def __init__(self, path: str) -> None:
        """Raises OSError if it cannot be loaded, and AttributeError if it is something else."""
        self._library = ctypes.CDLL(path)
        self.interface = "0.2" if hasattr(self._library, f"{abi.PREFIX}create_handle") else "0.1"
        getattr(self._library, abi.PREFIX + ("parse" if self.interface == "0.2" else "parse_data"))

    def parse(self, data: bytes, session: "Session") -> int:
        on_records = abi.TraceCallback(session.on_records)
        on_isa = abi.IsaCallback(session.on_isa)
        if self.interface == "0.2":
            return self._parse_with_handle(data, on_records, on_isa)
        pending = [data]

        def on_data(buffer: Any, size: Any, _: object) -> int:
            # The library treats each buffer as a whole trace, so pass the file once, unsplit.
            buffer[0] = ctypes.cast(ctypes.c_char_p(data), c_void_p).value
            size[0] = length = len(pending.pop()) if pending else 0
            return length

        types = (abi.DataCallback, abi.TraceCallback, abi.IsaCallback, c_void_p)
        return self._call("parse_data", types, abi.DataCallback(on_data), on_records, on_isa, None)

    def _parse_with_handle(self, data: bytes, on_records: object, on_isa: object) -> int:
        handle = c_uint64()
        if status := self._call("create_handle", (POINTER(c_uint64),), ctypes.byref(handle)):
            return status
        isa_types = (c_uint64, abi.IsaCallback, c_void_p)
        parse_types = (c_uint64, ctypes.c_char_p, c_uint64, abi.TraceCallback, c_void_p)
        status = self._call("set_isa_callback", isa_types, handle, on_isa, None)
        if status == StatusCode.SUCCESS:
            status = self._call("parse", parse_types, handle, data, len(data), on_records, None)
        self._call("destroy_handle", (c_uint64,), handle)
        return status

    def _call(self, name: str, types: tuple[Any, ...], *arguments: object) -> int:
        function = getattr(self._library, abi.PREFIX + name)
        function.argtypes, function.restype = types, c_int
        return int(function(*arguments))


class Session:
    """The callbacks of one parse. They copy the library's buffers, which do not outlive a call."""

    def __init__(
        self,
        trace: RawTrace,
        limits: DecodeLimits,
        code_at: Callable[[int, int], Code | None],
        emit: Callable[[Record], None],
        fail: Callable[[Exception], None],
    ) -> None:
        """Exceptions cannot cross a C callback, so `fail` gets them, and must end the process."""
        self._trace, self._limits = trace, limits
        self._code_at, self._emit, self._fail = code_at, emit, fail
        self._isa: dict[tuple[int, int], tuple[bytes, int] | None] = {}
        self._waves: list[tuple[Array, Array, Array]] = []
        self._pending_rows = 0

    def on_records(self, kind: int, address: int | None, count: int, _: object) -> int:
        try:
            self._take(kind, address or 0, count)
        except Exception as error:
            self._fail(error)
        return StatusCode.SUCCESS

    def on_isa(self, text_at: int, size: Any, length: Any, pc: abi.Pc, _: object) -> int:
        try:
            found = self._instruction(pc.code_object_id, pc.address)
        except Exception as error:
            self._fail(error)
            return StatusCode.ERROR
        if found is None:
            return StatusCode.INVALID_ARGUMENT
        text, size[0] = found
        capacity, length[0] = length[0], len(text)
        if len(text) > capacity:
            return StatusCode.OUT_OF_RESOURCES
        ctypes.memmove(text_at, text, len(text))
        return StatusCode.SUCCESS

    def flush(self) -> None:
        if not self._waves:
            self._emit(WaveBatch.none())
            return
        waves, issued, states = (np.concatenate(parts) for parts in zip(*self._waves, strict=True))
        self._waves, self._pending_rows = [], 0
        instructions = copy_fields(issued, decoder.INSTRUCTION)
        instructions["category"], instructions["stall"] = issued["bits"] & 0xFF, issued["bits"] >> 8
        self._emit(WaveBatch(copy_fields(waves, decoder.WAVE), instructions, states))

    def _instruction(self, code_object_id: int, address: int) -> tuple[bytes, int] | None:
        place = (code_object_id, address)
        if place not in self._isa and (code := self._code_at(*place)):
            rows = zip(code.address.tolist(), code.text, code.size.tolist(), strict=True)
            self._isa |= {(code_object_id, at): (text.encode(), size) for at, text, size in rows}
        return self._isa.setdefault(place, None)

    def _take(self, kind: int, address: int, count: int) -> None:
        if kind == RecordType.WAVE:
            waves = _view(address, count, abi.WAVE)
            for index in range(count):
                self._take_wave(waves[index : index + 1].copy())
        elif kind == RecordType.OCCUPANCY:
            for rows in _in_batches(address, count, abi.OCCUPANCY):
                events = copy_fields(rows, decoder.OCCUPANCY)
                events["start"] = rows["bits"] & 1
                self._emit(Samples(events))
        elif kind in _PLAIN_RECORDS:
            self._take_samples(address, count, *_PLAIN_RECORDS[RecordType(kind)])
        elif kind == RecordType.OTHER_SIMD and count:
            stride = c_uint64.from_address(address).value
            self._take_samples(address, count, abi.other_simd(stride), decoder.OTHER_SIMD)
        elif kind == RecordType.REALTIME_FREQUENCY and address:
            self._emit(RealtimeFrequency(c_uint64.from_address(address).value))
        elif kind == RecordType.INFO:
            for code in set(_view(address, count, np.dtype("i4")).tolist()) - {0}:
                self._emit(Remark(abi.INFO_TEXTS.get(code, f"the decoder reports notice {code}")))

    def _take_samples(self, address: int, count: int, theirs: Any, ours: Any) -> None:
        for rows in _in_batches(address, count, theirs):
            self._emit(Samples(copy_fields(rows, ours)))

    def _take_wave(self, wave: Array) -> None:
        tokens, states = int(wave["instructions"][0]), int(wave["states"][0])
        origin = self._trace.origin
        self._limits.require_tokens(origin, tokens)
        self._limits.caps.require_records(origin, "states in one wave", states, detail=True)
        if not tokens and states < 3:
            return  # rocprofv3 writes no file for such a wave; match its decoded folder
        issued = _view(int(wave["instructions_at"][0]), tokens, abi.INSTRUCTION).copy()
        timeline = _view(int(wave["states_at"][0]), states, decoder.STATE).copy()
        self._waves.append((wave, issued, timeline))
        self._pending_rows += max(tokens, states)
        if (
            self._pending_rows >= decoder.BATCH_INSTRUCTIONS
            or len(self._waves) == decoder.BATCH_WAVES
        ):
            self.flush()


def _view(address: int, count: int, dtype: np.dtype[Any]) -> Array:
    if not count:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype)


def _in_batches(address: int, count: int, dtype: np.dtype[Any]) -> list[Array]:
    rows, step = _view(address, count, dtype), decoder.BATCH_INSTRUCTIONS
    return [rows[first : first + step] for first in range(0, count, step)]
