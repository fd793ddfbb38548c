"""Instruction rows and wave states of gfx9, from traces small enough to work out on paper."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roclake.formats.trace import decoder
from roclake.formats.trace.builtin import scanner, waves
from roclake.support.errors import CaptureRefused
from tests.support.att_tokens import launched


def test_a_stall_moves_an_instruction_back_to_its_first_attempt(decode):
    trace = launched().start(100).run(120, ["salu"]).stall(132).run(160, ["valu"]).end(200)

    [wave] = decode(trace).waves

    assert (wave.begin, wave.end) == (100, 200)
    assert wave.rows == [(120, "salu", 0, 4), (132, "valu", 28, 32)]
    assert wave.states == [("idle", 20), ("executing", 12), ("stalled", 28), ("executing", 40)]


def test_a_wait_lasts_from_the_instruction_before_it(decode):
    trace = launched().start(100).run(104, ["smem"]).immediate(500).run(504, ["valu"]).end(508)

    [wave] = decode(trace).waves

    assert wave.rows[1] == (108, "immediate", 396, 396)
    assert wave.states == [("idle", 4), ("executing", 4), ("waiting", 396), ("executing", 4)]


@pytest.mark.parametrize(
    ("name", "simd", "duration"),
    [("flat", 0, 20), ("valu", 0, 16), ("valu", 1, 20), ("salu", 0, 12), ("salu", 1, 16)],
)
def test_an_instruction_token_is_late_by_its_class_and_its_simds_phase(
    decode, name, simd, duration
):
    trace = launched().start(100, simd=simd).issue(104, simd=simd)
    trace.instruction(120, name, simd=simd).end(200, simd=simd)

    assert decode(trace).waves[0].rows == [(104, name, 0, duration)]


def test_instruction_tokens_pair_with_issues_in_order(decode):
    trace = launched().start(100).issue(104).issue(108).immediate(112)
    trace.instruction(112, "salu").instruction(112, "lds").end(116)

    assert decode(trace).waves[0].categories == ["salu", "lds", "immediate"]


def test_a_barrier_is_one_row_from_arrival_to_release(decode):
    trace = launched().start(100).run(104, ["valu", "message"]).immediate(300)

    [wave] = decode(trace.run(304, ["valu"]).end(308)).waves

    assert wave.rows == [(104, "valu", 0, 4), (108, "immediate", 196, 196), (304, "valu", 0, 4)]
    assert ("waiting", 196) in wave.states


def test_the_last_instruction_is_charged_for_the_wait_to_finish(decode):
    trace = launched().start(100).run(104, ["flat"]).run(900, ["message"]).end(912)

    [wave] = decode(trace).waves

    assert wave.rows[-1] == (108, "message", 0, 796)
    assert wave.states[-2:] == [("waiting", 796), ("idle", 8)]


def test_a_replay_stalls_the_access_that_it_repeats(decode):
    trace = launched().start(100).run(104, ["flat", "valu"]).run(400, ["flat_replay", "salu"])

    [wave] = decode(trace.end(408)).waves

    assert wave.rows == [(104, "flat", 296, 300), (108, "valu", 0, 4), (404, "salu", 0, 4)]


def test_a_silence_longer_than_a_delta_is_bridged_by_the_hardware_clock(decode):
    decoded = decode(launched().wave(100, ["valu"]).wave(5_000_000_000, ["salu"]))

    assert [wave.rows for wave in decoded.waves] == [
        [(104, "valu", 0, 4)],
        [(5_000_000_004, "salu", 0, 4)],
    ]
    assert decoded.warnings == ""


def test_other_compute_units_give_occupancy_alone(decode):
    decoded = decode(launched().start(100, 9, cu=7, simd=3).end(140, 9, cu=7, simd=3))

    assert decoded.occupancy == [(100, 7, 3, 9, True), (140, 7, 3, 9, False)]
    [batch] = [record for record in decoded.records if isinstance(record, decoder.WaveBatch)]
    assert len(batch.waves) == 0


def test_counters_and_shader_data_keep_their_values(decode):
    trace = launched().wave(100, ["valu"]).counters(400, 5, 1, [1, 8191, 0, 4242])

    decoded = decode(trace.shader_data(404, 0xDEADBEEF, 7, simd=2, cu=3))

    counters = decoded.samples(decoder.COUNTER_SAMPLE, "time", "cu", "bank", "values")
    assert counters == [(380, 5, 1, [1, 8191, 0, 4242])]
    written = decoded.samples(decoder.SHADER_DATA, "time", "cu", "simd", "slot", "value")
    assert written == [(404, 3, 2, 7, 0xDEADBEEF)]


def test_clock_pairs_survive_a_carry_between_the_words_of_a_reading(decode):
    trace = launched().write(0, 0xC342, 6 | 100_000 << 12).wave(100, ["valu"])

    decoded = decode(trace.clock(40, 7 * 2**32 - 900).clock(800, 7 * 2**32 + 30))

    pairs = decoded.samples(decoder.CLOCK_PAIR, "time", "realtime")
    assert pairs == [(40, 7 * 2**32 - 900), (800, 7 * 2**32 + 30)]
    assert decoder.RealtimeFrequency(100_000_000) in decoded.records


def test_the_token_cap_counts_the_instructions_of_each_wave(decode):
    steps = ["valu", "message", "immediate"] * 5
    trace = launched().wave(100, steps).wave(100, steps, slot=1)

    assert [len(wave.rows) for wave in decode(trace, max_records=10).waves] == [10, 10]
    with pytest.raises(CaptureRefused, match=r"10 tokens in one wave are over the 9 .*RECORDS"):
        decode(trace, max_records=9)


def test_a_wave_far_over_the_cap_is_refused_before_it_fills_the_disk(decode):
    endless = launched().start(100).run(104, ["immediate"] * 40_000)

    with pytest.raises(CaptureRefused, match="16320 tokens in one wave"):
        decode(endless, max_records=100)


def test_the_time_limit_holds(decode):
    with pytest.raises(CaptureRefused, match="decoder_seconds"):
        decode(launched().wave(100, ["valu"]), seconds=1e-9)


STEPS = st.lists(st.sampled_from(["valu", "salu", "lds", "immediate"]), min_size=1, max_size=9)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(STEPS, st.integers(1, 80), st.integers(0, 400)), min_size=1, max_size=12))
def test_interleaved_waves_come_out_whole_however_small_the_buffers(decode, launches):
    trace, expected = launched(), {}
    for number, (steps, repeats, delay) in enumerate(launches):
        simd, slot, begin = number % 4, number // 4, 100 + 4 * delay
        trace.wave(begin, steps * repeats, slot, simd=simd)
        expected[simd, slot] = [(begin + 4 + 4 * n, name) for n, name in enumerate(steps * repeats)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(waves, "HELD_STEPS", 100)
        patch.setattr(waves, "BATCH_STEPS", 50)
        patch.setattr(scanner, "CHUNK_BYTES", 250)
        decoded = decode(trace)

    assert {(w.simd, w.slot): [row[:2] for row in w.rows] for w in decoded.waves} == expected
    for wave in decoded.waves:
        assert sum(duration for _, duration in wave.states) == wave.end - wave.begin
    assert decoded.warnings == ""
