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
