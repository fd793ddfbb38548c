"""A trace has no length and no checksum, so damage must be told from what is in it."""

import random

import pytest

from roclake.support.errors import CaptureRefused
from tests.fuzz.driver import fuzz
from tests.fuzz.fuzz_decoder import TARGETS
from tests.support.att_tokens import Gfx9Trace, RdnaTrace, launched

HEADERS = [bytes(Gfx9Trace())[:8], *(bytes(RdnaTrace(gfxip))[:8] for gfxip in (10, 11, 12))]


def busy_trace():
    trace = launched().clock(0, 10**12).clock(9000, 10**12 + 400)
    return trace.wave(100, ["valu", "salu"] * 60).wave(1000, ["lds"] * 60, slot=3)


def test_a_trace_cut_anywhere_gives_a_warning(decode):
    whole = bytes(busy_trace())

    assert decode(whole).warnings == ""
    for length in range(8, len(whole), 4):
        assert decode(whole[:length]).warnings, length


def test_a_wave_that_outlives_the_trace_ends_with_its_last_instruction(decode):
    decoded = decode(launched().start(100).run(104, ["valu", "salu"]).issue(112))

    [wave] = decoded.waves
    assert (wave.end, wave.categories) == (112, ["valu", "salu", "none"])
    assert "the trace ends while 1 are running" in decoded.warnings


def test_a_lost_end_is_made_up_for_when_the_slot_is_used_again(decode):
    decoded = decode(launched().start(100).run(104, ["valu"]).wave(200, ["salu"]))

    assert [(wave.begin, wave.end) for wave in decoded.waves] == [(100, 108), (200, 208)]
    assert [start for *_, start in decoded.occupancy] == [True, False, True, False]
    assert "1 waves lack their start or their end" in decoded.warnings


def test_a_wave_older_than_the_trace_is_kept_without_addresses(decode):
    decoded = decode(launched().run(100, ["valu"] * 20).end(180))

    assert [len(wave.rows) for wave in decoded.waves] == [20]
    assert decoded.occupancy == [(0, 1, 0, 0, True), (180, 1, 0, 0, False)]
    assert "already running" in decoded.warnings


def test_a_token_that_strays_into_an_empty_slot_makes_no_wave(decode):
    decoded = decode(busy_trace().run(2000, ["valu"], slot=7))

    assert [wave.slot for wave in decoded.waves] == [0, 3]
    assert "fit no wave" in decoded.warnings


def test_steps_that_are_no_instructions_make_no_wave(decode):
    decoded = decode(launched().wave(100, ["flat_replay"]).wave(200, ["valu"]))

    assert [wave.states for wave in decoded.waves] == [[("idle", 4), ("executing", 4)]]


def test_an_impossible_token_is_passed_over_with_a_warning(decode):
    decoded = decode(busy_trace().start(2000, slot=12))

    assert len(decoded.occupancy) == 4
    assert "1 impossible tokens" in decoded.warnings


def test_a_clock_that_runs_backwards_is_damage(decode):
    decoded = decode(busy_trace().token(2000, 1 << 13).token(2000, 1 | 5 << 16, 8))

    assert "impossible" in decoded.warnings


def no_traces():
    rng = random.Random(1)
    yield from (rng.randbytes(size) for size in (5, 24, 56, 120, 1000, 50_000) for _ in range(25))
    yield b'{"traceEvents": [{"name": "gemm", "ts": 1234, "dur": 56}]}' * 200
    yield b"1,2,3,4,5,6,8,9,10\n" * 500
    yield from (bytes([byte]) * 600 for byte in range(256))


@pytest.mark.parametrize("header", HEADERS)
def test_other_bytes_behind_a_header_never_become_waves(decode, header):
    for content in no_traces():
        try:
            decoded = decode(header + content)
        except CaptureRefused:
            continue
        assert (decoded.waves, decoded.occupancy) == ([], []), content[:40]
        assert decoded.warnings


def test_noise_after_a_sound_start_is_refused_with_its_place(decode):
    sound = bytes(launched().wave(100, ["valu"] * 20_000))

    with pytest.raises(CaptureRefused, match=r"stops being a thread trace by byte 120\d\d\d"):
        decode(sound + random.Random(2).randbytes(2000))


@pytest.mark.parametrize("target", ["gfx9", "rdna"])
def test_mutated_traces_load_or_are_refused(target, tmp_path):
    outcomes = fuzz(TARGETS[target], range(600), keep=tmp_path)

    assert outcomes["failed"] == 0
    assert outcomes["loaded"] > 30
    assert outcomes["refused"] > 3
