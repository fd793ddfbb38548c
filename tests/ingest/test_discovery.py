import os

import pytest

from tests.support.rocprofv3 import Process, write_kernel_trace


def test_a_named_file_brings_its_process_and_no_other(roclake, inbox):
    named = Process(inbox, "a")
    named.agents()
    Process(inbox, "b").kernels(["other"])

    report = roclake.ingest(named.kernels(["named"]))

    assert (report["ingested"], report["ignored"]) == (1, 0)
    assert roclake.column("SELECT kernel_name FROM dispatches") == ["named"]
    assert roclake.value("SELECT count(*) FROM agents") == 3


def test_overlapping_sources_are_read_once(roclake, inbox):
    trace = write_kernel_trace(inbox / "a")
    assert len(roclake.ingest(inbox, inbox / "a", trace, inbox)["captures"]) == 1


def test_a_lake_inside_the_source_is_not_taken_for_captures(roclake, inbox):
    roclake.lake = inbox / "lake"
    write_kernel_trace(inbox)
    roclake.ingest(inbox)
    assert len(roclake.ingest(inbox)["captures"]) == 1


def test_links_stay_inside_the_source_unless_a_setting_allows_more(roclake, inbox, tmp_path):
    outside = write_kernel_trace(tmp_path / "outside" / "one")
    write_kernel_trace(tmp_path / "outside" / "two")
    (inbox / "x_kernel_trace.csv").symlink_to(outside)
    (inbox / "folder").symlink_to(tmp_path / "outside" / "two")
    (inbox / "loop").symlink_to(inbox)
    os.mkfifo(inbox / "pipe.csv")

    confined = roclake.ingest(inbox)
    allowed = roclake.ingest(inbox, env={"ROCLAKE_EXTRA_ROOTS": f'["{tmp_path}/outside"]'})

    assert (confined["ingested"], confined["quarantined"]) == (0, 1)
    assert "outside the source folder" in confined["captures"][0]["reason"]
    assert "folder: not followed" in confined["notes"][0]
    assert (allowed["ingested"], allowed["quarantined"]) == (2, 0)
    assert roclake.rows("FROM quarantine") == []


def test_a_name_that_is_not_utf8_is_refused_and_stops_nothing(roclake, inbox):
    write_kernel_trace(inbox / os.fsdecode(b"caf\xe9"))
    write_kernel_trace(inbox / "plain")
    report = roclake.ingest(inbox)
    assert (report["ingested"], report["quarantined"]) == (1, 1)


def test_a_refusal_goes_with_its_source_and_returns_with_it(roclake, inbox, tmp_path):
    cut = write_kernel_trace(inbox / "job")
    cut.write_bytes(cut.read_bytes()[:-20])
    counts = []
    for move in (None, (inbox / "job", tmp_path / "job"), (tmp_path / "job", inbox / "job")):
        if move:
            os.rename(*move)
        roclake.ingest(inbox)
        counts.append(roclake.value("SELECT count(*) FROM quarantine"))
    assert counts == [1, 0, 1]


def test_a_missing_source_is_a_usage_error_and_makes_no_lake(roclake, inbox):
    result = roclake("ingest", inbox / "typo")
    assert result.exit_code == 2
    assert "typo: there is no such file or folder" in result.stderr
    assert not roclake.lake.exists()


@pytest.mark.parametrize(("captures", "segments"), [(3, 1), (20, 2)])
def test_a_long_run_leaves_few_notes_and_forgets_no_source(
    roclake, inbox, monkeypatch, captures, segments
):
    for number in range(captures):
        write_kernel_trace(inbox / f"job{number}")
    monkeypatch.setattr("roclake.ingest.run._SAVE_EVERY_SECONDS", -1)
    roclake.ingest(inbox)

    assert len(list((roclake.lake / "state/sources").iterdir())) == segments
    reasons = [capture["reason"] for capture in roclake.ingest(inbox)["captures"]]
    assert reasons == ["unchanged since it was read"] * captures


@pytest.mark.parametrize("store", ["local", "s3"])
def test_what_is_excluded_is_not_read_and_leaves_the_quarantine(roclake, inbox, request, store):
    write_kernel_trace(inbox / "run")
    write_kernel_trace(inbox / "run/old")
    (inbox / "run/results.xlsx").write_bytes(b"PK\3\4")
    source = inbox if store == "local" else request.getfixturevalue("s3").upload(inbox)
    assert roclake.ingest(source, env={"ROCLAKE_EXCLUDE": '["old/"]'})["quarantined"] == 1

    report = roclake.ingest(source, env={"ROCLAKE_EXCLUDE": '["old", "*.xlsx", "inbox"]'})

    assert [capture["status"] for capture in report["captures"]] == ["duplicate"]
    assert roclake.rows("FROM quarantine") == []


def test_a_path_in_exclude_is_wrong_usage_since_it_would_match_nothing(roclake, inbox):
    result = roclake("ingest", inbox, env={"ROCLAKE_EXCLUDE": '["run/old"]'})
    assert result.exit_code == 2
    assert "'run/old' is not the name of one file or folder" in result.stderr
