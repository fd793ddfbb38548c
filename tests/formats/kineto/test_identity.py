import pytest

from roclake.analysis.fleet.history import CaptureSummary
from roclake.analysis.fleet.models import assign_models
from roclake.analysis.gpu_models import model_name
from tests.support.other_profilers import KINETO_HEADER, PID, event, launch, span

GIB = 2**30
H100 = {"name": "NVIDIA H100", "computeMajor": 9, "computeMinor": 0, "warpSize": 32}


def nameless(minor, cus, gib):
    sizes = {"numSms": cus, "totalGlobalMem": gib * GIB - 2**24, "warpSize": 64}
    return {"name": "", "computeMajor": 9, "computeMinor": minor, **sizes}


def header(device, **keys):
    return {"schemaVersion": 1, "deviceProperties": [{"id": 0, **device}] if device else [], **keys}


@pytest.mark.parametrize(
    ("call", "device", "keys", "vendor", "model"),
    [
        ("cudaLaunchKernel", H100, {"cupti_version": 22}, "NVIDIA", "NVIDIA H100"),
        ("cudaLaunchKernel", H100, {"hip_runtime_version": 60443483}, "NVIDIA", "NVIDIA H100"),
        ("cudaLaunchKernel", {"name": "Tesla T4"}, {}, "NVIDIA", "NVIDIA Tesla T4"),
        ("cudaLaunchKernel", {**H100, "name": ""}, {}, "NVIDIA", "NVIDIA sm_90"),
        ("cuLaunchKernel", None, {}, "NVIDIA", "NVIDIA GPU"),
        ("hipLaunchKernel", None, {"cupti_version": 22}, "AMD", None),
        ("hipLaunchKernel", nameless(4, 304, 192), {}, "AMD", "AMD Instinct MI300X"),
        ("hipLaunchKernel", nameless(4, 304, 256), {}, "AMD", "AMD Instinct MI325X"),
        ("hipLaunchKernel", nameless(4, 38, 24), {}, "AMD", "gfx942"),
        ("hipLaunchKernel", nameless(0, 110, 64), {}, "AMD", "AMD Instinct MI250X"),
        ("hipLaunchKernel", nameless(0, 104, 64), {}, "AMD", "gfx90a"),
        ("hipLaunchKernel", nameless(5, 256, 288), {}, "AMD", "gfx950"),
    ],
)
def test_vendor_and_model_follow_the_evidence(read, call, device, keys, vendor, model):
    [trace] = read(launch(0, "k", call), header(device, **keys))
    [agent] = trace.rows("agents")
    described = ("product", "arch", "vendor", "cu_count", "memory_bytes")
    assert (agent["vendor"], model_name(*map(agent.get, described))) == (vendor, model)
    assert trace.column("dispatches", "grid_x") == [2048]
    assert trace.capture.facts.rocm_version is None


@pytest.mark.parametrize(
    ("category", "vendor"),
    [("xpu_runtime", "Intel"), ("mtia_runtime", "Meta"), ("privateuse1_runtime", "Other")],
)
def test_another_back_end_is_not_the_gpu_that_its_host_also_has(read, category, vendor):
    call, kernel = launch(0, "k", "enqueue")
    [trace] = read([{**call, "cat": category}, kernel], header(H100, cupti_version=22))
    assert [(a["vendor"], a["product"]) for a in trace.rows("agents")] == [(vendor, None)]
    assert trace.column("api_calls", "name") == ["enqueue"]


def test_the_rocm_version_is_the_hip_version(read):
    [trace] = read(header={**KINETO_HEADER, "hip_runtime_version": 60443483})
    assert trace.capture.facts.rocm_version == "6.4.43483"


@pytest.mark.parametrize(
    ("worker", "pid", "host"),
    [
        (f"gpu-07_{PID}", PID, "gpu-07"),
        ("resnet_50", PID, None),
        ("rank_0", PID, None),
        ("rank_1", 1, None),
        ("dp0_pp0_tp0_dcp0_ep0_rank0", PID, None),
    ],
)
def test_only_the_default_name_gives_a_host(read, worker, pid, host):
    name = f"{worker}.1758927066581847260.pt.trace.json"
    [trace] = read([event("cpu_op", "mm", span(0), pid)], name=name)
    assert trace.capture.facts.host == host


def settled(*models, label=None):
    blank = CaptureSummary(*[None] * len(CaptureSummary._fields))._replace(
        workload="w", in_baseline=True
    )
    captures = [
        blank._replace(capture_id=str(n), captured_us=n, gpu_model=model, labelled_model=label)
        for n, model in enumerate(models)
    ]
    return [capture.gpu_model for capture in assign_models(captures)]


def test_a_capture_takes_a_model_only_from_its_own_vendor():
    assert settled("NVIDIA H100", None) == ["NVIDIA H100", None]
    assert settled("AMD Instinct MI300X", "NVIDIA GPU") == ["AMD Instinct MI300X", "NVIDIA GPU"]
    both = ["NVIDIA H100", "AMD Instinct MI300X"]
    assert settled(*both, "NVIDIA GPU", None) == both * 2


@pytest.mark.parametrize("label", ["MI300X", "H100", "NVIDIA H100"])
def test_one_label_does_not_join_two_vendors(label):
    nvidia, amd = settled("NVIDIA GPU", "gfx942", label=label)
    assert nvidia.startswith("NVIDIA")
    assert not amd.startswith("NVIDIA")
