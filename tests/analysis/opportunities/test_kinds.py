"""Each kind of opportunity: a workload that has it, and a clean twin. Times are microseconds."""

import csv

import pytest

from tests.support.cli import Roclake
from tests.support.fleet import write_capture
from tests.support.queued_jobs import ELEMENTWISE, Job, save

US = 1000
ACHIEVABLE_US = 2 * 8192**3 / 708e12 * 1e6


def gemms(length, **options):
    job = Job(model=options.pop("model", "AMD Instinct MI300X"))
    for _ in job.steps():
        job.mm(length, **options)
    return job


def elementwise(in_a_row):
    job = Job()
    for _ in job.steps():
        job.launch("work", 500)
        for functor, length in (("Mul", 20), ("Neg", 30), ("Add", 50)):
            job.launch(ELEMENTWISE.format(functor), length)
            if not in_a_row:
                job.launch("work", 100)
    return job


def launches(kernel_us, host_us=45):
    job = Job()
    for _ in job.steps():
        for _ in range(10):
            job.launch("work", kernel_us)
            job.now += host_us
    return job


def host_work(length, blocks):
    job = Job()
    for _ in job.steps():
        job.launch("work", 1000)
        if blocks:
            job.block()
        job.now += length
        job.launch("work", 1000)
    return job


def copies(stream):
    job = Job()
    for _ in job.steps():
        job.launch("work", 1000)
        job.launch("Memcpy HtoD", 400, stream, category="gpu_memcpy")
    return job


def lost_kernels():
    job = Job()
    for _ in job.steps():
        job.launch("work", 10)
        job.call()
        job.now += 100
    return job


def unrecorded_work():
    job = Job()
    with job.step():
        job.launch("work", 10)
        job.block("hipMemcpyWithStream", at_least=50_000)
        job.launch("work", 50_000)
    return job


def pair(latency, *, late=0, overlapped=False, elements=2**24):
    """Rank 1 computes `late` longer, and rank 0 waits for it in the collective."""
    origin = Job().now
    ranks = [Job(rank, 2, origin=origin + rank) for rank in (0, 1)]
    for rank, job in enumerate(ranks):
        for _ in job.steps():
            job.launch("work", 4000 + late * rank)
            length = latency + late * (1 - rank)
            if overlapped:
                job.all_reduce(length, 1, elements, not_before=job.free[0])
                job.launch("work", 4000)
            else:
                job.all_reduce(length, 0, elements)
    return ranks


def kernels(top, workload, name, length, night=0, scratch=0):
    folder = top / workload / f"night-{night}"
    path = write_capture(folder, {name: length * US}, night, workload=workload).path(
        "kernel_trace.csv"
    )
    rows = list(csv.DictReader(path.read_text().splitlines()))
    with path.open("w") as file:
        writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        resources = {"Scratch_Size": scratch, "VGPR_Count": 96, "Accum_VGPR_Count": 0}
        writer.writerows(row | resources for row in rows)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    top = tmp_path_factory.mktemp("kinds")
    inbox, transposed = top / "inbox", [[1, 8192]] * 2
    outside = gemms(1600)
    outside.mm(9000, size=4000)
    outside.now += 50_000
    outside.launch("work", 10)
    runs = {
        "far": [gemms(4000, strides=transposed)],
        "near": [gemms(1600)],
        "too-fast": [gemms(400)],
        "outside-steps": [outside],
        "fastest": [gemms(200, size=4096)],
        "slower": [gemms(254, size=4096)],
        "about-as-fast": [gemms(210, size=4096)],
        "other-strides": [gemms(254, size=4096, strides=[[1, 4096]] * 2)],
        "other-type": [gemms(254, size=4096, dtype="c10::Half")],
        "other-model": [gemms(200, size=4096, model="AMD Instinct MI325X")],
        "faster-model": [gemms(100, size=4096, model="AMD Instinct MI355X")],
        "fp32": [gemms(9000, dtype="float")],
        "chain": [elementwise(in_a_row=True)],
        "no-chain": [elementwise(in_a_row=False)],
        "launch-bound": [launches(10)],
        "gpu-bound": [launches(200)],
        "sync": [host_work(300, blocks=True)],
        "no-sync": [host_work(300, blocks=False)],
        "stall": [host_work(6000, blocks=False)],
        "copy": [copies(stream=0)],
        "hidden-copy": [copies(stream=1)],
        "lost-kernels": [lost_kernels()],
        "unrecorded": [unrecorded_work()],
        "exposed": pair(1000),
        "overlapped": pair(1000, overlapped=True),
        "straggler": pair(1000, late=2000),
        "slow-link": pair(2500),
        "other-size": pair(2500, elements=2**20),
    }
    for workload, ranks in runs.items():
        save(inbox, workload, *ranks)
    save(inbox, "synthetic", gemms(254, size=4096), synthetic="true")
    kernels(inbox, "spill", "stencil", 1000, scratch=128)
    kernels(inbox, "no-spill", "stencil", 1000)
    kernels(inbox, "new-spill", "stencil", 900)
    kernels(inbox, "new-spill", "stencil", 1000, night=1, scratch=128)
    kernels(inbox, "fp32-by-name", "Cijk_Ailk_Bljk_SB_MT64x64x16", 1000)
    kernels(inbox, "bf16-by-name", "Cijk_Ailk_Bljk_BBS_BH_MT64x64x16", 1000)
    roclake = Roclake(top / "lake")
    roclake.ingest(inbox)
    assert roclake.column("SELECT reason FROM quarantine") == []
    rows = roclake.rows("FROM opportunities")
    assert set(
        roclake.column("SELECT workload FROM captures JOIN window_parts USING (capture_id)")
    ) > set(runs)
    return lambda workload: {row["kind"]: row for row in rows if row["workload"] == workload}


@pytest.mark.parametrize(
    ("workload", "kind", "subject", "side", "gain_us"),
    [
        ("far", "roofline", "aten::mm", "gpu", 4 * (4000 - ACHIEVABLE_US)),
        ("slower", "faster_elsewhere", "aten::mm", "gpu", 4 * 54),
        ("fp32", "fp32_gemm", "aten::mm", "gpu", 4 * (9000 - ACHIEVABLE_US)),
        ("fp32-by-name", "fp32_gemm", "Cijk_Ailk_Bljk_SB_MT64x64x16", "gpu", 3000 * 15 / 16),
        ("chain", "fusion", "MulFunctor, NegFunctor, AddFunctor", "gpu", 4 * (20 + 30)),
        ("spill", "register_spill", "stencil", "gpu", 3000 * 128 / (128 + 4 * 96)),
        ("new-spill", "register_spill", "stencil", "gpu", 3 * 100),
        ("exposed", "exposed_communication", "all_reduce", "gpu", 4 * 1000),
        ("copy", "exposed_copy", "memory copies", "gpu", 4 * 400),
        ("launch-bound", "launch_bound", "kernel launches", "host", 39 * 40 + 3 * 2),
        ("sync", "host_sync", "hipStreamSynchronize", "host", 4 * 305),
        ("stall", "host_stall", "host code", "host", 5005 + 3 * 4012),
    ],
)
def test_a_planted_gain_is_the_only_one_found(fleet, workload, kind, subject, side, gain_us):
    [row] = fleet(workload).values()
    assert (row["kind"], row["subject"], row["side"]) == (kind, subject, side)
    assert row["gain_ns"] == pytest.approx(gain_us * US, rel=0.005)
    assert row["evidence"]
    assert "\n" not in row["advice"]


@pytest.mark.parametrize(
    "workload",
    [
        *("near", "too-fast", "outside-steps", "bf16-by-name", "no-chain", "no-spill"),
        *("fastest", "about-as-fast", "other-strides", "other-type", "other-model", "synthetic"),
        *("gpu-bound", "no-sync", "unrecorded", "lost-kernels", "overlapped", "hidden-copy"),
    ],
)
def test_a_clean_twin_is_silent(fleet, workload):
    assert fleet(workload) == {}


def test_a_stragglers_wait_is_not_also_exposed_communication(fleet):
    found = fleet("straggler")
    assert {kind: row["gain_ns"] / US for kind, row in found.items()} == pytest.approx(
        {"straggler": 4 * 2000 / 2, "exposed_communication": 4 * 1000}
    )
    assert found["straggler"]["subject"] == "rank 1"
    assert "waited 8.00 ms" in found["straggler"]["evidence"]
    assert "20% longer" in found["straggler"]["evidence"]  # 6 ms against a median of 5


def test_a_slow_collective_is_compared_with_others_of_its_size(fleet):
    assert {kind: row["gain_ns"] / US for kind, row in fleet("slow-link").items()} == pytest.approx(
        {"slow_collective": 4 * 1500, "exposed_communication": 4 * 1000}
    )
    assert fleet("other-size").keys() == {"exposed_communication"}


def test_the_share_is_of_the_window(fleet):
    assert fleet("far")["roofline"]["gain_share"] == pytest.approx(1 - ACHIEVABLE_US / 4000)
    assert fleet("exposed")["exposed_communication"]["gain_share"] == pytest.approx(0.2)


def test_evidence_says_whether_a_gain_is_observed_or_estimated(fleet):
    estimate = "Estimate: the gemm formula at the achievable peak (TraceLens)."
    assert fleet("far")["roofline"]["evidence"].endswith(
        f"21% of its datasheet roofline. {estimate}"
    )
    observed = fleet("slower")["faster_elsewhere"]["evidence"]
    assert "254 µs a call, but 200 µs in fastest/night-0" in observed
    assert "Observed" in observed
    assert "profiler's own overhead" in fleet("sync")["host_sync"]["evidence"]
