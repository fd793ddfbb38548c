import pytest

from tests.support.other_profilers import write_tables
from tests.support.rocpd import training_step
from tests.support.rocprofv3 import Process

PACKETS = b"\n\x03\x40\x01\x02" * 5
LOOK_ALIKES = {
    "a_results.pftrace": (PACKETS, "--output-format rocpd pftrace"),
    "renamed": (PACKETS, "Perfetto"),
    "b_results.OTF2": (b"\x03\x42OTF2\0", "OTF2"),
    "report1.nsys-rep": (b"NVIDIA", "NVIDIA"),
    "metadata": (b"/* CTF 1.8 */", "CTF"),
    "host.xplane.pb": (b"\n\0", "JAX"),
    "timeline.json": (b'{"traceEvents": [{"ph": "B"}]}', "Chrome trace"),
    "hip_api_trace.txt": (b"1:2 3:3 hipMalloc()", "text output"),
    "pcs_trace_1.csv": (b"Dispatch_ID,Timestamp,GPU_ID,PC_Sample,Shader_Engines\n", "PC samples"),
    "kernel_trace.xlsx": (b"PK\3\4", "workbook"),
    "captures.7z": (b"7z\xbc\xaf\x27\x1c", "Unpack it"),
    "empty.rpd": (b"", "empty"),
    "stored.rpd": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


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
    assert roclake.ingest(inbox)["captures"] == []


def test_a_renamed_database_is_refused_wherever_it_was_cut(roclake, inbox, tmp_path):
    whole = training_step().save(tmp_path / "whole").read_bytes()
    sizes = (16, 99, 100, 4096, 9999, 70_000, len(whole) - 1)
    for size in sizes:
        (inbox / f"cut{size}").write_bytes(whole[:size])
    write_tables(inbox / "notes.db", {"notes": (["text"], [])})

    report = roclake.ingest(inbox)

    assert (report["quarantined"], report["ingested"], report["ignored"]) == (len(sizes), 0, 1)
