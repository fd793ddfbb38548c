"""Decodes one raw trace, chunk by chunk, and reports its defects."""

from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from roclake.formats.trace.builtin import tokens as at
from roclake.formats.trace.builtin.markers import Markers
from roclake.formats.trace.builtin.occupancy import ARRAY_BIT, Occupancy
from roclake.formats.trace.builtin.rows import rows_of
from roclake.formats.trace.builtin.scanner import Scanner, Tokens
from roclake.formats.trace.builtin.steps import TICK
from roclake.formats.trace.builtin.stitching import Stitcher
from roclake.formats.trace.builtin.tokens import GFX9, TokenFormat, TokenKind
from roclake.formats.trace.builtin.waves import Batch, TracedWaves
from roclake.formats.trace.decoder import (
    CLOCK_PAIR,
    COUNTER_SAMPLE,
    HEADER_BYTES,
    OCCUPANCY,
    SHADER_DATA,
    Array,
    DecodeLimits,
    Disassembly,
    RawTrace,
    RealtimeFrequency,
    Record,
    Remark,
    Samples,
    WaveBatch,
)
from roclake.support.errors import CaptureDeferred, CaptureRefused

BLOCK_BYTES = 32
"""The hardware writes whole blocks, and may stop inside a token."""
OCCUPANCY_BATCH_ROWS = 64 * 1024
TOKENS_PER_FAULT = 100
"""A file with fewer tokens than this per invalid token is refused."""
USE_AMD = "Install AMD's rocprof-trace-decoder library and leave ROCLAKE_DECODER at auto"


def decode(trace: RawTrace, disassembly: Disassembly, limits: DecodeLimits) -> Iterator[Record]:
    with trace.path.open("rb") as file:
        header = int.from_bytes(file.read(HEADER_BYTES), "little")
        if trace.gfxip == 9:
            cu = (header >> at.GFX9_TRACED_CU.low) & at.GFX9_TRACED_CU.mask
            yield from _decode_gfx9(_Stream(trace, file, GFX9, limits), cu, disassembly)
            return
        version = (header >> at.RDNA_VERSION.low) & at.RDNA_VERSION.mask
        if version not in at.RDNA_GENERATIONS:
            cause = f"the built-in decoder does not know version {version} of the token format"
            raise CaptureDeferred(trace.origin, cause, USE_AMD)
        yield from _decode_rdna(_Stream(trace, file, at.RDNA_GENERATIONS[version], limits))


class _Stream:
    """What all generations have in common: tokens, markers, clocks and occupancy."""

    def __init__(
        self, trace: RawTrace, file: BinaryIO, generation: TokenFormat, limits: DecodeLimits
    ) -> None:
        self.trace, self.generation, self.limits = trace, generation, limits
        self.markers = Markers(generation)
        self._scanner = Scanner(file, generation)
        self._occupancy = Occupancy(generation.waves)
        self._unsent = bytearray()
        self._losses = self._clock_pairs = 0

    def chunks(self) -> Iterator[tuple[Tokens, NDArray[np.int64], list[Record]]]:
        """Tokens, the entry address of each that is a start, and all records but the waves."""
        for tokens in self._scanner:
            self.limits.seconds_left(self.trace.origin)
            self._require_a_trace(tokens)
            # Nearly all tokens are of the traced waves, so select the others just once.
            chosen = np.flatnonzero(tokens.kind < np.uint8(TokenKind.ISSUE))
            rare, entries = tokens.at(chosen), np.empty(len(tokens.kind), np.int64)
            rows, entries[chosen] = self._occupancy.take(rare)
            self._unsent += rows.tobytes()
            records = self._take_rare(rare)
            if len(self._unsent) >= OCCUPANCY_BATCH_ROWS * OCCUPANCY.itemsize:
                records.append(self._occupancy_batch())
            yield tokens, entries, records

    def closing_records(self) -> Iterator[Record]:
        yield self._occupancy_batch()
        if self.markers.realtime_hertz:
            yield RealtimeFrequency(self.markers.realtime_hertz)
        yield from map(Remark, self._warnings())

    def _take_rare(self, tokens: Tokens) -> list[Record]:
        if np.all(
            (tokens.kind == TokenKind.WAVE_START.value) | (tokens.kind == TokenKind.WAVE_END.value)
        ):
            return []
        self._losses += len(tokens.of_kind(TokenKind.LOST).kind)
        pairs = self.markers.take(tokens)
        loads = len(self.markers.loads)
        self.limits.caps.require_records(self.trace.origin, "loads of code objects", loads)
        if self.generation is not GFX9:
            pairs = _hardware_clock_pairs(tokens, self.generation)
        self._clock_pairs += len(pairs)
        batches = (pairs, _counter_samples(tokens), _shader_data(tokens))
        return [Samples(rows) for rows in batches if len(rows)]

    def _occupancy_batch(self) -> Samples:
        rows = np.frombuffer(self._unsent, OCCUPANCY)
        self._unsent = bytearray()
        addresses = rows["address"].astype(np.int64)
        rows["code_object_id"], rows["address"] = self.markers.locate(addresses, rows["time"])
        return Samples(rows)

    def _require_a_trace(self, tokens: Tokens) -> None:
        """Refuse noise. Any bytes parse as tokens and there is no checksum, so use heuristics."""
        scanner = self._scanner
        if scanner.found_noise:
            cause = f"what follows the header stops being a thread trace by byte {scanner.offset}"
        elif scanner.faults * TOKENS_PER_FAULT > scanner.tokens:
            cause = f"{scanner.faults} of its first {scanner.tokens} tokens are impossible"
        elif len(tokens.kind) and not scanner.clocked:
            cause = "it has the header of a thread trace, but its clock is never set"
        else:
            return
        remedy = "Copy the file again, or record the trace again"
        raise CaptureRefused(self.trace.origin, cause, remedy)

    def _warnings(self) -> Iterator[str]:
        scanner, occupancy = self._scanner, self._occupancy
        if self._losses:
            yield f"data lost: the hardware dropped tokens at {self._losses} points"
        if scanner.faults:
            yield f"the trace is damaged: {scanner.faults} impossible tokens were passed over"
        if occupancy.unpaired:
            yield f"{occupancy.unpaired} waves lack their start or their end"
        if occupancy.early:
            yield f"{occupancy.early} waves end without a start, and count as running from cycle 0"
        if occupancy.running:
            yield f"waves incomplete: the trace ends while {occupancy.running} are running"
        elif self._is_cut_short():
            yield "the trace is cut short, so later waves may be missing"
        elif not occupancy.starts and self._clock_pairs < 2:
            yield "the trace holds no wave: it is cut short, or none ran on this shader engine"

    def _is_cut_short(self) -> bool:
        is_gfx9 = self.generation is GFX9
        # On gfx9 software adds the header, and reads the clock at both ends or at neither.
        written_bytes = self.trace.path.stat().st_size - (HEADER_BYTES if is_gfx9 else 0)
        return written_bytes % BLOCK_BYTES != 0 or (is_gfx9 and self._clock_pairs == 1)


def _decode_rdna(stream: _Stream) -> Iterator[Record]:
    for _, _, records in stream.chunks():
        yield from records
    yield from stream.closing_records()
    reason = (
        f"instructions were not decoded: on gfx{stream.trace.gfxip} the built-in decoder reads "
        f"only wave starts and ends, into occupancy. {USE_AMD}"
    )
    for view in ("waves", "wave_instructions", "wave_states"):
        yield Remark(reason, view)


def _decode_gfx9(stream: _Stream, cu: int, disassembly: Disassembly) -> Iterator[Record]:
    origin, limits = stream.trace.origin, stream.limits
    stitcher = Stitcher(disassembly, stream.markers)

    def finished(batch: Batch) -> WaveBatch:
        limits.seconds_left(origin)
        lines = stitcher.lines_of(*batch)
        result = rows_of(cu, *batch, lines, stitcher.program.lines)
        limits.require_tokens(origin, int(result.waves["instructions"].max(initial=0)))
        return result

    with closing(TracedWaves(cu, origin, limits)) as waves:
        for tokens, entries, records in stream.chunks():
            yield from records
            yield from map(finished, waves.take(tokens, entries))
        yield from map(finished, waves.finish())
    yield from stream.closing_records()
    if waves.unannounced:
        yield Remark(f"{waves.unannounced} traced waves were already running when first seen")
    if waves.stray_tokens:
        yield Remark(f"{waves.stray_tokens} instruction tokens fit no wave and were passed over")
    if stitcher.irregular:
        yield Remark(f"{stitcher.irregular} instructions have a token missing or out of order")
    if stitcher.mismatches:
        yield Remark(
            f"the trace stops following the disassembly at {stitcher.mismatches} points: "
            "either it is damaged, or this is not the code that ran"
        )


def _hardware_clock_pairs(tokens: Tokens, generation: TokenFormat) -> Array:
    _, time, bits = tokens.of_kind(TokenKind.REALTIME)
    rows = np.empty(len(bits), CLOCK_PAIR)
    rows["time"], rows["realtime"] = time, generation.realtime.of(bits)
    return rows


def _counter_samples(tokens: Tokens) -> Array:
    _, time, bits = tokens.of_kind(TokenKind.COUNTERS)
    rows = np.empty(len(bits), COUNTER_SAMPLE)
    if len(rows):
        # Compute units sample together, then report one after another, a tick apart.
        rows["time"] = time - TICK * at.GFX9_WAVE.cu.of(bits)
        rows["cu"], rows["bank"] = _cu_of(bits), at.COUNTER_BANK.of(bits)
        rows["values"] = np.column_stack([field.of(bits) for field in at.COUNTER_VALUES])
    return rows


def _shader_data(tokens: Tokens) -> Array:
    _, time, bits = tokens.of_kind(TokenKind.SHADER_DATA)
    rows = np.zeros(len(bits), SHADER_DATA)
    if len(rows):
        rows["time"], rows["value"], rows["cu"] = time, at.SHADER_DATA_VALUE.of(bits), _cu_of(bits)
        rows["simd"], rows["slot"] = at.GFX9_WAVE.simd.of(bits), at.GFX9_WAVE.slot.of(bits)
    return rows


def _cu_of(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    return at.GFX9_WAVE.array.of(bits) << ARRAY_BIT | at.GFX9_WAVE.cu.of(bits)
