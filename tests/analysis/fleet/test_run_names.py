"""Jobs that share a run label are separated, and one job is never broken up."""

import pytest

from tests.support.fleet import Fleet, write_capture


def add(fleet, night, gemm=1000, counter=None, origin="roclake.toml", **facts):
    origins = {"run": origin, "captured_at": "capture"}
    labelled = {"run": "nightly", "labels": {"run": "nightly"}, "label_origins": origins}
    capture_id = fleet.add("train", night, {"gemm": gemm * 1000}, **labelled, **facts)
    if counter:
        insert = "INSERT INTO kernel_counters (capture_id, counter_name, derived) VALUES (?, ?, ?)"
        fleet.catalog.execute(insert, [capture_id, counter, False])


def runs(fleet):
    return (
        fleet.publish().catalog.sql("SELECT run, len(capture_ids) FROM runs ORDER BY 1").fetchall()
    )


@pytest.mark.parametrize(
    "job",
    [
        [{"rank": 0, "world_size": 1}],
        [{}],
        [{"rank": rank, "world_size": 2} for rank in (0, 1)],
        [{"world_size": 2}, {"world_size": 2}],
        [{"counter": "SQ_WAVES"}, {"counter": "TCC_HIT"}],
    ],
)
def test_nights_with_one_label_are_separate_runs(job):
    fleet = Fleet()
    for night in range(20):
        for facts in job:
            add(fleet, night, 1300 if night >= 14 else 1000, **facts)
        if night < 2:
            fleet.publish()
    assert runs(fleet) == [(f"nightly@2025-03-{day:02}", len(job)) for day in range(1, 21)]
    assert fleet.found("name, run") == [("gemm", "nightly@2025-03-15")]
    assert all("separated by date" in row["note"] for row in fleet.rows("FROM runs"))


@pytest.mark.parametrize(
    ("first", "second", "is_noted"),
    [
        ({"rank": 0}, {"rank": 1}, False),
        ({"world_size": 2}, {"world_size": 2}, False),
        ({"counter": "SQ_WAVES"}, {"counter": "TCC_HIT"}, False),
        ({"details": {"stage": "prefill"}}, {"details": {"stage": "decode"}}, False),
        ({"origin": "scheduler"}, {"origin": "scheduler"}, False),
        ({"format": "kineto", "pid": 7}, {"format": "kineto", "pid": 7}, True),
    ],
)
def test_one_job_over_two_days_stays_one_run(first, second, is_noted):
    fleet = Fleet()
    add(fleet, 0, **first)
    add(fleet, 1, **second)
    assert runs(fleet) == [("nightly", 2)]
    assert ("different days" in (fleet.rows("FROM runs")[0]["note"] or "")) == is_noted


def test_commands_take_the_dated_name_or_the_label(roclake, inbox):
    for night in (0, 0.5, 1):
        write_capture(
            inbox / f"n{night}", {"gemm": 1000 + night * 2}, night, run="nightly", workload="w"
        )
    roclake.ingest(inbox)
    names = ["nightly@2025-03-01", "nightly@2025-03-01T1400", "nightly@2025-03-02"]
    assert roclake.column("SELECT run FROM runs ORDER BY captured_at") == names
    assert roclake("compare", names[0], names[2]).exit_code == 0
    roclake("relabel", "--run", "nightly", "--set", "owner=ml")
    roclake("relabel", "--run", names[0], "--run", names[1], "--set", "workload=other")
    query = "SELECT run FROM captures WHERE workload = 'w' AND labels['owner'] = 'ml'"
    assert roclake.column(query) == ["nightly"]
