"""Fuzzes the readers of JAX profiles and Perfetto traces.

Run it as `python -m tests.fuzz.fuzz_protobuf TARGET`; `--help` lists the targets.
"""

from roclake.formats import pftrace, xplane
from roclake.formats.toolkit.protobuf.framing import DELIMITED, field_at
from tests.fuzz.driver import Target, main, mutate
from tests.support.pftrace import LAYOUTS, Pftrace
from tests.support.protobuf import field
from tests.support.reading import read_folder
from tests.support.xplane import Profile

_ODD_VALUES = (0, 1, 2, 3, -1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63), b"", b"\xc0\xff", b"\xff")
_ODD_VALUES += (float("nan"), 1e300)


def _fields(data):
    """Each field's tag and offsets, or nothing if the bytes are not a message."""
    found, at = [], 0
    while at < len(data):
        tag, start, end = field_at(data, at)
        if not 0 <= end <= len(data):
            return []
        found.append((tag, at, start, end))
        at = end
    return found


def mutate_field(rng, data):
    """Keep the lengths around the edit right, so that the fault reaches the reader."""
    if not (fields := _fields(data)):
        return mutate(rng, data)
    [(tag, at, start, end)] = rng.choices(fields, [end - at + 4 for _, at, _, end in fields])
    number, chance = tag >> 3, rng.random()
    if tag & 7 == DELIMITED and chance < 0.85:
        new = field(number, mutate_field(rng, data[start:end]))
    elif rng.random() < 0.3:
        new = data[at:end] * rng.choice((0, 2))
    else:
        new = field(number + (rng.random() < 0.1), rng.choice(_ODD_VALUES))
    return data[:at] + new + data[end:]


def _profiles():
    def gemm(profile):
        profile.module.gemm("c", "bf16[4,2]", "bf16[4,8]", "bf16[8,2]")
        with profile.step("train", 1):
            profile.kernel("k", op="c")

    def graph(profile):
        profile.module.fusion("f.1", "f32[4,5]", "f32[4,7]", inner="dot", fields={30: {1: [1]}})
        profile.kernel("f_1", op="command_buffer")

    def others(profile):
        fields = {28: "__cudnn$convForward", 16: {4: 1}}
        profile.module.add("c", "custom-call", ["f32[2]"], "f32[2]", "f32[2,3]", fields=fields)
        profile.module.add("a", "all-gather-start", ["f32[8]", "f32[64]"], "f32[8]")
        profile.work("k", kernel_details="", hlo_op="a", program_id=7)

    def transfers(profile):
        profile.work("MemcpyH2D", memcpy_details="size:64")
        profile.work("Memset", memset_details="num_bytes:32")
        memory = {"allocator_name": "GPU_0_bfc", "allocation_bytes": 8, "addr": 1}
        profile.host.add((1, "python"), "MemoryAllocation", 1000, 0, **memory)

    for number, fill in enumerate((gemm, graph, others, transfers)):
        profile = Profile(old=number == 1)
        fill(profile)
        yield {"a.xplane.pb": b"".join(profile.parts())}


def _traces():
    for layout in LAYOUTS:
        kernels, others = Pftrace(layout), Pftrace(layout)
        kernels.kernel("a", (10, 20), 1, SQ_WAVES=2.0)
        kernels.kernel("a", (20, 30), 2, SQ_WAVES=2.0)
        others.call("hipFree", (1, 2), 1)
        if layout == "old":
            others.copy((3, 4), 64)
        elif layout == "new":
            others.sample("ALLOCATE BYTES on Agent [1] (GPU)", 5, 3)
        else:
            others.marker("m", (1, 9))
        yield from ({"1_results.pftrace": trace.encode()} for trace in (kernels, others))


TARGETS = {
    "xplane": Target([*_profiles()], lambda f: read_folder(f, xplane.READERS), mutate_field),
    "pftrace": Target([*_traces()], lambda f: read_folder(f, pftrace.READERS), mutate_field),
}

if __name__ == "__main__":
    main(TARGETS)
