"""Writes small rocpd databases in each layout, independently of the product's own writer.

    process = Process("3")
    process.kernel("gemm", 2_000, 3_000, call=process.call("hipLaunchKernel", 1_000, 1_500))
    process.save(inbox / "out_results.db")

Times are offsets from ORIGIN_NS. Row ids differ from the OS's ids and from the agents' numbers.
"""

import json
import sqlite3
import uuid
from collections import defaultdict
from contextlib import closing

ORIGIN_NS = 5_000_000_000_000
LAYOUTS = ("3", "3.1.0", "4-timestamps", "4-inline")
MARKER = "MARKER_CORE_RANGE_API"
_AGENT_ROW = 20


class Process:
    def __init__(self, layout="3", *, pid=700, environment=None, seed=0):
        self.layout, self.is_v4 = layout, layout.startswith("4")
        self.guid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{layout} {pid} {seed}"))
        self.tables = defaultdict(list)
        self.add("metadata", tag="schema_version", value="4.0.0" if self.is_v4 else layout)
        self.add("metadata", tag="guid", value=self.guid)
        self.add("info_node", hostname="node-7", release="6.8.0")
        variables = json.dumps(environment or {})
        self.add("info_process", nid=1, pid=pid, command="./train", environment=variables)
        self.add("info_thread", pid=1, tid=pid + 1)
        for number, (kind, name) in enumerate([("CPU", "EPYC"), *[("GPU", "gfx942")] * 2]):
            indexes = {"absolute_index": 2 * number, "logical_index": number}
            self.add("info_agent", id=_AGENT_ROW + number, type=kind, name=name, **indexes)

    def add(self, table, /, **row):
        self.tables[table].append({"id": len(self.tables[table]) + 1} | row)
        return self.tables[table][-1]["id"]

    def once(self, table, /, **row):
        same = (other["id"] for other in self.tables[table] if other == {"id": other["id"]} | row)
        return next(same, None) or self.add(table, **row)

    def string(self, text):
        return self.once("string", string=text)

    def event(self, category, stack=0, parent=0, **more):
        kind = self.once("info_category", name=category) if self.is_v4 else self.string(category)
        ids = {"stack_id": stack, "parent_stack_id": parent, "correlation_id": 0}
        return self.add("event", category_id=kind, **ids, **more)

    def span(self, table, start, end, place=None, /, **row):
        """A time of None is written as 0."""
        place = {"pid": 1, "tid": 1} | (place or {})
        if self.is_v4:
            place = {"track_id": self.once("track", **place)}
        return self.add(
            table, **place, **self._time("start", start), **self._time("end", end), **row
        )

    def call(self, name, start, end, *, category="HIP_RUNTIME_API", parent=0, args=(), **more):
        """Returns its correlation id."""
        stack = 100 + len(self.tables["event"])
        event = self.event(category, stack, parent, **more)
        self.span("region", start, end, name_id=self.string(name), event_id=event)
        for position, (label, value) in enumerate(args):
            self.add("arg", event_id=event, position=position, type="int", name=label, value=value)
        return stack

    def marker(self, text, start, end, name=None):
        message = json.dumps({"message": text})
        return self.call(name or text, start, end, category=MARKER, extdata=message)

    def sample(self, name, time, event):
        track = self.once("track", pid=1, tid=1, name_id=self.string(name))
        return self.add("sample", track_id=track, event_id=event, **self._time("timestamp", time))

    def kernel(self, name, start, end, *, call=0, gpu=1, **more):
        """Returns its event. A name of None leaves it without a symbol."""
        event = self.event("KERNEL_DISPATCH", call, call)
        row = {f"{of}_size_{axis}": 2 for of in ("grid", "workgroup") for axis in "xyz"} | more
        row["kernel_id"] = self.once("info_kernel_symbol", display_name=name) if name else 999
        row["dispatch_id"] = len(self.tables["kernel_dispatch"]) + 1
        place = {"agent_id": _AGENT_ROW + gpu, "queue_id": 3, "stream_id": 0}
        self.span("kernel_dispatch", start, end, place, event_id=event, **row)
        return event

    def copy(self, start, end, size, address=4096):
        row = {"src_agent_id": _AGENT_ROW, "dst_agent_id": _AGENT_ROW + 1, "dst_address": address}
        row["name_id"] = self.string("MEMORY_COPY_HOST_TO_DEVICE")
        self.span("memory_copy", start, end, size=size, event_id=self.event("MEMORY_COPY"), **row)

    def counter(self, name, event, value, **more):
        counter = self.once("info_pmc", name=name, agent_id=_AGENT_ROW + 1)
        self.add("pmc_event", event_id=event, pmc_id=counter, value=value, **more)

    def save(self, path, page_bytes=4096):
        """Saving several processes to one path makes a merged database."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(f"PRAGMA page_size = {page_bytes}; PRAGMA synchronous = OFF; BEGIN")
            for table, rows in self.tables.items():
                names = list({"id": None} | {name: None for row in rows for name in row})
                columns = ["id INTEGER PRIMARY KEY", *(f'"{name}"' for name in names[1:])]
                db.execute(f"CREATE TABLE {self.stored(table)} ({', '.join(columns)})")
                insert = f"INSERT INTO {self.stored(table)} VALUES ({', '.join('?' * len(names))})"
                db.executemany(insert, [list(map(row.get, names)) for row in rows])
        return path

    def stored(self, table):
        return f"rocpd_{table}_{self.guid.replace('-', '_')}"

    def _time(self, column, offset):
        value = 0 if offset is None else ORIGIN_NS + offset
        if self.layout == "4-timestamps":
            return {f"{column}_id": self.add("timestamp", value=value)}
        return {column: value}


def training_step(layout="3", **options):
    """A process with a record of each kind that all layouts share."""
    process = Process(layout, **options)
    step = process.marker("step", 100, 9_000)
    frame = {"program_counter": {"function": "main", "filename": "a.cpp", "line_number": 7}}
    stack = {} if process.is_v4 else {"call_stack": json.dumps({"frames": [frame]})}
    call = process.call("hipLaunchKernel", 200, 300, parent=step, args=[("n", "4")], **stack)
    if process.is_v4:
        counter = process.add("info_pc", function="main", file="a.cpp", line=7)
        process.add("call_stack", event_id=len(process.tables["event"]), pc_id=counter, depth=0)
    gemm = process.kernel("gemm", 1_000, 2_000, call=call)
    process.kernel(None, 3_000, 3_500, gpu=2)
    process.counter("SQ_WAVES", gemm, 10.0)
    process.counter("SQ_WAVES", gemm, 20.0)
    process.copy(4_000, 4_400, 1024, address=-4096)
    allocation = {"type": "ALLOC", "level": "REAL", "size": 64, "address": 8192}
    event = process.event("MEMORY_ALLOCATION")
    process.span("memory_allocate", 50, 60, {"queue_id": 0}, event_id=event, **allocation)
    process.sample(MARKER, 5_000, process.event(MARKER, extdata='{"message":"saved"}'))
    poll = process.event("amd_smi")
    process.sample("power", 6_000, poll)
    process.counter("power", poll, 410.5)
    return process


def with_later_records():
    """A 3.1.0 process with a graph launch, a HIP event, a streamed counter and a PC sample."""
    process = training_step("3.1.0")
    node = process.kernel("softmax", 7_000, 7_100, graph_exec_id=4, graph_node_id=0)
    process.span("graph_launch", 6_500, 6_600, graph_exec_id=4, kernel_dispatch_count=1)
    process.span("hip_event", 7_200, 7_300, name_id=process.string("record"), hip_event_handle=-1)
    sample = process.sample("SPM", 7_050, process.event("SPM"))
    counter = process.add("info_pmc", name="SQ_CYCLES", xcc=2, shader_engine=1, wgp=3)
    process.add("pmc_event", event_id=node, sample_id=sample, pmc_id=counter, value=5.0)
    address = {"code_object_id": 2, "code_object_offset": 64}
    process.add("disassembly_data", **address, instruction="s_waitcnt", comment="a.cpp:9")
    state = {"exec_mask": str(2**64 - 1), "wave_issued": 0, "inst_type": 15, "stall_reason": 3}
    process.add("gpu_pc_sample", timestamp=ORIGIN_NS + 7_060, dispatch_id=3, **address, **state)
    return process
