"""Records an invented PyTorch process as the PyTorch profiler (Kineto) would."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any

from roclake.demo.operators import Dims, Operator

_DISPATCH_NS, _LAUNCH_NS, _GAP_NS, _MEMSET_NS = 9_000, 5_500, 1_500, 5_000
_COMPUTE_STREAM, _RCCL_STREAM = 0, 4
_RCCL_KERNEL = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"
_RCCL_LATENCY_NS, _BUS_BYTES_PER_S = 18_000, 140e9  # three xGMI links to the other GPUs
_FIRST_CORRELATION = 5000
_GPU = {
    "name": "AMD Instinct MI300X",
    "totalGlobalMem": 206_141_652_992,
    "computeMajor": 9,
    "computeMinor": 4,
    "warpSize": 64,
    "numSms": 304,
}


class TorchProcess:
    """One rank with its own GPU. The host runs ahead of the GPU until it synchronizes."""

    def __init__(self, random: Random, host: str, rank: int = 0, world_size: int = 1) -> None:
        self.random, self.host, self.rank, self.world_size = random, host, rank, world_size
        self.pid = self.tid = random.randrange(20_000, 900_000)
        self.cpu_ns = 86_400 * 10**9 + random.randrange(50_000)
        self.free_ns = dict.fromkeys((_COMPUTE_STREAM, _RCCL_STREAM), self.cpu_ns)
        """When each stream has finished all that was launched on it."""
        self._speed = random.gauss(1, 0.004)
        self._events: list[dict[str, Any]] = []
        self._external_ids = itertools.count(1)
        self._correlations = itertools.count(_FIRST_CORRELATION)

    @contextmanager
    def range(
        self, name: str, category: str = "user_annotation", args: dict[str, Any] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield the argument that links a launch to this range."""
        start, link = self.cpu_ns, {"External id": next(self._external_ids)}
        self.cpu_ns += _DISPATCH_NS
        yield link
        self.cpu_ns += _GAP_NS
        self._add(category, name, self.pid, self.tid, start, self.cpu_ns, link | (args or {}))
        self.cpu_ns += _GAP_NS

    def run(self, operator: Operator, slowdown: float = 1) -> None:
        with self.range(operator.name, "cpu_op", _shapes(operator.inputs)) as link:
            if operator.clears_memory:
                launch = self.call("hipMemsetAsync", link)
                self._compute("gpu_memset", "Memset (Device)", _MEMSET_NS, launch)
            sizes = {"grid": [operator.workgroups, 1, 1], "block": [256, 1, 1]}
            launch = self.call("hipLaunchKernel", link, sizes)
            self._compute("kernel", operator.kernel, operator.duration_ns * slowdown, launch)

    def leave_over(self, operators: Sequence[Operator]) -> None:
        """Kernels that were launched before profiling began, and so have no launch call."""
        for correlation, operator in enumerate(operators, _FIRST_CORRELATION - len(operators)):
            args = {"correlation": correlation}
            self._compute("kernel", operator.kernel, operator.duration_ns, args)

    def call(
        self,
        function: str,
        link: dict[str, Any],
        args: dict[str, Any] | None = None,
        until_ns: int = 0,
    ) -> dict[str, Any]:
        """Returns the arguments that tie work on the GPU to this call."""
        start, self.cpu_ns = self.cpu_ns, max(self.cpu_ns, until_ns) + _LAUNCH_NS
        link = link | {"correlation": next(self._correlations)}
        self._add(
            "cuda_runtime", function, self.pid, self.tid, start, self.cpu_ns, link | (args or {})
        )
        return link

    def wait_for_collectives(self) -> None:
        self.call("hipStreamWaitEvent", {})
        self.free_ns[_COMPUTE_STREAM] = max(self.free_ns.values())

    def synchronize(self) -> None:
        self.call("hipDeviceSynchronize", {}, until_ns=max(self.free_ns.values()))

    def occupy(
        self, stream: int, category: str, name: str, start: int, end: int, args: dict[str, Any]
    ) -> None:
        self.free_ns[stream] = end
        place = {"device": self.rank, "stream": stream}
        self._add(category, name, self.rank, stream, start, end, args | place)

    def trace(self) -> str:
        header = {
            "schemaVersion": 1,
            "deviceProperties": [{"id": gpu, **_GPU} for gpu in range(self.world_size)],
            "roctracer_version": 4.1,
            "hip_runtime_version": 60443483,
            "record_shapes": 1,
            "host_name": self.host,
            "distributedInfo": {
                "backend": "nccl",
                "rank": self.rank,
                "world_size": self.world_size,
            },
        }
        return json.dumps(header | {"traceEvents": self._events})

    def _compute(self, category: str, name: str, usual_ns: float, args: dict[str, Any]) -> None:
        start = max(self.cpu_ns, self.free_ns[_COMPUTE_STREAM]) + _GAP_NS
        end = start + round(usual_ns * self._speed * self.random.gauss(1, 0.01))
        self.occupy(_COMPUTE_STREAM, category, name, start, end, args)

    def _add(
        self, category: str, name: str, pid: int, tid: int, start: int, end: int, args: object
    ) -> None:
        where = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self._events.append(where | {"ts": start / 1000, "dur": (end - start) / 1000, "args": args})


def collective(ranks: Sequence[TorchProcess], name: str, elements: int) -> None:
    """An `allreduce` or a `broadcast`. Its kernels wait for the last rank, and end together."""
    facts = {
        "Collective name": name,
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "dtype": "BFloat16",
        "Group size": len(ranks),
        "In split size": "[]",
        "Out split size": "[]",
        "Process Group Name": "0",
        "Process Group Description": "default_pg",
        "Process Group Ranks": str([process.rank for process in ranks]),
    }
    launches = []
    for process in ranks:
        with process.range("record_param_comms", "cpu_op", facts) as link:
            launches.append(process.call("hipExtLaunchKernel", link))
    starts = [max(process.cpu_ns, *process.free_ns.values()) + _GAP_NS for process in ranks]
    bus_bytes = 2 * elements * (2 * (len(ranks) - 1) / len(ranks) if name == "allreduce" else 1)
    latency_ns = _RCCL_LATENCY_NS + 1e9 * bus_bytes / _BUS_BYTES_PER_S
    end = max(starts) + round(latency_ns * ranks[0].random.gauss(1, 0.005))
    for process, start, launch in zip(ranks, starts, launches, strict=True):
        process.occupy(_RCCL_STREAM, "kernel", _RCCL_KERNEL, start, end, launch | facts)


def _shapes(inputs: Sequence[Dims | str]) -> dict[str, Any]:
    return {
        "Input Dims": [() if isinstance(one, str) else one for one in inputs],
        "Input Strides": [() if isinstance(one, str) else _strides(one) for one in inputs],
        "Input type": [_type(one) for one in inputs],
        "Concrete Inputs": [one if isinstance(one, str) else "" for one in inputs],
    }


def _strides(dims: Dims) -> list[int]:
    return [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]


def _type(value: Dims | str) -> str:
    if isinstance(value, tuple):
        return "c10::BFloat16"
    return "ScalarList" if value.startswith("[") else "Scalar" if value else ""
