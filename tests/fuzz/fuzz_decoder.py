"""Fuzzes the built-in thread-trace decoder: python -m tests.fuzz.fuzz_decoder gfx9|rdna|listing"""

import json

import numpy as np

from roclake.formats.reader import LocalFile
from roclake.formats.trace import decoder
from roclake.formats.trace.decoder import gfxip_of
from roclake.formats.trace.disassembly.listings import read_listing
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureDeferred
from tests.fuzz.driver import Target, main
from tests.support.att_tokens import LOAD_ADDRESS, Listings, RdnaTrace, decode_records, launched

KERNEL = (
    *("s_load_dword s0, s[0:1], 0x0", "s_waitcnt lgkmcnt(0)", "v_mov_b32 v0, 0", "s_barrier"),
    *("global_load_dword v0, v1, off", "s_cbranch_scc1 65532", "s_swappc_b64 s[30:31], s[4:5]"),
    *("s_endpgm", "ds_read_b32 v0, v1", "s_setpc_b64 s[30:31]"),
)
CODE = Listings({(1, 0x1000): KERNEL})
LOOP = ["valu", "message", "immediate", "flat"]
CALL = [LOAD_ADDRESS + 0x1020, "lds", LOAD_ADDRESS + 0x101C]
STEPS = ["smem", "immediate", *LOOP, "taken", *LOOP, "not_taken", *CALL, "message"]


def gfx9_traces():
    plain = launched().clock(0, 10**12).clock(9000, 10**12 + 400).stall(104)
    for number in range(4):
        plain.wave(100 + 2000 * (number // 2), STEPS, number, simd=number)
    eventful = launched().counters(40, 2, 1, [1, 2, 3, 4]).shader_data(44, 7).wave(48, STEPS, 1)
    eventful.start(100).run(104, ["smem", "immediate", "trap", "salu", LOAD_ADDRESS + 0x1008])
    eventful.run(140, [*LOOP, "flat_replay"]).save_context(160).start(164, count=66).end(168)
    eventful.start(200, count=68).run(204, [LOAD_ADDRESS + 0x1014, "not_taken"]).lost(212)
    eventful.end(216).unload(220, 1).load(224, 2**40).wave(300, STEPS, 2)
    return [{"se0.att": bytes(trace)} for trace in (plain, eventful)]


def rdna_traces():
    for gfxip in (10, 11, 12):
        trace = RdnaTrace(gfxip).dispatch(LOAD_ADDRESS)
        for slot in range(8):
            trace.start(1, slot, cu=slot, extended=slot == 3).pause(9).realtime(1000 + slot)
            for delay in range(12):
                trace.vector_instruction(delay % 8)
        for slot in range(8):
            trace.leap(5000).end(2, slot, cu=slot)
        yield {"se0.att": bytes(trace)}


def listings():
    rows = [["; k", 0, 0, "k()", 1, 0x1000, 0, 0, 0, 0]]
    rows += [[text, 0, n + 1, "k.hip:7", 1, 0x1000 + 4 * n, 0] for n, text in enumerate(KERNEL)]
    lines = [f'{row[4]},{row[5]},"{row[0]}",0,"{row[3]}"\n' for row in rows]
    table = "".join(['"CodeObj","Vaddr","Instruction","Hitcount","Source"\n', *lines])
    trace = gfx9_traces()[0]
    return [trace | {"listing": text.encode()} for text in (json.dumps({"code": rows}), table)]


def mutate_bits(rng, data):
    """Flip a few bits, or move a few whole gfx9 words, so that the stream stays in step."""
    if rng.random() < 0.7:
        edited = bytearray(data)
        for _ in range(rng.choice((1, 1, 2, 5))):
            edited[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return bytes(edited)
    source, to = (2 * rng.randrange(4, len(data) // 2) for _ in range(2))
    moved = data[source : source + 2 * rng.randint(0, 12)] * rng.choice((1, 1, 40))
    return data[:to] + moved + data[to + 2 * rng.randint(0, 6) :]


def run(folder, disassembly=CODE):
    path = folder / "se0.att"
    if gfxip_of(path.read_bytes()) is None:
        return []
    try:
        records = list(decode_records(path, disassembly))
    except CaptureDeferred:
        return []
    for record in records:
        if isinstance(record, decoder.WaveBatch):
            require_sound_waves(record)
    batches = [record.rows for record in records if isinstance(record, decoder.Samples)]
    require_alternation(np.concatenate([b for b in batches if b.dtype == decoder.OCCUPANCY]))
    return records


def require_sound_waves(batch):
    waves, rows, states = batch.waves, batch.instructions, batch.states
    assert (waves["instructions"].sum(), waves["states"].sum()) == (len(rows), len(states))
    assert (waves["begin"] >= 0).all()
    assert (waves["end"] >= waves["begin"]).all()
    assert (waves["instructions"] > 0).all()
    assert (rows["time"] >= np.repeat(waves["begin"], waves["instructions"])).all()
    assert ((rows["stall"] >= 0) & (rows["stall"] <= rows["duration"])).all()
    assert (rows["category"] < len(decoder.CATEGORIES)).all()
    assert ((states["duration"] > 0) & (states["state"] > 0) & (states["state"] < 5)).all()


def require_alternation(occupancy):
    running = set()
    for *slot, start in occupancy[["cu", "simd", "slot", "start"]].tolist():
        assert (tuple(slot) in running) != start
        running ^= {tuple(slot)}


class Listed:
    def __init__(self, path):
        self._code = read_listing(LocalFile(path.name, path.name, path, None), Caps())

    def code(self, code_object_id, address):
        return self._code.get(code_object_id)


TARGETS = {
    "gfx9": Target(gfx9_traces(), run, mutate_bits),
    "rdna": Target(list(rdna_traces()), run, mutate_bits),
    "listing": Target(listings(), lambda folder: run(folder, Listed(folder / "listing"))),
}

if __name__ == "__main__":
    main(TARGETS)
