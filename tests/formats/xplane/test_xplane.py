import gzip
import json
import random
from itertools import accumulate

import pytest

from roclake.formats import xplane
from roclake.formats.toolkit.protobuf import stream
from roclake.formats.xplane import executions, planes
from roclake.support.errors import CaptureRefused
from tests.support.protobuf import field
from tests.support.reading import read_folder
from tests.support.xplane import START_NS, Plane, Profile

TIMELINE = {
    "displayTimeUnit": "ns",
    "metadata": {"highres-ticks": True},
    "traceEvents": [{"ph": "M", "name": "process_name", "args": {"name": "/device:GPU:0"}}],
}
OPERATORS = "SELECT name, calls, direct_ns FROM operator_time ORDER BY name"


def read(profile, folder):
    profile.write(folder / "a.xplane.pb")
    [found] = read_folder(folder, xplane.READERS)
    return found


def training(steps=2, gemm_ns=40_000, **options):
    profile = Profile(gpus=2, **options)
    profile.module.gemm("custom-call.1", "bf16[512,128]", "bf16[512,256]", "bf16[256,128]")
    profile.module.fusion("loop_add_fusion.1", "f32[1000]", "f32[1000]", "bf16[1000]")
    for step in range(steps):
        with profile.step("train", step):
            for gpu in (0, 1):
                profile.kernel("Cijk_a", gemm_ns, op="custom-call.1", gpu=gpu)
                profile.kernel("loop_add_fusion_1.kd", 2000, op="loop_add_fusion.1", gpu=gpu)
    return profile


@pytest.mark.parametrize("old", [False, True])
def test_a_training_job_has_steps_and_operators_on_every_gpu(roclake, inbox, old):
    training(old=old).write(inbox / "llama/plugins/profile/2026_02_02_02_40_00/renamed")

    roclake.ingest(inbox)

    assert roclake.rows(
        "SELECT format, workload, host, epoch_ns(captured_at) ns FROM captures"
    ) == [{"format": "xplane", "workload": "llama", "host": "node1", "ns": START_NS}]
    assert roclake.rows(
        "SELECT kernel_name, start_ns, duration_ns, stream, tid, grid_x, grid_size, lds_bytes "
        "FROM dispatches ORDER BY start_ns LIMIT 1"
    ) == [
        {"kernel_name": "Cijk_a", "start_ns": START_NS + 1100, "duration_ns": 40_000}
        | {"stream": 16, "tid": 583, "grid_x": 1024, "grid_size": 2048}
        | {"lds_bytes": None if old else 512}
    ]
    assert roclake.rows("SELECT gpu_model, total_ns FROM gpu_time") == 2 * [
        {"gpu_model": "AMD Instinct MI300X", "total_ns": 84_000}
    ]
    assert roclake.rows("SELECT name, phase, kernels, gpu_ns FROM steps ORDER BY step") == [
        {"name": f"train step {n}", "phase": "train", "kernels": 4, "gpu_ns": 84_000}
        for n in (0, 1)
    ]
    assert roclake.rows(
        "SELECT category, input_dims, calls, flops, bytes FROM operator_time ORDER BY name"
    ) == [
        {"category": "gemm", "input_dims": "[[512,256],[256,128]]", "calls": 4}
        | {"flops": 4 * 2 * 512 * 256 * 128, "bytes": 4 * 2 * (512 * 256 + 256 * 128 + 512 * 128)},
        {"category": "elementwise", "input_dims": "[[1000],[1000]]", "calls": 4}
        | {"flops": 4 * 1000, "bytes": 4 * 10 * 1000},
    ]
    explanation = roclake("explain", roclake.value("SELECT capture_id FROM captures")).output
    assert "custom-call.1" in explanation
    assert old or "jax.jit" in explanation
    assert "torch" not in explanation.lower()


def test_a_slower_operator_is_detected_over_sessions_of_one_log_folder(roclake, inbox):
    noise = random.Random(0)
    for night in range(12):
        gemm_ns = round(noise.gauss(60_000 if night >= 8 else 40_000, 100))
        profile = training(4, gemm_ns, start_ns=START_NS + night * 86_400 * 10**9)
        profile.write(inbox / f"llama/plugins/profile/{night}/node1.xplane.pb")
    roclake.ingest(inbox)
    found = roclake.rows("SELECT kind, name FROM regressions")
    assert {"kind": "operator", "name": "custom-call.1"} in found
    assert not [one for one in found if "fusion" in one["name"]]


def test_convolutions_fused_gemms_slices_and_collectives(roclake, inbox):
    profile = Profile()
    module, x, w, y = profile.module, "bf16[2,3,8,8]", "bf16[16,3,3,3]", "bf16[2,16,6,6]"
    passes = {"Forward": (y, x, w), "BackwardInput": (x, y, w), "BackwardFilter": (w, x, y)}
    for name, (result, *operands) in passes.items():
        fields = {28: f"__cudnn$conv{name}", 16: {3: 1}}
        module.add(name, "custom-call", [result, "s32[9]"], *operands, fields=fields)
    shapes = ("f32[4,5]", "f32[7,4]", "f32[7,5]")
    module.fusion("gemm_fusion_dot", *shapes, inner="dot", fields={30: {1: [0]}})
    module.fusion("slice", "f32[4]", "f32[4000]", inner="dynamic-slice")
    module.add("all-gather-start", "all-gather-start", ["f32[8]", "f32[64]"], "f32[8]")
    for op in (*passes, "gemm_fusion_dot", "slice"):
        profile.kernel("k", op=op)
    profile.kernel("ncclDevKernel_Generic", op="all-gather-start")
    roclake.ingest(profile.write(inbox / "a.xplane.pb"))

    flops = {row["name"]: row["flops"] for row in roclake.rows("FROM operator_time")}
    assert flops == dict.fromkeys(passes, 2 * (2 * 16 * 6 * 6) * 27) | {
        "gemm_fusion_dot": 2 * 4 * 5 * 7,
        "slice": None,
    }
    assert roclake.rows("SELECT name, bytes FROM collective_calls") == [
        {"name": "all_gather", "bytes": 256}
    ]


@pytest.mark.parametrize("piece_bytes", [150, 700, 2**20])
@pytest.mark.parametrize("kernels", [["a"], ["a", "b"], ["fill", "fill", "a", "b"]])
def test_executions_are_counted_across_batches(tmp_path, monkeypatch, kernels, piece_bytes):
    monkeypatch.setattr(stream, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(planes, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(executions, "_MAX_HELD_ROWS", 8)
    profile, ops = Profile(), ["x", "y", "x", *["z"] * 20, "x"]
    for op in ops:
        for kernel in kernels:
            profile.kernel(kernel, op=op)

    found = read(profile, tmp_path)

    assert found.column("operators", "name") == ops
    assert found.column("dispatches", "operator_id") == [n for n in range(24) for _ in kernels]


def test_kernels_of_a_command_buffer_find_their_fusions(roclake, inbox):
    profile = Profile()
    for name in ("fusion.1", "fusion.2"):
        profile.module.fusion(name, "f32[8]", "f32[8]")
    profile.call("hipGraphLaunch")
    for name, ns in (("fusion_1.kd", 100), ("fusion_2.kd", 200), ("Cijk_a", 400)):
        profile.kernel(name, ns, op="command_buffer", launch=False)
    roclake.ingest(profile.write(inbox / "a.xplane.pb"))
    assert roclake.rows("SELECT name, total_ns FROM operator_time ORDER BY name") == [
        {"name": "command_buffer", "total_ns": 400},
        {"name": "fusion.1", "total_ns": 100},
        {"name": "fusion.2", "total_ns": 200},
    ]


def test_copies_memsets_memory_and_what_is_not_read(tmp_path):
    profile = Profile(gpus=2)
    profile.work("MemcpyH2D", gpu=1, memcpy_details="kind:Unknown size:64 dest:512 async:1")
    profile.work("CopyDeviceToDevice", gpu=1, memcpy_details="kind:Unknown size:0 dest:2")
    profile.work("Memset", memset_details="kind:Unknown num_bytes:32 async:1")
    profile.work("PageFault")
    profile.gpus[0].add((99, "XLA Ops"), "fusion", 1000, 5)
    memory = {"allocator_name": "GPU_1_bfc", "allocation_bytes": 8, "bytes_allocated": 24}
    profile.host.add((1, "python"), "MemoryDeallocation", 1000, 0, **memory)
    profile.host.add((1, "python"), "$main.py:1 f", 1000, 5)
    with profile.step("eval", 3), profile.step("load"):
        pass
    profile.warnings = ["5 events dropped"]

    found = read(profile, tmp_path)

    columns = ("direction", "bytes", "src_agent", "dst_agent")
    assert [tuple(row[c] for c in columns) for row in found.rows("memory_copies")] == [
        ("HOST_TO_DEVICE", 64, None, 1),
        ("DEVICE_TO_DEVICE", None, 1, None),
    ]
    assert found.column("memsets", "bytes") == [32]
    [freed] = found.rows("memory_events")
    assert (freed["device"], freed["bytes"], freed["allocated_bytes"]) == (1, -8, 24)
    assert found.column("markers", "name") == ["load", "step 3"]
    assert found.column("markers", "category") == [None, "eval"]
    assert "5 events dropped" in found.capture.warnings[0]
    assert found.capture.warnings[1].startswith("1 GPU events")
    assert "Python" in found.capture.notes["markers"]


def test_profiles_without_a_start_time_stay_apart(roclake, inbox):
    for host in ("a", "b"):
        training(start_ns=None, host=host).write(inbox / f"{host}.xplane.pb")
    assert roclake.ingest(inbox)["ingested"] == 2


def test_the_timeline_beside_it_is_the_same_capture_even_if_it_comes_first(roclake, inbox):
    timelines = [inbox / "node1.trace.json.gz", inbox / "perfetto_trace.json.gz"]
    for timeline in timelines:
        timeline.write_bytes(gzip.compress(json.dumps(TIMELINE).encode()))
    assert ".xplane.pb" in roclake.ingest(*timelines)["captures"][0]["reason"]

    profile = training().write(inbox / "node1.xplane.pb")
    report = roclake.ingest(timelines[0])

    assert [(one["source"], one["status"]) for one in report["captures"]] == [
        (str(profile), "ingested")
    ]
    assert "kept, but not read" in report["notes"][0]
    assert roclake.rows("FROM quarantine") == []
    [manifest] = (roclake.lake / "manifests").rglob("*.json")
    assert all(timeline.name in manifest.read_text() for timeline in timelines)


def test_every_cut_before_the_last_events_is_refused(tmp_path):
    parts = list(training(steps=1).parts())
    whole = b"".join(parts[:-2])
    for size in (*range(1, len(whole), 23), *map(len, accumulate(parts[:-3]))):
        (tmp_path / "a.xplane.pb").write_bytes(whole[:size])
        with pytest.raises(CaptureRefused, match="cut short"):
            read_folder(tmp_path, xplane.READERS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (field(1, [{1: "token", 2: 0.5}] * 3), "protobuf of another kind"),
        (field(1, [Plane("/host:CPU").encode(), Plane("/device:TPU:0").encode()]), "no GPU"),
        (b"".join(training().parts()) * 2, "lists a GPU twice"),
    ],
    ids=["foreign", "tpu", "joined"],
)
def test_other_protobufs_are_refused_with_their_cause(tmp_path, content, cause):
    (tmp_path / "a.xplane.pb").write_bytes(content)
    with pytest.raises(CaptureRefused, match=cause):
        read_folder(tmp_path, xplane.READERS)


def test_the_record_cap_applies(roclake, inbox):
    training().write(inbox / "a.xplane.pb")
    [refused] = roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "7"})["captures"]
    assert "7 record limit" in refused["reason"]
    assert roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "8"})["ingested"] == 1


def test_a_real_profile_gives_the_expected_figures(roclake, shared):
    expected = json.loads((shared / "workloads/expected.json").read_text())["jax-conv"]
    roclake.ingest(shared / "workloads/jax-conv")
    assert roclake.rows(
        "SELECT sum(calls)::BIGINT AS dispatches, sum(total_ns)::BIGINT AS dispatch_total_ns, "
        "sum(compute_ns)::BIGINT AS profiled_compute_ns FROM gpu_time"
    ) == [{k: expected[k] for k in ("dispatches", "dispatch_total_ns", "profiled_compute_ns")}]
    named = {row.pop("name"): row for row in roclake.rows(OPERATORS) if row["name"]}
    assert named == expected["operators"]
    assert roclake.value("SELECT flops / calls FROM operator_time WHERE name = 'cudnn-conv.1'") == (
        2 * (5120 * 34 * 31 * 53) * (16 * 2 * 2)
    )
