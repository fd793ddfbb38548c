"""Fuzzes rocprofv3's readers: `python -m tests.fuzz.fuzz_rocprofv3 csv` (or `json`).

The CSV seeds come in several dialects, so they cover the shared text layer too.
"""

import json
import tempfile
from pathlib import Path

from roclake.formats.rocprofv3 import READERS
from tests.fuzz.driver import Target, main
from tests.support import rocprofv3_json
from tests.support.reading import read_folder
from tests.support.rocprofv3 import ORIGIN_NS, Call, Process, as_converted, write_pc_samples

_ODD_VALUES = (None, True, -1, 0, 2**63, 2**64 - 1, 1.5, "", "x", [], {}, [{}], [None], {"a": []})


def _files(write):
    with tempfile.TemporaryDirectory() as scratch:
        write(Process(scratch, "4242", origin_ns=ORIGIN_NS))
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def _resaved(files, encoding):
    return {
        name: ("title\n" + data.decode().replace('"', "").replace(",", ";").replace(".", ","))
        .replace("\n", "\r\n")
        .encode(encoding)
        for name, data in files.items()
    }


def csv_seeds():
    config = {"rocprofiler-sdk-tool": [{"metadata": {"pid": 4242, "environment": {"A": "b"}}}]}
    direct = [
        _files(lambda p: p.kernels(["gemm<1, 2>", "softmax"])),
        _files(lambda p: (p.kernels(["gemm"]), p.agents(gpus=1))),
        _files(lambda p: (p.kernels(["gemm"]), p.api_calls(["hipLaunchKernel"]))),
        _files(lambda p: p.counters(["gemm", "softmax"])),
        _files(lambda p: p.markers(['step {"bs": 8, "mode": "a,b"}', "two\nlines"])),
        _files(lambda p: p.copies(["HOST_TO_DEVICE"])),
        _files(lambda p: p.allocations(["ALLOCATE", "FREE"])),
        _files(lambda p: (p.stats(["gemm"]), p.stats(["KERNEL_DISPATCH"], "domain"))),
        _files(write_pc_samples),
        _files(lambda p: p.streamed_counters({"SQ_WAVES[XCC: 1, SE: 2, Instance: 3]": 4})),
        _files(lambda p: as_converted(p.api_calls(["hipMalloc", "hipFree"]), ["a-1", "b-2"])),
        _files(lambda p: (p.kernels(["gemm"]), p.counters(["gemm"]), p.api_calls(["a"], "new"))),
        _files(lambda p: p.api_calls([Call("fault", domain="KFD_PAGE_FAULT"), "hipFree"])),
    ]
    with_config = {**direct[5], "4242_config.json": json.dumps(config).encode()}
    return [*direct, with_config, _resaved(direct[0], "utf-16"), _resaved(direct[3], "utf-8-sig")]


def _add_replay_and_kfd(tool):
    tool["callback_records"]["counter_collection"] *= 2
    tool["buffer_records"]["kernel_dispatch"] *= 2
    fault = {"kind": 1, "operation": 0, "timestamp": 5, "address": {"handle": 4096}}
    tool["buffer_records"]["kfd"] = [fault, {"start_timestamp": 6, "end_timestamp": 7}]


def json_seeds():
    def seed(add=None, **records):
        def write(process):
            tool = rocprofv3_json.tool_json(process, gpus=0, **records)
            if add:
                add(tool)
            rocprofv3_json.write_results(process, [tool])

        return _files(write)

    return [
        seed(kernels=["gemm"]),
        seed(rocprofv3_json.add_arguments, calls=["hipMalloc"]),
        seed(markers=["step"]),
        seed(copies=["HOST_TO_DEVICE"]),
        seed(counters=["gemm"]),
        seed(rocprofv3_json.add_allocations),
        seed(rocprofv3_json.add_pc_samples),
        seed(rocprofv3_json.add_streamed_counters),
        seed(rocprofv3_json.add_summary),
        seed(_add_replay_and_kfd, kernels=["gemm"], counters=["gemm"]),
    ]


def mutate_value(rng, data):
    """Keep the syntax sound, so that the fault reaches the reader."""
    document = json.loads(data)
    places, pending = [], [document]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = rng.choice(places)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(_ODD_VALUES)
    return json.dumps(document, separators=(",", ":")).encode()


def _read(folder):
    return read_folder(folder, READERS)


TARGETS = {"csv": Target(csv_seeds(), _read), "json": Target(json_seeds(), _read, mutate_value)}

if __name__ == "__main__":
    main(TARGETS)
