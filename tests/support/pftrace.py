"""Writes a Perfetto trace as rocprofv3 does, in the layouts `old`, `new` and `converted`."""

import itertools
from collections import defaultdict

from tests.support.protobuf import field, message

BOOT_UNIX_NS = 1_768_000_000_000_000_000
LAYOUTS = ("old", "new", "converted")


class Pftrace:
    def __init__(self, layout="old", pid=4242):
        self.layout, self.data, self.sequence = layout, bytearray(), 2
        self.discarded = 0
        clocks = [{1: 6, 2: 5}, {1: 1, 2: BOOT_UNIX_NS + 5}]
        for fields in ({6: {1: clocks}}, {33: {}}, {45: {1: {3: "6.8.0"}}}, {69: {2: 1}}):
            self.data += field(1, {10: 1, **fields})
        self.clear_names(first=True)
        self.process(pid)

    def packet(self, fields):
        self.data += field(1, {10: self.sequence, **fields})

    def clear_names(self, first=False):
        self._names = [defaultdict(itertools.count(1).__next__) for _ in range(3)]
        self._encoded = {}
        self.packet({13: 1, 42: 1 if first else None})

    def process(self, pid):
        """Later slices belong to this process."""
        self.pid, self.track = pid, 2**63 + 2 * pid
        self.packet({60: {1: self.track + 1, 3: {1: pid, 2: ["./train", "--fast"]}}})
        self.packet({60: {1: self.track, 2: 'STREAM [" 0 "] ', 5: self.track + 1}})
        self.packet({60: {1: self.track}})
        self._encoded = {}

    def _id(self, table, name, new):
        if name not in self._names[table]:
            new[table + 1].append({1: self._names[table][name], 2: name})
        return self._names[table][name]

    def _annotation(self, key, value, new):
        number = {int: 3, float: 5, str: 6}[type(value)]
        return field(4, field(1, self._id(2, key, new)) + field(number, value))

    def slice(self, category, name, times, correlation=0, **annotations):
        new, key = defaultdict(list), (category, name, *annotations.items())
        if key not in self._encoded:
            if self.layout == "converted":
                names = {22: category, 23: name}
            else:
                names = {3: self._id(0, category, new), 10: self._id(1, name, new)}
            shared = {"tid": self.pid} | annotations
            self._encoded[key] = (
                message({**names, 9: 1, 11: self.track})
                + b"".join(self._annotation(*pair, new) for pair in shared.items()),
                message({10: self.sequence, 11: {9: 2, 11: self.track}}),
            )
        begin, end = self._encoded[key]
        begin += self._annotation("begin_ns", times[0], new)
        begin += self._annotation("end_ns", times[1], new)
        begin += self._annotation("corr_id", correlation, new)
        self.packet({8: times[0], 11: begin, 12: dict(new) or None})
        self.data += field(1, end + field(8, times[1]))

    def call(self, name, times, correlation=0):
        kind = {"old": 5, "new": 24, "converted": "HIP_RUNTIME_API"}[self.layout]
        self.slice("hip_api", name, times, correlation, kind=kind)

    def marker(self, name, times):
        kind = {"old": 7, "new": 29, "converted": "MARKER_CORE_RANGE_API"}[self.layout]
        self.slice("marker_api", name, times, kind=kind)

    def kernel(self, name, times, correlation=0, agent=1, queue=1, **counters):
        sizes = {"Scratch_Size": 8, "LDS_Block_Size": 512}
        own = {
            "old": {"private_segment_size": 8, "group_segment_size": 512},
            "new": {**sizes, "queue": queue - 1, "stream_ID": 3, "VGPR_Count": 64},
            "converted": {
                **sizes,
                "kind": "KERNEL_DISPATCH",
                "stream_id": 3,
                "grid_size": "1024 (x=512, y=2, z=1)",
                "workgroup_size": "256 (x=256, y=1, z=1)",
            },
        }[self.layout]
        shared = {"agent": self._agent(agent), "queue": queue}
        shared |= {"grid_size": 1024, "workgroup_size": 256}
        name += " [clone .kd]"
        self.slice("kernel_dispatch", name, times, correlation, **shared | own | counters)

    def copy(self, times, size, correlation=0):
        ends = {"src_agent": self._agent(0), "dst_agent": self._agent(1)}
        name = "MEMORY_COPY_HOST_TO_DEVICE"
        self.slice("memory_copy", name, times, correlation, copy_bytes=size, **ends)

    def sample(self, track_name, time, kibibytes):
        track = len(track_name)
        self.packet({60: {1: track, 2: track_name, 5: self.track + 1, 8: {4: 1024}}})
        self.packet({8: time, 11: {9: 4, 11: track, 30: kibibytes}})

    def _agent(self, number):
        return number if self.layout == "old" else f"Agent-{number}"

    def encode(self):
        return bytes(self.data) + field(1, {10: 1, 35: {1: {18: self.discarded}}})

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.encode())
        return path
