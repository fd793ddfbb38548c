import pytest

from roclake.formats.trace import decoder
from tests.support.att_tokens import LOAD_ADDRESS, Gfx9Trace, Listings, launched

ENTRY, HELPER = 0x1000, 0x2000
VALU, SALU, LDS = "v_mov_b32 v0, 0", "s_mov_b32 s0, 0", "ds_read_b32 v0, v1"


def kernel(*texts, helper=()):
    return Listings({(1, ENTRY): texts, (1, HELPER): helper})


def lines(wave):
    """Each instruction's place in the kernel, or None."""
    return [(address - ENTRY) // 4 if address else None for address in wave.addresses]


def test_a_loop_is_followed_until_its_branch_falls_through(decode):
    code = kernel(SALU, VALU, "s_cbranch_scc1 65534", "s_branch 1", LDS, "s_endpgm")
    steps = ["salu", "valu", "taken", "valu", "not_taken", "taken", "message"]

    decoded = decode(launched().wave(100, steps), code)

    assert lines(decoded.waves[0]) == [0, 1, 2, 1, 2, 3, 5]
    assert decoded.warnings == ""


def test_a_call_goes_where_the_trace_says_and_returns(decode):
    code = kernel(
        "s_swappc_b64 s[30:31], s[4:5]", "s_endpgm", helper=[VALU, "s_setpc_b64 s[30:31]"]
    )
    steps = [LOAD_ADDRESS + HELPER, "valu", LOAD_ADDRESS + ENTRY + 4, "message"]

    [wave] = decode(launched().wave(100, steps), code).waves

    assert wave.addresses == [ENTRY, HELPER, HELPER + 4, ENTRY + 4]


@pytest.mark.parametrize(
    ("text", "step"), [("s_branch 1023", "taken"), ("s_call_b64 s[30:31], 1023", "salu")]
)
def test_a_relative_jump_may_land_in_another_function(decode, text, step):
    [wave] = decode(launched().wave(100, [step, "valu"]), kernel(text, helper=[VALU])).waves

    assert wave.addresses == [ENTRY, HELPER]


def test_addresses_come_back_after_a_call_into_unknown_code(decode):
    code = kernel("s_swappc_b64 s[30:31], s[4:5]", SALU)
    steps = [0x5550_0000, "valu", LOAD_ADDRESS + ENTRY + 4, "salu"]

    assert lines(decode(launched().wave(100, steps), code).waves[0]) == [0, None, None, 1]


def test_a_message_before_a_wait_is_not_taken_for_a_barrier(decode):
    code = kernel("s_sendmsg sendmsg(MSG_INTERRUPT)", "s_nop 0", "s_barrier", VALU)
    steps = ["message", "immediate", "message", "immediate", "valu"]

    [wave] = decode(launched().wave(100, steps), code).waves

    assert wave.categories == ["message", "immediate", "immediate", "valu"]
    assert lines(wave) == [0, 1, 2, 3]


def test_two_tokens_in_the_opposite_order_keep_their_own_lines(decode):
    trace = launched().wave(100, ["lds", "valu", "salu"])

    assert lines(decode(trace, kernel(VALU, LDS, SALU)).waves[0]) == [1, 0, 2]


def test_a_line_that_left_no_token_is_stepped_over_with_a_warning(decode):
    decoded = decode(launched().wave(100, ["valu", "salu", "valu"]), kernel(VALU, LDS, SALU, VALU))

    assert lines(decoded.waves[0]) == [0, 2, 3]
    assert "1 instructions have a token missing" in decoded.warnings


def test_other_code_than_ran_gives_a_warning_and_no_guesses(decode):
    decoded = decode(launched().wave(100, ["valu", "lds", "valu", "valu"]), kernel(*[VALU] * 9))

    assert lines(decoded.waves[0]) == [0, None, None, None]
    assert "not the code that ran" in decoded.warnings


def test_a_branch_not_taken_at_the_end_of_a_listing_leads_nowhere(decode):
    trace = launched().wave(100, ["valu", "not_taken", "valu"])

    assert lines(decode(trace, kernel(VALU, "s_cbranch_scc0 -2")).waves[0]) == [0, 1, None]


def test_without_a_disassembly_instructions_keep_their_category(decode):
    [wave] = decode(launched().wave(100, ["smem", "matrix", "vmem", "taken"])).waves

    assert wave.categories == ["smem", "valu", "vmem", "branch_taken"]
    assert wave.places == [(0, 0)] * 4


def test_lost_data_ends_the_addresses_of_running_waves_only(decode):
    trace = launched().wave(100, ["valu"] * 4).lost(108).wave(200, ["valu"] * 2)

    decoded = decode(trace, kernel(*[VALU] * 9))

    assert [lines(wave) for wave in decoded.waves] == [[0, 1, None, None], [0, 1]]
    assert "data lost" in decoded.warnings


def test_data_lost_inside_a_barrier_ends_the_addresses_too(decode):
    trace = launched().wave(100, ["message", "immediate", "valu"]).lost(104)

    assert lines(decode(trace, kernel("s_barrier", VALU)).waves[0]) == [0, None]


def test_a_trap_is_one_row_and_the_handler_is_left_out(decode):
    trace = launched().start(100).run(104, ["valu", "trap", "lds", "salu"])
    trace.run(300, [LOAD_ADDRESS + ENTRY + 4, "salu"]).end(308)

    [wave] = decode(trace, kernel(VALU, SALU)).waves

    assert wave.rows == [(104, "valu", 0, 4), (108, "context_switch", 0, 196), (304, "salu", 0, 4)]
    assert lines(wave) == [0, None, 1]


def test_a_saved_and_restored_wave_is_one_wave(decode):
    trace = launched().start(100).run(104, ["valu"]).save_context(108)
    trace.start(112, count=66).run(116, ["flat"]).end(120)
    trace.start(800, count=68).run(804, ["flat", LOAD_ADDRESS + ENTRY + 4, "salu"]).end(816)

    decoded = decode(trace, kernel(VALU, SALU))

    [wave] = decoded.waves
    assert wave.rows == [(104, "valu", 0, 4), (112, "context_switch", 0, 700), (812, "salu", 0, 4)]
    assert lines(wave) == [0, None, 1]
    assert [(time, start) for time, *_, start in decoded.occupancy] == [
        *((100, True), (120, False), (800, True), (816, False))
    ]
    assert decoded.warnings == ""


def kernels_started(decoded):
    rows = decoded.samples(decoder.OCCUPANCY, "start", "code_object_id", "address")
    return [tuple(place) for start, *place in rows if start]


def test_an_address_belongs_to_the_code_object_loaded_at_the_time(decode):
    trace = launched(code_object_id=3).wave(100, ["valu"]).unload(200, 3).wave(300, ["valu"])

    decoded = decode(trace.load(400, 2**40 + 1).wave(500, ["valu"]))

    assert kernels_started(decoded) == [(3, ENTRY), (0, LOAD_ADDRESS + ENTRY), (2**40 + 1, ENTRY)]


def test_a_code_object_may_be_announced_after_its_first_wave(decode):
    trace = Gfx9Trace().greet().dispatch(0, LOAD_ADDRESS + ENTRY).wave(100, ["valu"])

    [wave] = decode(trace.load(200, 1, before_trace=True), kernel(VALU)).waves

    assert wave.places == [(1, ENTRY)]


def test_register_writes_mean_nothing_before_the_profilers_greeting(decode):
    trace = Gfx9Trace().load(0, 1).dispatch(0, LOAD_ADDRESS + ENTRY).wave(100, ["valu"])

    assert kernels_started(decode(trace)) == [(0, LOAD_ADDRESS + ENTRY)]


def test_each_pipe_launches_its_own_kernel(decode):
    trace = launched().dispatch(0, LOAD_ADDRESS + HELPER, pipe=2)

    decoded = decode(trace.start(100, 0, pipe=2).start(104, 1).end(200, 0).end(200, 1))

    assert kernels_started(decoded) == [(1, HELPER), (1, ENTRY)]
