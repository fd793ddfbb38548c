import pytest

from tests.support.other_profilers import write_compute, write_tables, write_v1_database
from tests.support.rocpd import training_step
from tests.support.rocprofv3 import Process
from tests.support.traces import write_code, write_folder

PACKETS = b"\n\x03\x40\x01\x02" * 5
LOOK_ALIKES = {
    "a_results.pftrace": (PACKETS, "not valid protobuf"),
    "empty.pftrace": (b"", "is empty"),
    "page.xplane.pb": (b"<html>", "does not start like it"),
    "renamed": (PACKETS, "Perfetto"),
    "b_results.OTF2": (b"\x03\x42OTF2\0", "OTF2"),
    "report1.nsys-rep": (b"NVIDIA", "NVIDIA"),
    "metadata": (b"/* CTF 1.8 */", "CTF"),
    "host.xplane.pb": (b"\n\0", "JAX"),
    "timeline.json": (b'{"traceEvents": [{"ph": "B"}]}', "Chrome trace"),
    "hip_api_trace.txt": (b"1:2 3:3 hipMalloc()", "text output"),
    "pcs_trace_1.csv": (b"Dispatch_ID,Timestamp,GPU_ID,PC_Sample,Shader_Engines\n", "PC samples"),
    "kernel_trace.xlsx": (b"PK\3\4", "workbook"),
    "results.xlsx": (b"PK\3\4", "workbook"),
    "hit_rate_counter_collection (1).xlsx": (b"PK\3\4", "workbook"),
    "Copy of 7_memory_allocation_trace.ods": (b"PK\3\4", "workbook"),
    "timestamps - Copy (2).xls": (b"\xd0\xcf", "workbook"),
    **dict.fromkeys(
        (
            *("77_kernel_trace.csv", "78_agent_info.csv", "908_results.json", "a_results.json"),
            *("results.csv", "results.db", "results_9.csv", "pmc_perf.csv", "x.att", "a.tar.gz"),
            "9_kernel_trace copy 2.csv",
        ),
        (bytes(100_000), "zero bytes"),
    ),
    "headless.att": (b"\x10\x28\x85\xfe\x07\0\0\0\0", "does not start like it"),
    "timestamps.csv": (b"", "is empty"),
    "5_results.json": (b"<html>Not found</html>", "does not start like it"),
    "5_hip_api_trace.csv": (b"<html>Not found</html>", "does not start like it"),
    "c_results.json": (b'W2025 done\n{"rocprofiler-sdk-tool":[]}', "Delete the lines above"),
    "torch.json": (b'[rank0] done\n{\n "traceEvents": []}', "Delete the lines above"),
    "long.csv": (b"log\n" * 201 + b"KernelName,BeginNs,EndNs\n", "more than 200 lines"),
    "stats_ui_output_agent_1_dispatch_6.csv": (b"CodeObj,Vaddr\n", "the trace is missing"),
    "captures.7z": (b"7z\xbc\xaf\x27\x1c", "Unpack it"),
    "empty.rpd": (b"", "empty"),
    "stored.rpd": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


def test_a_tokenizer_without_an_ending_is_no_timeline(roclake, inbox):
    pieces = (b"<unk>", b"<s>", b"</s>", b"the", b"of")
    fields = (b"\n%c%b\x15\0\0\0\0" % (len(piece), piece) for piece in pieces)
    (inbox / "9e556afd").write_bytes(b"".join(b"\n%c%b" % (len(f), f) for f in fields))
    assert roclake.ingest(inbox)["captures"] == []


def test_each_look_alike_is_listed_with_what_to_do(roclake, inbox):
    for name, (content, _) in LOOK_ALIKES.items():
        (inbox / name).write_bytes(content)
    write_tables(inbox / "report.sqlite", {"CUPTI_ACTIVITY_KIND_KERNEL": (["start"], [])})
    expected = {name: words for name, (_, words) in LOOK_ALIKES.items()} | {
        "report.sqlite": "NVIDIA"
    }

    roclake.ingest(inbox)

    rows = roclake.rows("SELECT source, reason FROM quarantine")
    reasons = {row["source"].rpartition("/")[2]: row["reason"] for row in rows}
    assert reasons.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in reasons[name]] == []


@pytest.mark.parametrize("name", ["7_results.pftrace", "7_results.otf2"])
def test_a_timeline_of_a_process_that_is_read_is_only_kept(roclake, inbox, name):
    Process(inbox, "7").kernels(["gemm"])
    (inbox / name).write_bytes(PACKETS)

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (1, 0)
    [manifest] = (roclake.lake / "manifests").rglob("*.json")
    assert name in manifest.read_text()


def test_ordinary_files_are_no_look_alikes(roclake, inbox):
    (inbox / "tokenizer.model").write_bytes(PACKETS)
    (inbox / "service.proto").write_text("\n" * 200 + 'syntax = "proto3";\n')
    (inbox / "run.log").write_text('wrote "traceEvents": [ to trace.json\n')
    (inbox / "config.json").write_text('{"schemaVersion": 2, "name": "job"}')
    for name in ("eval_results.json", "42_results.json", "results.json"):
        (inbox / name).write_text('{"loss": 0.5}')
    for name in (
        "results.csv",
        "timestamps.csv",
        "eval_results.xlsx",
        "kernel_trace.py",
        "fsm.att",
    ):
        (inbox / name).write_text("step,loss\n1,0.5\n")
    (inbox / "weights.bin").write_bytes(bytes(1000))
    Process(inbox).agents()
    assert roclake.ingest(inbox)["captures"] == []


def test_a_renamed_database_is_refused_wherever_it_was_cut(roclake, inbox, tmp_path):
    whole = training_step().save(tmp_path / "whole").read_bytes()
    sizes = (16, 99, 100, 4096, 9999, 70_000, len(whole) - 1)
    for size in sizes:
        (inbox / f"cut{size}").write_bytes(whole[:size])
    write_tables(inbox / "notes.db", {"notes": (["text"], [])})

    report = roclake.ingest(inbox)

    assert (report["quarantined"], report["ingested"], report["ignored"]) == (len(sizes), 0, 1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: bytes(len(data)), "zero bytes"), (lambda data: b"log\n" * 300 + data, "200")],
)
def test_a_process_with_an_unreadable_trace_waits_for_it(roclake, inbox, damage, cause):
    process = Process(inbox, "7")
    process.api_calls(["hipLaunchKernel"])
    trace = process.kernels(["gemm"])
    sound = trace.read_bytes()
    trace.write_bytes(damage(sound))

    [refused] = roclake.ingest(inbox)["captures"]
    trace.write_bytes(sound)

    assert refused["reason"].startswith(f"{trace}: ")
    assert cause in refused["reason"]
    assert roclake.ingest(inbox)["ingested"] == 1
    assert roclake.rows("FROM quarantine") == []


def test_downloads_with_one_copy_mark_are_one_process(roclake, inbox):
    for mark in (" (1)", " - Copy", ""):
        process = Process(inbox)
        for path in (process.agents(), process.kernels(["a"]), process.api_calls(["hipFree"])):
            path.rename(path.with_stem(path.stem + mark))

    report = roclake.ingest(inbox)

    assert (len(report["captures"]), report["ingested"], report["ignored"]) == (3, 3, 0)
    assert roclake.column("SELECT count(*) FROM agents GROUP BY capture_id") == [3, 3, 3]


def test_companions_of_a_capture_are_not_refused(roclake, inbox):
    write_v1_database(inbox / "v1" / "results.db")
    (inbox / "v1" / "results.csv").touch()
    (inbox / "v1" / "results.json").touch()
    folder = write_folder(inbox / "trace")
    (folder.parent / f"stats_{folder.name}.csv").write_text("CodeObj,Vaddr\n")
    folder.rename(folder.with_name("before"))

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (2, 0)


def test_remains_of_a_trace_are_refused_even_beside_another(roclake, inbox):
    write_folder(inbox, dispatch=1)
    (inbox / "stats_ui_output_agent_77_dispatch_2.csv").write_text("CodeObj,Vaddr\n")
    write_code(inbox / "ui_output_agent_77_dispatch_3")

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (1, 2)


def test_a_lost_pass_of_rocprof_compute_is_named(roclake, inbox):
    write_compute(inbox)
    (inbox / "SQ_LEVEL_WAVES.csv").write_bytes(bytes(1000))
    roclake.ingest(inbox)
    assert "SQ_LEVEL_WAVES.csv has no header" in str(roclake.value("SELECT warnings FROM captures"))
