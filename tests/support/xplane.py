"""Writes a JAX profile as XLA's ROCm profiler does. Times are nanoseconds from its start.

profile = Profile()
with profile.step("train", 1):
    profile.kernel("fusion_1.kd", op="fusion.1")
profile.write(folder / "node.xplane.pb")
"""

import itertools
import json
from collections import defaultdict
from contextlib import contextmanager

from tests.support.protobuf import field, message

START_NS = 1_770_000_000_000_000_000
MI300X = {
    "device_vendor": "AMD",
    "clock_rate": 2_100_000,
    "core_count": 304,
    "memory_size": 191 * 2**30,
    "compute_cap_major": 9,
    "compute_cap_minor": 4,
}
DETAILS = " grid:4,2,1 block:256,1,1 private_mem:16 group_mem:512 occ_pct:0"
OLD_DETAILS = "regs:2191500840 static_shared:32462 dynamic_shared:0 grid:4,2,1 block:256,1,1"
MAIN_THREAD, LAUNCH_THREAD = -(2**62) - 5, 583
_LINE_START_NS = 900
_TYPES = {"f32": 11, "bf16": 16, "s32": 4}


class Plane:
    def __init__(self, name, stats=None):
        self.name, self.lines = name, defaultdict(bytearray)
        self._events = defaultdict(itertools.count(1).__next__)
        self._stats = defaultdict(itertools.count(1).__next__)
        self._encoded = {}
        self._own = [self._stat(key, value, 5) for key, value in (stats or {}).items()]

    def add(self, line, name, start, duration, correlation_id=None, **stats):
        """`line` is its id and its name."""
        key = (name, *stats.items())
        if key not in self._encoded:
            encoded = [self._stat(*pair) for pair in stats.items() if pair[1] is not None]
            self._encoded[key] = message({1: self._events[name], 4: encoded})
        event = self._encoded[key] + field(2, (start - _LINE_START_NS) * 1000)
        if correlation_id:
            event += field(4, self._stat("correlation_id", correlation_id))
        self.lines[line] += field(4, event + field(3, duration * 1000 or None))

    def _stat(self, key, value, text_field=7):
        if isinstance(value, int):
            return field(1, self._stats[key]) + field(4, value)
        text = self._stats[value] if text_field == 7 else value
        return message({1: self._stats[key], text_field: text})

    def encode(self):
        lines = [
            message({1: id, 2: name, 3: _LINE_START_NS}) + events
            for (id, name), events in self.lines.items()
        ]
        events, stats = (
            [{1: id, 2: {1: id, 2: name}} for name, id in names.items()]
            for names in (self._events, self._stats)
        )
        return message({2: self.name, 3: lines, 4: events, 5: stats, 6: self._own})


def shape(text):
    """`bf16[8,64]`, or a list of shapes for a tuple."""
    if isinstance(text, list):
        return {2: 13, 4: [shape(part) for part in text]}
    type, _, dims = text.partition("[")
    return {2: _TYPES[type], 3: json.loads(f"[{dims}")}


class Module:
    def __init__(self, name="jit_step", id=7):
        self.name, self.id = name, id
        self._ids, self._entry, self._others = itertools.count(1), [], []

    def add(self, name, opcode, result, *operands, fields=None, body=None):
        """Operands are shapes. `fields` are further ones of the instruction, by number."""
        body = self._entry if body is None else body
        ids = [self.add(f"p{len(body)}", "parameter", each, body=body) for each in operands]
        id = next(self._ids)
        body.append({1: name, 2: opcode, 3: shape(result), 35: id, 36: ids, **(fields or {})})
        return id

    def fusion(self, name, result, *operands, inner="add", fields=None):
        body, id = [], next(self._ids)
        self.add(f"{inner}.{id}", inner, result, *operands, fields=fields, body=body)
        self._others.append({2: body, 5: id})
        return self.add(name, "fusion", result, *operands, fields={38: [id]})

    def gemm(self, name, result, left, right, contracted=1):
        axes = {"lhs_contracting_dimensions": [str(contracted)]}
        config = json.dumps({"gemm_backend_config": {"dot_dimension_numbers": axes}})
        fields = {28: "__cublas$gemm", 43: config}
        return self.add(name, "custom-call", [result, "s32[99]"], left, right, fields=fields)

    def encode(self):
        hlo = {1: {1: self.name, 3: [*self._others, {2: self._entry, 5: 10**6}]}}
        return {1: self.id, 2: {1: self.id, 2: f"{self.name}({self.id})", 5: {1: 1, 6: hlo}}}


class Profile:
    def __init__(self, gpus=1, *, start_ns=START_NS, old=False, host="node1"):
        """An `old` writer names a launch after its kernel, and records no program id."""
        self.start_ns, self.old, self.hostname = start_ns, old, host
        self.gpus = [Plane(f"/device:GPU:{n}", MI300X) for n in range(gpus)]
        self.host, self.module, self.warnings = Plane("/host:CPU"), Module(), []
        self.now, self._correlation = 1000, 0

    def call(self, name):
        self._correlation += 1
        self.host.add((LAUNCH_THREAD, "Host Threads"), name, self.now, 50, self._correlation)
        self.now += 100

    def kernel(self, name, duration=1000, *, op=None, gpu=0, stream=16, launch=True):
        """Without `launch`, it belongs to the last call."""
        if launch:
            self.call(name if self.old else "hipModuleLaunchKernel")
        stats = {"kernel_details": OLD_DETAILS if self.old else DETAILS}
        if op:
            stats |= {"hlo_op": op, "hlo_module": self.module.name}
            stats["program_id"] = None if self.old else self.module.id
        self.work(name, duration, gpu, stream, **stats)

    def work(self, name, duration=1000, gpu=0, stream=16, **stats):
        line = (stream, f"Stream #{stream}(Kernel)")
        self.gpus[gpu].add(line, name, self.now, duration, self._correlation, **stats)
        self.now += duration + 10

    @contextmanager
    def step(self, name, number=None):
        start = self.now
        yield
        self.host.add((MAIN_THREAD, "python"), name, start, self.now - start, step_num=number)
        self.now += 10

    def parts(self):
        """The top-level fields, in the writer's order."""
        yield field(1, {2: "/host:metadata", 4: self.module.encode()})
        for plane in (*self.gpus, self.host):
            yield field(1, plane.encode())
        if self.start_ns:
            yield field(
                1, Plane("Task Environment", {"profile_start_time": self.start_ns}).encode()
            )
        yield message({3: self.warnings, 4: self.hostname})

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            stream.writelines(self.parts())
        return path
