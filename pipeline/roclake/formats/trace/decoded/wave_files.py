"""The wave files of a decoded folder, read in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from roclake.formats.reader import LocalFile
from roclake.formats.trace import decoder
from roclake.formats.trace.decoded.code_json import CodeListing
from roclake.formats.trace.decoded.json_files import (
    IntegerRows,
    copy_fields,
    load,
    malformed,
    parse_rows,
    rows_under,
)
from roclake.formats.trace.decoder import WaveBatch
from roclake.formats.trace.rows import UNKNOWN_CU
from roclake.settings.caps import Caps

_ROW_LISTS = rows_under("instructions|timeline")
_TOKEN = np.dtype(
    [("time", "i8"), ("category", "u1"), ("stall", "i4"), ("duration", "i4"), ("line", "i8")],
    align=True,
)


@dataclass(frozen=True)
class WaveFile:
    """A wave as filenames.json lists it."""

    simd: int
    slot: int
    file: LocalFile


@dataclass(frozen=True)
class _Wave:
    header: tuple[int, ...]
    instructions: IntegerRows
    states: IntegerRows


def read_waves(files: Iterable[WaveFile], listing: CodeListing, caps: Caps) -> Iterator[WaveBatch]:
    """The waves of one shader engine."""
    pending: list[_Wave] = []
    rows = 0
    for file in files:
        wave = _read_wave(file, caps)
        pending.append(wave)
        rows += max(wave.instructions.count, wave.states.count)
        if rows >= decoder.BATCH_INSTRUCTIONS or len(pending) == decoder.BATCH_WAVES:
            yield _batch(pending, listing)
            pending, rows = [], 0
    if pending:
        yield _batch(pending, listing)


def _read_wave(listed: WaveFile, caps: Caps) -> _Wave:
    document = load(listed.file, caps, _ROW_LISTS)
    wave = document.mapping(document.content.get("wave"), "`wave`")
    begin = document.integer(wave.get("begin"), "`wave.begin`")
    end = document.integer(wave.get("end"), "`wave.end`")
    if end < begin:
        raise malformed(document.origin, f"the wave ends at {end}, before it begins at {begin}")
    cu = UNKNOWN_CU if wave.get("cu") is None else document.integer(wave["cu"], "`wave.cu`", 256)
    instructions = document.rows(wave.get("instructions"), "instructions")
    states = document.rows(wave.get("timeline"), "states")
    caps.require_records(document.origin, "tokens in one wave", instructions.count)
    caps.require_records(document.origin, "states in one wave", states.count, detail=True)
    header = (begin, end, instructions.count, states.count, cu, listed.simd, listed.slot)
    return _Wave(header, instructions, states)


def _batch(waves: list[_Wave], listing: CodeListing) -> WaveBatch:
    tokens = parse_rows([wave.instructions for wave in waves], _TOKEN)
    instructions = copy_fields(tokens, decoder.INSTRUCTION)
    instructions["code_object_id"], instructions["address"] = listing.places_of(tokens["line"])
    return WaveBatch(
        np.array([wave.header for wave in waves], decoder.WAVE),
        instructions,
        parse_rows([wave.states for wave in waves], decoder.STATE),
    )
