import pytest

from roclake.formats.trace import decoder
from roclake.support.errors import CaptureDeferred
from tests.support.att_tokens import RdnaTrace

pytestmark = pytest.mark.parametrize("gfxip", [10, 11, 12])


def test_starts_and_ends_have_their_place_time_and_kernel(decode, gfxip):
    place = {"array": 1, "cu": 5, "simd": 3}
    trace = RdnaTrace(gfxip).dispatch(0x7F00_1234_5600).leap(1000).start(3, 15, **place)
    trace.vector_instruction(7).pause(19).realtime(123_456).end(5, 15, **place)

    decoded = decode(trace)

    assert decoded.occupancy == [(1003, 133, 3, 15, True), (1034, 133, 3, 15, False)]
    assert set(decoded.samples(decoder.OCCUPANCY, "address")) == {(0x7F00_1234_5600,)}
    assert decoded.samples(decoder.CLOCK_PAIR, "time", "realtime") == [(1029, 123_456)]
    assert decoded.warnings == ""


def test_an_extended_start_is_a_start(decode, gfxip):
    trace = RdnaTrace(gfxip).start(1, 4, extended=True)
    if gfxip == 12:
        trace.token(0xFF, 8)

    decoded = decode(trace.pause(10).end(0, 4))

    assert decoded.occupancy == [(1, 0, 0, 4, True), (11, 0, 0, 4, False)]


def test_evidence_says_that_instructions_were_not_decoded(decode, gfxip):
    decoded = decode(RdnaTrace(gfxip).start(0, 0).vector_instruction(1).end(1, 0))

    notes = {remark.view: remark.text for remark in decoded.remarks}
    assert f"instructions were not decoded: on gfx{gfxip}" in notes["wave_instructions"]
    assert not any(isinstance(record, decoder.WaveBatch) for record in decoded.records)


def test_lost_data_is_reported(decode, gfxip):
    assert "data lost" in decode(RdnaTrace(gfxip).start(0, 0).lost().end(1, 0)).warnings


def test_a_newer_token_format_waits_for_amds_library(decode, gfxip):
    newer = (0x11 | 5 << 7).to_bytes(8, "little") + bytes(RdnaTrace(gfxip))[8:]

    with pytest.raises(CaptureDeferred, match=r"version 5 .* Install AMD's"):
        decode(newer)
