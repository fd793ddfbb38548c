"""Real training and serving traces, against figures that were worked out apart."""

import json

import pytest

from roclake import Lake
from tests.support.torch_jobs import real_night

TRACES = ("qwen-mi300", "qwen-h100", "resnet-train", "mi250-minitoy", "triton")
TRACES += ("sglang-prefill", "vllm-decode", "vllm-mixed")
FUSED = "../captures/kineto/ddp-4rank-fused"

RETIRE = """
import sys
from pipeline.api import archive
from pipeline.ingest.publish import publish
from pipeline.lake.layout import open_lake
from pipeline.model.settings.load import load_settings
settings = load_settings(None, lake=sys.argv[1])
for batch in archive.plan_retirement(settings, sys.argv[2], 0):
    archive.retire_batch(settings, sys.argv[2], batch, archive.Retired())
publish(open_lake(settings), settings)
"""


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "workloads/expected.json").read_text())


@pytest.fixture(scope="module")
def rows(shared, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("workloads") / "lake")
    sources = [shared / "workloads" / name for name in (*TRACES, FUSED)]
    assert not lake.ingest(*sources, workers=0).problems
    return lambda query, name: lake.sql(query, [name.rpartition("/")[2]]).to_pylist()


def within_a_thousandth(rows):
    return [
        {k: pytest.approx(v, rel=1e-3) if isinstance(v, int) else v for k, v in row.items()}
        for row in rows
    ]


@pytest.mark.parametrize("name", TRACES)
def test_compute_time_steps_and_collectives_are_as_expected(rows, expected, name):
    own = "JOIN captures USING (capture_id) WHERE workload = ?"
    wanted = expected[name]
    assert rows(f"SELECT compute_ns FROM gpu_time {own}", name) == within_a_thousandth(
        [{"compute_ns": wanted["profiled_compute_ns"]}]
    )
    query = f"SELECT count(*) AS n, sum(duration_ns)::BIGINT AS ns FROM dispatches {own}"
    assert rows(query, name) == [{"n": wanted["dispatches"], "ns": wanted["dispatch_total_ns"]}]
    query = f"SELECT phase, requests, tokens, gpu_ns FROM steps {own} ORDER BY step"
    assert rows(query, name) == within_a_thousandth(wanted.get("steps", []))
    query = (
        "SELECT name, bytes, group_size, count(*) AS calls, sum(duration_ns)::BIGINT AS total_ns "
        f"FROM collective_calls {own} GROUP BY ALL ORDER BY name, bytes DESC"
    )
    assert rows(query, name) == within_a_thousandth(wanted.get("collectives", []))


def test_four_ranks_give_their_latencies_and_bandwidths(rows, expected):
    wanted = expected[FUSED]["collectives"]
    query = f"SELECT {', '.join(wanted[0])} FROM collective_summary WHERE workload = ? ORDER BY ALL"
    assert rows(query, FUSED) == within_a_thousandth(wanted)
    query = "SELECT max(max_start_skew_ns) AS ns FROM collective_summary WHERE workload = ?"
    assert rows(query, FUSED) == [{"ns": 11_692_428}]


def test_detection_tracks_the_real_step_and_not_the_empty_one(rows):
    query = "SELECT last_ns FROM series WHERE kind = 'step' AND workload = ?"
    assert rows(query, "mi250-minitoy") == [{"last_ns": 9_288_291}]


def test_the_shared_cases_give_their_rows(shared, tmp_path):
    got, wanted = {}, {}
    for case in sorted((shared / "cases").iterdir()):
        expected, lake = (
            json.loads((case / "expected.json").read_text()),
            Lake(tmp_path / case.name),
        )
        lake.ingest(case / "input", workers=0)
        with lake.connect() as connection:
            got[case.name] = connection.execute(expected["sql"]).fetchall()
        wanted[case.name] = [tuple(expected["row"])]
    assert got == wanted


@pytest.fixture
def qwen(shared):
    [path] = (shared / "workloads/qwen-mi300").iterdir()
    return path


def assert_quiet(roclake, trial, nights):
    assert roclake.rows("SELECT summary FROM regressions") == []
    assert roclake.column("SELECT runs FROM series WHERE kind = 'gpu_time'") == [nights]
    assert roclake("check", trial, "--workload", "job").exit_code == 0


def test_nights_with_and_without_leftovers_raise_nothing(roclake, inbox, tmp_path, qwen):
    for night in range(11):
        real_night(qwen, inbox / str(night), night, keep_leftovers=night >= 8)
    roclake.ingest(inbox)
    assert_quiet(roclake, real_night(qwen, tmp_path / "trial", 20), 11)


def test_nights_read_by_the_first_release_meet_new_ones_quietly(
    roclake, inbox, tmp_path, qwen, release
):
    for night in range(8):
        real_night(qwen, inbox / str(night), night)
    release(roclake.lake, "ingest", inbox, "--workers", 0)
    trial = real_night(qwen, tmp_path / "trial", 20)
    # Leftovers have no launch call, and so had shapes of their own.
    ids = "SELECT series_id FROM series WHERE kind != 'shape'"
    series = release(roclake.lake, "sql", ids, "--format", "json")
    assert "roclake publish" in roclake("check", trial, "--workload", "job").output
    roclake("publish")
    assert_quiet(roclake, trial, 8)

    for night in range(8, 11):
        real_night(qwen, inbox / str(night), night)
    roclake.ingest(*(inbox / str(night) for night in range(8, 11)))
    assert roclake.column("SELECT reader_version FROM captures ORDER BY 1") == [1] * 8 + [2] * 3
    assert_quiet(roclake, trial, 11)
    assert roclake.column("SELECT DISTINCT total_ns FROM gpu_time") == [29_743_178]
    assert set(roclake.column(ids)) == {row["series_id"] for row in json.loads(series.stdout)}


def test_archived_results_of_the_first_release_keep_series_of_their_own(
    roclake, inbox, tmp_path, qwen, release
):
    for night in range(8):
        real_night(qwen, inbox / str(night), night)
    release(roclake.lake, "ingest", inbox, "--workers", 0)
    release.python(RETIRE, roclake.lake, tmp_path / "cold")
    roclake.ingest(*(real_night(qwen, inbox / str(night), night) for night in range(8, 11)))
    assert roclake.rows("SELECT summary FROM regressions") == []
    query = "SELECT basis, runs, last_ns FROM series WHERE kind = 'gpu_time' ORDER BY ALL"
    assert roclake.rows(query) == [
        {"basis": "run", "runs": 3, "last_ns": 29_743_178},
        {"basis": "superseded", "runs": 8, "last_ns": 43_062_042},
    ]


OPERATOR_TIME = "operator_time JOIN captures USING (capture_id) WHERE workload = ?"


@pytest.mark.parametrize("name", TRACES)
def test_operators_and_shapes_are_as_expected(rows, expected, name):
    found = rows(f"SELECT operator_time.* FROM {OPERATOR_TIME}", name)
    for operator, wanted in expected[name]["operators"].items():
        own = [row for row in found if row["name"] == operator]
        assert sum(row["calls"] for row in own) == wanted["calls"], operator
        assert sum(row["direct_ns"] for row in own) == pytest.approx(wanted["direct_ns"], rel=1e-3)
    for wanted in expected[name]["shapes"]:
        dims = json.dumps(wanted["input_dims"], separators=(",", ":"))
        [row] = [r for r in found if (r["name"], r["input_dims"]) == (wanted["name"], dims)]
        assert row["calls"] == row["modelled_calls"] == wanted["calls"]
        assert row["total_ns"] == row["modelled_ns"] == pytest.approx(wanted["total_ns"], rel=1e-3)
        assert row["flops"] == wanted["flops_each"] * row["calls"]
        assert row["bytes"] == wanted["bytes_each"] * row["calls"]


@pytest.mark.parametrize("name", TRACES)
def test_direct_time_adds_up_to_the_gpu_work(rows, name):
    work = " UNION ALL ".join(
        f"SELECT capture_id, duration_ns FROM {view} WHERE NOT leftover {condition}"
        for view, condition in [
            ("dispatches", "AND kernel_name NOT LIKE 'nccl%'"),
            ("memory_copies", ""),
            ("memsets", ""),
        ]
    )
    totals = [
        rows(
            f"SELECT sum({ns}) FROM {view} JOIN captures USING (capture_id) WHERE workload = ?",
            name,
        )
        for ns, view in [
            ("duration_ns", f"({work})"),
            ("direct_ns", "operator_time"),
            ("total_ns", "operator_kernels"),
        ]
    ]
    assert len({value for [row] in totals for value in row.values()}) == 1


def test_qwens_attention_is_far_from_its_roofline(rows):
    attention = f"{OPERATOR_TIME} AND formula = 'attention'"
    query = f"SELECT roofline_ns / modelled_ns AS reached FROM {attention}"
    # 24 calls move 73,269,248 bytes each, at 5,300 GB/s.
    assert rows(query, "qwen-mi300") == [{"reached": pytest.approx(331_785 / 4_016_343, rel=1e-3)}]


@pytest.mark.parametrize(("name", "remedy"), [("vllm-mixed", "capture_traces"), (FUSED, "peaks")])
def test_coverage_says_what_is_missing(rows, name, remedy):
    query = (
        "SELECT advice FROM operator_coverage JOIN captures USING (capture_id) WHERE workload = ?"
    )
    assert {remedy in row["advice"] for row in rows(query, name)} == {True}


def test_graph_captures_explain_the_decode_step(rows):
    [row] = rows(
        "SELECT count(*) FILTER (from_graph) AS replayed, "
        "sum(d.duration_ns) FILTER (input_dims IS NOT NULL) / sum(d.duration_ns) AS share "
        "FROM dispatches d LEFT JOIN operators USING (capture_id, operator_id) "
        "JOIN captures USING (capture_id) WHERE workload = ?",
        "vllm-decode",
    )
    assert row["replayed"] == 421
    assert row["share"] >= 0.95


def test_peak_memory_is_the_highest_total_in_the_trace(rows):
    peaks = "memory_peaks JOIN captures USING (capture_id) WHERE workload = ?"
    query = f"SELECT peak_allocated_bytes FROM {peaks}"
    assert rows(query, "qwen-mi300") == [{"peak_allocated_bytes": 2_219_047_936}]


def test_attention_is_among_the_three_best_gains_of_qwen(rows):
    query = "SELECT subject FROM opportunities WHERE workload = ? ORDER BY gain_ns DESC LIMIT 3"
    assert {"subject": "aten::_scaled_dot_product_flash_attention"} in rows(query, "qwen-mi300")


def test_a_wait_for_work_that_the_trace_lacks_is_no_gain(rows):
    """For half of the window, SGLang waits in a copy for the step before the recorded one."""
    query = "SELECT side, sum(gain_share) AS share FROM opportunities WHERE workload = ? GROUP BY 1"
    [row] = rows(query, "sglang-prefill")
    assert (row["side"], row["share"] < 0.5) == ("gpu", True)
