"""Further API traces, KFD events, OpenMP instants and unknown kinds, in CSV, JSON and rocpd."""

import json

import pytest

from roclake.export.rocpd import write_rocpd
from roclake.formats.registry import readers
from tests.support import rocpd
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Call, Process, write_csv
from tests.support.rocprofv3_json import handle, tool_json, traced, write_results

MIGRATE = "ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH"


def read_one(folder):
    [read] = read_folder(folder, readers().values())
    return read


def picked(read, view, *names):
    return [tuple(row[name] for name in names) for row in read.rows(view)]


@pytest.mark.parametrize("prefix", ["7001", "my_run", ""])
@pytest.mark.parametrize("api", ["hipfile", "rocshmem", "newlib"])
def test_any_api_trace_belongs_to_its_process(tmp_path, prefix, api):
    process = Process(tmp_path, prefix)
    process.kernels(["gemm"])
    process.api_calls(["read"], api)
    process.stats(["read"], f"{api}_api")
    read = read_one(tmp_path)
    assert read.column("api_calls", "name") == ["read"]
    assert picked(read, "profiler_stats", "kind", "name") == [("api_calls", "read")]


def test_an_api_trace_joins_the_longest_prefix_that_fits(tmp_path):
    for pid, prefix in enumerate(("decode", "decode_fetch"), 7001):
        process = Process(tmp_path, prefix, pid=pid)
        process.kernels([prefix])
        process.api_calls([prefix], "new_lib")
    found = read_folder(tmp_path, readers().values())
    pairs = [(r.column("dispatches", "kernel_name"), r.column("api_calls", "name")) for r in found]
    assert sorted(pairs) == [(["decode"],) * 2, (["decode_fetch"],) * 2]


def test_a_trace_of_an_unknown_kind_is_kept_and_counted(roclake, inbox):
    process = Process(inbox)
    process.kernels(["gemm"])
    process.api_calls(["hipFileRead"], "hipfile")
    write_csv(process.path("fabric_trace.csv"), [{"Link": 1, "Flits": 2}] * 3)
    roclake.ingest(inbox)
    [capture] = roclake.rows("SELECT warnings FROM captures")
    assert capture["warnings"][:1] == [
        "The kind of out_fabric_trace.csv is unknown, so only the raw copy has its 3 records."
    ]


def test_csv_kfd_events_are_not_calls(tmp_path):
    process = Process(tmp_path)
    process.api_calls(["hipMalloc", Call(MIGRATE, 5000, 300, domain="KFD_PAGE_MIGRATE")])
    read = read_one(tmp_path)
    assert read.column("api_calls", "name") == ["hipMalloc"]
    start = process.origin_ns + 5000
    assert picked(read, "kfd_events", "name", "start_ns", "end_ns") == [
        (MIGRATE, start, start + 300)
    ]


def test_json_kfd_events_and_openmp_instants_keep_their_times(tmp_path):
    process = Process(tmp_path)
    tool = tool_json(process, kernels=["gemm"])
    kinds = tool["strings"]["buffer_records"]
    kfd, ompt = len(kinds), len(kinds) + 1
    kinds.append({"kind": "KFD_PAGE_MIGRATE", "operations": [MIGRATE]})
    kinds.append({"kind": "OMPT", "operations": ["omp_thread_begin"]})
    span = {"start_timestamp": 500, "end_timestamp": 800, "dst_agent": handle(1)}
    span |= {"start_address": {"handle": 4096}, "end_address": {"handle": 8192}}
    instant = {"timestamp": 900, "agent_id": handle(2), "address": {"handle": 2**63}}
    tool["buffer_records"]["kfd"] = [{"kind": kfd, "operation": 0} | r for r in (span, instant)]
    tool["buffer_records"]["ompt"] = [traced(Call("", raw_times=(70, 70), tid=1), ompt, 0)]
    write_results(process, [tool])

    read = read_one(tmp_path)

    columns = ("name", "start_ns", "end_ns", "instant", "agent", "dst_agent", "address")
    assert picked(read, "kfd_events", *columns) == [
        (MIGRATE, 500, 800, False, None, 1, 4096),
        (MIGRATE, 900, 900, True, 2, None, 2**63),
    ]
    assert picked(read, "api_calls", "name", "start_ns", "end_ns") == [("omp_thread_begin", 70, 70)]
    assert read.capture.warnings == []


@pytest.mark.parametrize("layout", rocpd.LAYOUTS)
def test_rocpd_kfd_events_and_openmp_instants_keep_their_times(tmp_path, layout):
    process = rocpd.Process(layout)
    details = {"start_address": 4096, "end_address": 12288, "src_agent_id": 20, "dst_agent_id": 21}
    extdata = json.dumps({"kfd": {"record": {"index": 6, "data": details}}})
    process.call(MIGRATE, 500, 800, category="KFD_PAGE_MIGRATE", extdata=extdata)
    process.counter("KFD_PAGE_MIGRATE", len(process.tables["event"]), 8192.0)
    process.sample("omp_thread_begin", 70, process.event("OMPT"))
    process.save(tmp_path / "a" / "out_results.db")
    read = read_one(tmp_path / "a")
    (tmp_path / "b").mkdir()
    version, batches = int(layout[0]), read.batches
    write_rocpd(tmp_path / "b" / "b.db", version, read.capture.facts, lambda v: batches.get(v, ()))

    start, begin = rocpd.ORIGIN_NS + 500, rocpd.ORIGIN_NS + 70
    columns = ("name", "start_ns", "end_ns", "src_agent", "dst_agent", "address", "end_address")
    for found in (read, read_one(tmp_path / "b")):
        assert picked(found, "kfd_events", *columns) == [
            (MIGRATE, start, start + 300, 0, 1, 4096, 12288)
        ]
        assert picked(found, "counter_samples", "timestamp_ns", "value") == [(start, 8192)]
        assert picked(found, "api_calls", "name", "start_ns", "end_ns") == [
            ("omp_thread_begin", begin, begin)
        ]
        assert found.capture.warnings == []


def test_rocpd_records_of_unknown_kinds_are_counted(tmp_path):
    process = rocpd.training_step()
    for time in (10, 20):
        process.sample("link", time, process.event("FABRIC"))
    process.add("nic_transfer", size=1)
    process.save(tmp_path / "out_results.db")
    assert read_one(tmp_path).capture.warnings == [
        "Only the raw copy has 3 records of unknown kinds: "
        "FABRIC samples (2), table rocpd_nic_transfer (1)."
    ]
