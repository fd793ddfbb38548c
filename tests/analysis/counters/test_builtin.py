"""The built-in metrics. Each expected value is worked out from the kernel that it describes."""

import json
import shutil

import pyarrow as pa
import pytest

from roclake.analysis.counters import ROLLUPS
from roclake.analysis.counters.builtin.formulas import (
    ROWS_AT_ONCE,
    VARIABLES,
    counter_names,
    formulas_for,
)
from roclake.analysis.rollup_registry import compute_rollups
from roclake.lake.parquet import TableFile
from roclake.schema.facts import Facts
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Kernel, Process, write_csv

US = 1000
GPUS = {
    "gfx90a": ("AMD Instinct MI250X", 110, 1, 1700),
    "gfx942": ("AMD Instinct MI300X", 304, 8, 2100),
    "gfx950": ("AMD Radeon Graphics", 256, 8, 2400),
    "gfx1100": ("Radeon RX 7900 XTX", 96, 1, 2500),
}
VALU = {
    f"SQ_INSTS_VALU_{operation}_{kind}": count * scale
    for operation, count in (("ADD", 1), ("MUL", 2), ("TRANS", 3), ("FMA", 5))
    for kind, scale in (("F16", 1), ("F32", 10), ("F64", 100))
}


def mfma(**mops):
    return {f"SQ_INSTS_VALU_MFMA_MOPS_{kind}": count for kind, count in mops.items()}


def traffic(prefix, **requests):
    return {f"{prefix}_{name}_sum": count for name, count in requests.items()}


# A 4096-cubed GEMM is 2^37 FLOPs, which the hardware counts in units of 512.
GEMM = mfma(BF16=2**28, F16=3, F32=5, F64=7, I8=11) | VALU
CACHES = {"TCP_TOTAL_CACHE_ACCESSES_sum": 1000, "TCC_REQ_sum": 50, "TCC_HIT_sum": 30}
CACHES |= traffic("TCP_TCC", READ_REQ=100, WRITE_REQ=70, ATOMIC_WITH_RET_REQ=20)
CACHES |= {"TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum": 10, "TCC_MISS_sum": 10}
WRITES = {"WRREQ": 9, "WRREQ_64B": 5}
RECORDED = {
    "gfx90a": traffic("TCC_EA", RDREQ=10, RDREQ_32B=3, **WRITES),
    "gfx942": traffic("TCC_EA0", RDREQ=10, RDREQ_32B=3, **WRITES)
    | {"TCC_BUBBLE_sum": 6}
    | mfma(F8=13),
    "gfx950": traffic("TCC_EA0", RDREQ=10, RDREQ_32B=3, RDREQ_64B=2, RDREQ_128B=5, **WRITES)
    | {"TCC_BUBBLE_sum": 0}
    | mfma(F8=13, F6F4=17),
}
DURATIONS = {"gfx90a": 1000 * US, "gfx942": 200 * US, "gfx950": 80 * US}


def units(arch):
    """The matrix units are busy for 3/4 of the kernel, the vector units for 1/4, and so on."""
    _, cus, dies, mhz = GPUS[arch]
    cycles = DURATIONS[arch] * mhz / 1000
    shares = {"SQ_ACTIVE_INST_VALU": 1 / 4, "SQ_ACTIVE_INST_SCA": 1 / 8, "TA_TA_BUSY_sum": 1 / 2}
    shares |= {"SQ_VALU_MFMA_BUSY_CYCLES": 4 * 3 / 4, "SQ_WAVE_CYCLES": 8 / 4}
    shares |= {"SQ_LDS_IDX_ACTIVE": 1 / 5, "SQ_LDS_BANK_CONFLICT": 1 / 50}
    counters = {name: share * cycles * cus for name, share in shares.items()}
    return counters | {"GRBM_GUI_ACTIVE": cycles * dies}


def write(folder, kernels, arch="gfx942", pid=4242):
    process = Process(folder / "node", str(pid), pid=pid)
    process.counters(kernels)
    product, cus, dies, mhz = GPUS[arch]
    gpu = {"Agent_Type": "GPU", "Wave_Front_Size": 64, "Num_Xcc": dies, "Cu_Count": cus}
    gpu |= {"Max_Engine_Clk_Fcompute": mhz, "Name": arch, "Product_Name": product}
    rows = [{"Node_Id": n, "Logical_Node_Id": n} | gpu for n in (1, 2)]
    write_csv(process.path("agent_info.csv"), rows)


def counted(name, duration=US, grid=1024, agent=1, **counters):
    return Kernel(name, duration=duration, grid=(grid, 1, 1), agent=agent, counters=counters)


def write_passes(folder):
    """`steady` is launched alike in both passes, though among other kernels and in other times."""
    hits = [counted("steady", TCC_HIT=n, FETCH_SIZE=n) for n in (1, 6)]
    misses = [counted("steady", 5 * US, TCC_MISS=n) for n in (3, 2)]
    hits += [counted("tuned", TCC_HIT=1, FETCH_SIZE=1)] * 2
    misses[:0] = [counted("tuned", TCC_MISS=1)] * 3
    hits += [counted("shuffled", grid=n, TCC_HIT=1, FETCH_SIZE=1) for n in (256, 512)]
    misses += [counted("shuffled", grid=n, TCC_MISS=1) for n in (512, 256)]
    write(folder / "pmc_1", hits, pid=1)
    write(folder / "pmc_2", misses, pid=2)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    top = tmp_path_factory.mktemp("builtin")
    for arch, own in RECORDED.items():
        counters = GEMM | CACHES | own | units(arch)
        write(top / "in" / arch, [counted("gemm", DURATIONS[arch], **counters)], arch)
    write_passes(top / "in/passes")
    for number, (name, values) in enumerate((("TCC_HIT", (1, 9)), ("TCC_MISS", (3, 1))), 1):
        folder = top / f"in/gpus/pmc_{number}"
        on_gpus = [counted("k", agent=n, **{name: value}) for n, value in enumerate(values, 1)]
        write(folder, on_gpus[:: 1 if number == 1 else -1], pid=number)
        for pid, value in enumerate(values, 10 * number):
            write(top / f"in/twins/pmc_{number}", [counted("k", **{name: value})], pid=pid)
    quiet = {"FETCH_SIZE": 1, "WRITE_SIZE": 1, "VALUBusy": 10, "MfmaUtil": 0}
    kernels = [
        counted("waits", **quiet),
        counted("waits", 3 * US, **quiet | {"VALUBusy": 30}),
        counted("streams", **quiet | {"FETCH_SIZE": 4000}),
        counted("adds", **quiet | {"VALUBusy": 90}),
        counted("untimed", 2 * US, **quiet),
        counted("untimed", 0, **quiet | {"FETCH_SIZE": 100}),
    ]
    write(top / "in/bounds", kernels)
    write(top / "in/halved", [counted("k", FETCH_SIZE=1)], "gfx950")
    write(top / "in/radeon", [counted("k", **CACHES)], "gfx1100")
    roclake = Roclake(top / "lake")
    (top / "own.toml").write_text("[counters.definitions]\nl2_hit_rate = 'sum[TCC_HIT_sum]'")
    roclake.ingest(top / "in", "--config", top / "own.toml")
    return roclake


def of_kernel(roclake, workload, kernel, column="value"):
    query = f"FROM kernel_metrics WHERE workload = '{workload}' AND kernel_name = '{kernel}'"
    return {row["metric"]: row[column] for row in roclake.rows(query)}


def of_dispatches(roclake, condition, metric, column="value"):
    return roclake.column(
        f"SELECT {column} FROM dispatch_metrics JOIN captures USING (capture_id) "
        f"WHERE {condition} AND metric = '{metric}' ORDER BY dispatch_id"
    )


@pytest.mark.parametrize(
    ("arch", "own", "peak_tflops"),
    [
        ("gfx90a", {"hbm_read_bytes": 544, "l1_bytes": 64_000, "mfma_flops": 2**37 + 7680}, 191.5),
        (
            "gfx942",
            {"hbm_read_bytes": 928, "l1_bytes": 128_000, "mfma_flops": 2**37 + 14_336}
            | {"mfma_f8_flops": 6656},
            1307.4,
        ),
        (
            "gfx950",
            {"hbm_read_bytes": 864, "l1_bytes": 128_000, "mfma_flops": 2**37 + 23_040}
            | {"mfma_f8_flops": 6656, "mfma_f6f4_flops": 8704},
            2516.6,
        ),
    ],
)
def test_a_gemm_on_each_architecture(made, arch, own, peak_tflops):
    expected = own | {
        "valu_f16_flops": 1024,
        "valu_f32_flops": 10_240,
        "valu_f64_flops": 102_400,
        "valu_flops": 113_664,
        "mfma_bf16_flops": 2 * 4096**3,
        "mfma_f16_flops": 1536,
        "mfma_f32_flops": 2560,
        "mfma_f64_flops": 3584,
        "mfma_i8_ops": 5632,
        "hbm_write_bytes": 448,
        "hbm_bytes": own["hbm_read_bytes"] + 448,
        "l2_bytes": 6400,
        "l1_hit_rate": 0.8,
        "l2_hit_rate": 0.75,
        "lds_bank_conflict_rate": 0.1,
        "valu_busy": 0.25,
        "salu_busy": 0.125,
        "mfma_busy": 0.75,
        "lds_busy": 0.2,
        "memory_unit_busy": 0.5,
        "occupancy": 0.25,
    }
    seconds = DURATIONS[arch] / 1e9
    values = of_kernel(made, arch, "gemm")
    rates = {name: values.pop(name) for name in list(values) if name.endswith("_per_s")}
    per_dispatch = made.rows(
        f"FROM dispatch_metrics JOIN captures USING (capture_id) WHERE workload = '{arch}'"
    )

    assert values == pytest.approx(expected, rel=1e-12)
    assert {row["metric"]: row["value"] for row in per_dispatch} == pytest.approx(values | rates)
    assert rates.pop("active_cycles_per_s") == pytest.approx(GPUS[arch][3] * 1e6)
    assert rates == pytest.approx({n: expected[n.removesuffix("_per_s")] / seconds for n in rates})
    assert of_kernel(made, arch, "gemm", "peak_share")["mfma_bf16_flops_per_s"] == pytest.approx(
        2 * 4096**3 / seconds / (peak_tflops * 1e12), rel=1e-3
    )
    assert set(of_kernel(made, arch, "gemm", "bound").values()) == {"compute"}
    assert set(of_kernel(made, arch, "gemm", "note").values()) == {None}


def test_passes_are_joined_by_kernel_and_launch_order(made):
    steady = "workload = 'passes' AND kernel_name = 'steady'"
    totals = of_kernel(made, "passes", "steady")

    assert of_dispatches(made, steady, "l2_hit_rate") == [1 / 4, 6 / 8]
    assert of_dispatches(made, steady, "hbm_read_bytes") == [1024, 6144]
    assert totals["l2_hit_rate"] == pytest.approx(7 / 12)
    assert totals["hbm_read_bytes_per_s"] == pytest.approx(7168 / 2e-6)


@pytest.mark.parametrize("kernel", ["tuned", "shuffled"])
def test_passes_that_differ_give_null_and_a_note(made, kernel):
    chosen = f"workload = 'passes' AND kernel_name = '{kernel}'"

    assert of_dispatches(made, chosen, "l2_hit_rate") == [None, None]
    assert all(
        "do not match" in note for note in of_dispatches(made, chosen, "l2_hit_rate", "note")
    )
    assert of_kernel(made, "passes", kernel)["l2_hit_rate"] is None
    assert "do not match" in of_kernel(made, "passes", kernel, "note")["l2_hit_rate"]
    assert of_kernel(made, "passes", kernel)["hbm_read_bytes"] == 2048


def test_gpus_are_matched_apart_and_processes_without_ranks_only_in_total(made):
    assert of_dispatches(made, "workload = 'gpus'", "l2_hit_rate") == [1 / 4, 9 / 10]
    assert of_dispatches(made, "workload = 'twins'", "l2_hit_rate") == [None, None]
    assert of_kernel(made, "twins", "k")["l2_hit_rate"] == pytest.approx(10 / 14)


def test_a_join_follows_passes_that_arrive_break_and_leave(roclake, inbox, tmp_path, caplog):
    def joined():
        steady = "kernel_name = 'steady'"
        in_total = of_kernel(roclake, "job", "steady").get("l2_hit_rate")
        return of_dispatches(roclake, steady, "l2_hit_rate"), in_total

    write_passes(inbox / "job")
    shutil.move(inbox / "job/pmc_2", tmp_path / "late")
    roclake.ingest(inbox, "--label", "run=one")
    assert joined() == ([], None)

    shutil.move(tmp_path / "late", inbox / "job/pmc_2")
    roclake.ingest(inbox, "--label", "run=one")
    assert joined() == ([1 / 4, 6 / 8], 7 / 12)

    late = roclake.value("SELECT capture_id FROM captures WHERE pid = 2")
    [file] = roclake.lake.glob(f"tables/counters/*/*/capture_id={late}/*")
    file.write_bytes(b"damaged")
    assert roclake("publish", "--rebuild").exit_code == 0
    assert "were not joined" in caplog.text
    assert joined() == ([], 7 / 12)

    assert roclake("remove", late, "--yes").exit_code == 0
    assert joined() == ([], None)


def test_what_bounds_a_kernel(made):
    def bound(workload, kernel):
        return set(of_kernel(made, workload, kernel, "bound").values())

    assert [bound("bounds", name) for name in ("waits", "streams", "adds")] == [
        {"latency"},
        {"memory"},
        {"compute"},
    ]
    assert bound("passes", "steady") == {None}
    assert of_kernel(made, "bounds", "waits")["valu_busy"] == pytest.approx((0.1 + 3 * 0.3) / 4)


def test_an_invalid_time_spoils_only_its_own_rates(made):
    totals = of_kernel(made, "bounds", "untimed")
    rates = of_dispatches(made, "kernel_name = 'untimed'", "hbm_read_bytes_per_s")

    assert totals["hbm_read_bytes"] == 101 * 1024
    assert totals["hbm_read_bytes_per_s"] == pytest.approx(1024 / 2e-6)
    assert rates == [pytest.approx(1024 / 2e-6), None]


def test_a_doubtful_formula_is_noted_and_another_architecture_gets_nothing(made):
    [note] = of_dispatches(made, "workload = 'halved'", "hbm_read_bytes", "note")
    radeon = made.value("SELECT capture_id FROM captures WHERE workload = 'radeon'")
    refused = made("counters", radeon, "--metrics")

    assert "TCC_EA0_RDREQ_128B" in note
    assert of_dispatches(made, "workload = 'radeon'", "l2_hit_rate") == []
    assert refused.exit_code != 0
    assert "gfx90a, gfx942 or gfx950" in refused.stderr


def test_a_users_definition_may_have_a_built_in_name(made):
    own = "SELECT DISTINCT counter_name, {} FROM {}"
    theirs = [{"counter_name": "l2_hit_rate", "value": 30}]

    assert made.rows(own.format("value", "derived_counters")) == theirs
    assert made.rows(own.format("mean AS value", "kernel_counters WHERE derived")) == theirs
    assert of_dispatches(made, "workload = 'gfx942'", "l2_hit_rate") == [0.75]


def test_the_command_shows_the_metrics(made):
    capture = made.value("SELECT capture_id FROM captures WHERE workload = 'gfx942'")
    listing = made("counters", capture).stdout
    rows = json.loads(made("counters", capture, "--metrics", "--json").stdout)

    assert "TCC_BUBBLE_sum" in listing
    assert "Compute-bound" in listing
    assert "687.2 TFLOP/s" in listing
    assert "708 TFLOP/s, TraceLens" in listing
    assert {row["metric"]: row["value"] for row in rows} == of_kernel(made, "gfx942", "gemm")


def test_any_number_of_dispatches_is_within_the_limits():
    count, inputs = ROWS_AT_ONCE + 1, counter_names() | VARIABLES
    chosen = formulas_for("gfx950", inputs)

    values = chosen.evaluate(chosen.metrics, pa.table(dict.fromkeys(inputs, range(count))))

    assert values["l2_bytes"].tolist() == [128 * n for n in range(count)]


REAL = ("mi200-vcopy-roofline", "mi300x-rounded-times", "../captures/rocprof-compute/mi300x-vcopy")


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    top = tmp_path_factory.mktemp("real")
    roclake = Roclake(top / "lake")
    sources = [(shared / "workloads" / name).resolve() for name in REAL]
    roclake.ingest(*sources, shared / "captures/rocprofv3-csv/gfx90a-multipass")
    return roclake


@pytest.mark.parametrize("name", REAL)
def test_real_captures_give_their_expected_metrics(real, shared, name):
    expected = json.loads((shared / "workloads/expected.json").read_text())[name]["metrics"]
    chosen = f"source LIKE '%/{name.rpartition('/')[2]}'"

    for metric, values in expected.items():
        assert of_dispatches(real, chosen, metric) == pytest.approx(values, rel=2e-6), metric
    if "hbm_read_bytes_per_s" not in expected:
        assert of_dispatches(real, chosen, "hbm_read_bytes_per_s") == []


def test_real_kernels_against_their_peaks(real):
    [mi200] = real.rows(
        "FROM kernel_metrics WHERE run LIKE 'mi200%' AND metric = 'hbm_bytes_per_s'"
    )
    [mi300x] = real.rows("FROM kernel_metrics WHERE run LIKE 'mi300x-v%' AND metric = 'valu_busy'")
    sizes = "counter_name IN ('FETCH_SIZE', 'WRITE_SIZE')"
    passes = of_dispatches(real, "workload = 'gfx90a-multipass'", "hbm_bytes")

    assert mi200["value"] == pytest.approx((25_166_976 + 20_087_168) / 52_640e-9)
    assert (mi200["peak"], mi200["achievable"]) == pytest.approx((1638.4e9, 1388.7948e9), rel=1e-6)
    assert (mi200["achievable_source"], mi200["bound"]) == ("roofline.csv", "memory")
    assert "10.6 times the cycles" in mi300x["note"]
    assert passes == [1024 * real.value(f"SELECT sum(value) FROM counters WHERE {sizes}")]


def test_instances_are_summed_unless_their_sum_was_recorded(tmp_path):
    def rows(name, *values):
        one = {"dispatch_id": 1, "kernel_name": "k", "agent": 1, "counter_name": name}
        return [one | {"instance": n, "value": value} for n, value in enumerate(values)]

    counters = rows("TCC_HIT", 1, 2) + rows("TCC_MISS", 4, 4) + rows("TCC_MISS_sum", 9)
    file = TableFile(TABLES["counters"], tmp_path / "counters")
    table = pa.Table.from_pylist(counters, file.table.file_schema)
    file.append(table.to_batches()[0])
    file.finish()
    files = {"counters": file}

    compute_rollups(files, Facts(), Settings(), tmp_path, ROLLUPS)

    assert files["pass_metrics"].read(["metric", "value"]).to_pylist() == [
        {"metric": "l2_hit_rate", "value": 3 / 12}
    ]
