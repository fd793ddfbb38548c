import gzip
import json
import shutil

import pytest

from tests.support import rocprofv3_json as results
from tests.support.rocprofv3 import Copy, Kernel, Process
from tests.support.rocprofv3_json import tool_json, write_results

DISPATCHES = """
    SELECT dispatch_id, kernel_name, agent, start_ns, end_ns, correlation_id, grid_size, pid, tid
    FROM dispatches ORDER BY ALL
"""


def ingest(roclake, source):
    return json.loads(roclake("ingest", source, "--workers", "0", "--json").stdout)


def tuples(roclake, query):
    return [tuple(row.values()) for row in roclake.rows(query)]


def write(form, process, kernels):
    return process.kernels(kernels) if form == "csv" else write_results(process, kernels=kernels)


def test_r01_bytes_that_are_not_utf8_are_replaced_and_counted(roclake, inbox):
    process = Process(inbox)
    tool = tool_json(process, kernels=["gemm"], calls=["hipModuleGetFunction"])
    results.add_arguments(tool, "k\udcc0\udcff")
    assert b"k\xc0\xff" in write_results(process, [tool]).read_bytes()

    roclake.ingest(inbox)

    assert tuples(roclake, "SELECT value FROM api_args WHERE name = 'kname'") == [
        ("k\ufffd\ufffd",)
    ]
    assert tuples(roclake, "SELECT kernel_name FROM dispatches") == [("gemm",)]
    [(warnings,)] = tuples(roclake, "SELECT warnings FROM captures")
    assert any("2 bytes that are not UTF-8" in warning for warning in warnings)


def test_r04_overlapping_dispatches_are_accepted_unchanged(roclake, inbox):
    spans = [(1000, 1000), (1950, 1050), (2100, 100)]
    Process(inbox).kernels([Kernel("gemm", start, duration) for start, duration in spans])
    roclake.ingest(inbox)
    assert tuples(roclake, "SELECT total_ns, union_ns, span_ns FROM gpu_time") == [
        (2150, 2000, 2000)
    ]
    assert tuples(roclake, "SELECT count(*) FROM dispatches WHERE valid_time") == [(3,)]


def test_r10_both_spellings_of_an_agent_give_the_same_rows_and_gpu(roclake, inbox):
    for number, spelling in enumerate(("Agent {}", None)):
        process = Process(inbox / str(number), agent_format=spelling)
        process.agents()
        process.kernels([Kernel("gemm", agent=2)])
    roclake.ingest(inbox)
    query = """
        SELECT kernel_name, agent, type_index, arch
        FROM dispatches JOIN agents USING (capture_id, agent)
    """
    assert tuples(roclake, query) == [("gemm", 2, 1, "gfx942")] * 2


def test_r11_ids_of_two_processes_in_one_folder_do_not_cross(roclake, inbox):
    for pid, name in ((501, "gemm"), (502, "softmax")):
        process = Process(inbox, str(pid), pid=pid)
        kernels = [Kernel(name, counters={"SQ_WAVES": pid})]
        process.kernels(kernels)
        process.counters(kernels)
    roclake.ingest(inbox)
    query = """
        SELECT d.kernel_id, d.kernel_name, d.pid, c.value
        FROM dispatches d JOIN counters c USING (capture_id, dispatch_id) ORDER BY ALL
    """
    assert tuples(roclake, query) == [(1, "gemm", 501, 501), (1, "softmax", 502, 502)]


@pytest.mark.parametrize("form", ["csv", "json"])
def test_r13_zero_and_wrapped_times_are_kept_and_flagged(roclake, inbox, form):
    process = Process(inbox)
    late = process.origin_ns + 500
    faulty = [(0, 0), (late, 0), (late, 2**64 - 1)]
    kernels = ["gemm", *(Kernel("gemm", raw_times=times) for times in faulty)]
    copies = [Copy("HOST_TO_DEVICE", raw_times=(late, 0))]
    if form == "csv":
        process.kernels(kernels)
        process.copies(copies)
    else:
        write_results(process, kernels=kernels, copies=copies)

    roclake.ingest(inbox)

    query = "SELECT valid_time, duration_ns FROM dispatches ORDER BY dispatch_id"
    assert tuples(roclake, query) == [(True, 1000), *[(False, None)] * 3]
    assert tuples(roclake, "SELECT valid_time, duration_ns FROM memory_copies") == [(False, None)]
    assert tuples(roclake, "SELECT span_ns FROM gpu_time") == [(1000,)]


@pytest.mark.parametrize(
    ("form", "packed", "place"),
    [("csv", False, "line 3"), ("json", False, "byte"), ("csv", True, "byte")],
)
def test_r14_a_rank_killed_while_writing_is_quarantined_alone(roclake, inbox, form, packed, place):
    paths = [write(form, Process(inbox, f"rank{n}", pid=600 + n), ["a", "b"]) for n in range(8)]
    data = paths[5].read_bytes()
    paths[5].write_bytes((gzip.compress(data) if packed else data)[:-20])

    report = ingest(roclake, inbox)

    assert (report["ingested"], report["quarantined"]) == (7, 1)
    [(source, reason)] = tuples(roclake, "SELECT source, reason FROM quarantine")
    assert source == str(paths[5])
    assert place in reason
    assert tuples(roclake, "SELECT count(*) FROM dispatches") == [(14,)]


def test_r15_names_with_quotes_commas_and_newlines_come_back_exactly(roclake, inbox):
    names = ['step {"bs": 8, "mode": "a,b"}', "it's, fine", 'ends in "', 'two\n"lines"', 'a","b']
    process = Process(inbox)
    process.markers(names)
    process.kernels(names)
    roclake.ingest(inbox)
    expected = [(name,) for name in names]
    assert tuples(roclake, "SELECT name FROM markers ORDER BY start_ns") == expected
    assert tuples(roclake, "SELECT recorded_name FROM dispatches ORDER BY start_ns") == expected


def test_one_process_in_two_forms_is_one_capture_with_its_statistics(roclake, inbox):
    process = Process(inbox)
    process.agents()
    process.kernels(["gemm", "softmax"])
    process.stats(["gemm", "softmax"])
    write_results(process, kernels=["gemm", "softmax"])

    roclake.ingest(inbox)

    assert tuples(roclake, "SELECT format FROM captures") == [("rocprofv3-json",)]
    assert tuples(roclake, "SELECT count(*) FROM dispatches") == [(2,)]
    assert tuples(roclake, "SELECT verdict FROM coverage") == [("consistent",)]


def test_json_that_arrives_later_and_elsewhere_finds_its_capture(roclake, inbox):
    process = Process(inbox / "csv", "4242")
    kernels = [Kernel("gemm", counters={"SQ_WAVES": 8}), "softmax"]
    process.kernels(kernels)
    process.counters(kernels)
    roclake.ingest(inbox)
    from_csv, ids = roclake.rows(DISPATCHES), roclake.rows("SELECT capture_id FROM captures")

    process.folder = inbox / "json"
    write_results(process, kernels=kernels, counters=kernels)
    roclake.ingest(inbox)

    assert roclake.rows("SELECT capture_id FROM captures") == ids
    assert roclake.rows(DISPATCHES) == from_csv
    assert tuples(roclake, "SELECT sum(value) FROM counters") == [(24,)]


def test_json_left_by_an_earlier_run_does_not_hide_newer_csv(roclake, inbox):
    earlier = Process(inbox)
    write_results(earlier, kernels=["old"])
    Process(inbox, origin_ns=earlier.origin_ns + 2 * results.HOUR_NS).kernels(["new"])
    roclake.ingest(inbox)
    assert tuples(roclake, "SELECT kernel_name FROM dispatches ORDER BY 1") == [("new",), ("old",)]


def test_a_renamed_compressed_copy_is_a_duplicate(roclake, inbox):
    path = Process(inbox).kernels(["gemm"])
    with path.open("rb") as plain, gzip.open(inbox / "KERNELS", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    report = ingest(roclake, inbox)
    assert (report["ingested"], report["duplicate"]) == (1, 1)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_record_cap_is_inclusive(roclake, inbox, monkeypatch, form):
    monkeypatch.setenv("ROCPROF_MAX_RECORDS", "3")
    write(form, Process(inbox, "at"), ["gemm"] * 3)
    write(form, Process(inbox, "over"), ["gemm"] * 4)
    report = ingest(roclake, inbox)
    assert (report["ingested"], report["quarantined"]) == (1, 1)
    assert "ROCPROF_MAX_RECORDS" in roclake.rows("SELECT reason FROM quarantine")[0]["reason"]


def test_a_secret_in_the_config_file_reaches_no_manifest(roclake, inbox):
    process = Process(inbox)
    process.kernels(["gemm"])
    environment = {"HF_TOKEN": "made-up-secret", "RANK": "3"}
    config = {"rocprofiler-sdk-tool": [{"metadata": {"environment": environment}}]}
    process.path("config.json").write_text(json.dumps(config))
    roclake.ingest(inbox)
    assert tuples(roclake, "SELECT rank FROM captures") == [(3,)]
    [manifest] = (roclake.lake / "manifests").rglob("*.json")
    assert "made-up-secret" not in manifest.read_text()
