"""PyTorch traces of invented training jobs and servers."""

import gzip
import json
from contextlib import contextmanager
from functools import cache
from itertools import count

from tests.support.fleet import night_of

MAIN, AUTOGRAD = 900, 907
RCCL = "ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)"
_origins = count(10**9, 10**8)


class Trace:
    """Times are microseconds. Each kernel starts 10 after its launch, and the CPU waits for it."""

    def __init__(self, rank=None, world_size=None, origin=None):
        self.now = next(_origins) if origin is None else origin
        self.pid = MAIN + (rank or 0)
        self.events, self._ids = [], count(1000)
        self.header = {"schemaVersion": 1, "roctracer_version": 4.1}
        self.header["deviceProperties"] = [{"id": 0, "name": "AMD Instinct MI300X"}]
        if rank is not None:
            self.header["distributedInfo"] = {"rank": rank, "world_size": world_size}

    def event(self, category, name, start, length, tid=MAIN, **args):
        pid, tid = (0, 0) if "stream" in args else (self.pid, tid)
        place = {"pid": pid, "tid": tid, "ts": start, "dur": length}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, "args": args})

    def call(self, name="hipLaunchKernel", tid=MAIN, length=4):
        id = next(self._ids)
        self.event("cuda_runtime", name, self.now, length, tid, correlation=id)
        return id

    def on_gpu(self, name, start, length, correlation, category="kernel", **args):
        self.event(
            category, name, start, length, device=0, stream=0, correlation=correlation, **args
        )

    def kernel(self, name, length, tid=MAIN, **args):
        self.on_gpu(name, self.now + 10, length, self.call(tid=tid), **args)
        self.now += length + 20

    def memset(self, length):
        self.on_gpu(
            "Memset (Device)", self.now + 10, length, self.call("hipMemsetAsync"), "gpu_memset"
        )
        self.now += length + 20

    def leftover(self, name, length, category="kernel"):
        self.on_gpu(name, self.now, length, 1 + len(self.events), category)
        self.now += length

    def collective(
        self, length, name="allreduce", elements=1000, group="0", ranks=(0, 1), out=None
    ):
        facts = {"Collective name": name, "In msg nelems": elements, "dtype": "Float"}
        facts |= {"Out msg nelems": out or elements, "Group size": len(ranks)}
        facts |= {"Process Group Name": group, "Process Group Ranks": str(list(ranks))}
        self.kernel(RCCL, length, **facts)

    def range(self, name, tid=MAIN):
        return self.span("user_annotation", name, tid)

    @contextmanager
    def span(self, category, name, tid=MAIN, **args):
        start = self.now
        self.now += 1
        yield
        self.now += 1
        self.event(category, name, start, self.now - start, tid, **args)

    def write(self, path):
        write_json(path, self.header | {"traceEvents": self.events})


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = json.dumps(document).encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)


def label_night(folder, night, workload="job"):
    folder.mkdir(parents=True, exist_ok=True)
    labels = {"workload": workload, "run": f"night-{night}", "captured_at": night_of(night)}
    lines = (f'{name} = "{value}"' for name, value in labels.items())
    (folder / "roclake.toml").write_text("\n".join(["[labels]", *lines]))
    return folder


def vllm_step(prompts=(), contexts=()):
    """vLLM's annotation for prefills of those lengths, and decodes with that many keys each."""
    new, squares, keys = sum(prompts), sum(n * n for n in prompts), sum(contexts)
    prefill = f"{len(prompts)}(sq{new}sk{new}sqsq{squares}sqsk{squares})"
    decode = f"{len(contexts)}(sq{len(contexts)}sk{keys}sqsq{len(contexts)}sqsk{keys})"
    return f"execute_{new + len(contexts)}_context_{prefill}_generation_{decode}"


@cache
def _real_trace(source):
    """Its header, its events without Python frames, and the ids of its launch calls."""
    header = json.loads(gzip.decompress(source.read_bytes()))
    events = [event for event in header["traceEvents"] if event.get("cat") != "python_function"]
    launched = {e["args"]["correlation"] for e in events if e.get("cat") == "cuda_runtime"}
    return header | {"traceEvents": []}, events, launched


def real_night(source, folder, night, keep_leftovers=True):
    """A copy of a real trace as another night's: the same work, a little later."""
    header, events, launched = _real_trace(source)
    shifted = [
        event | {"ts": event["ts"] + 10**6 * night}
        for event in events
        if event["ph"] == "X"
        and event["cat"] != "cpu_op"
        and (keep_leftovers or event["cat"] != "kernel" or event["args"]["correlation"] in launched)
    ]
    write_json(label_night(folder, night) / "trace.json", header | {"traceEvents": shifted})
    return folder
