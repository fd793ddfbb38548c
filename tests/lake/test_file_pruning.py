"""The oracle is the same query on the catalog's own views."""

import shutil

import pytest

from roclake import Lake, RoclakeError
from tests.support.rocprofv3 import Process

# Each needs only the files of workload a, whose capture id is $a.
NARROW = [
    "FROM dispatches WHERE capture_id = $a",
    "FROM dispatches d WHERE duration_ns > 0 AND D.capture_id IN ($a, 'none')",
    "FROM dispatches WHERE starts_with(capture_id, $a) AND pid = 4242",
    "SELECT count(*) FROM dispatches JOIN captures USING (capture_id) WHERE workload = 'a'",
    "SELECT kernel_name, name FROM captures c JOIN dispatches USING (capture_id) JOIN api_calls "
    "USING (capture_id, correlation_id) WHERE c.labels['workload'] LIKE 'a%' "
    "AND captured_at > DATE '2001-01-01'",
    "WITH mine AS (FROM dispatches WHERE capture_id = $a) SELECT count(*) FROM mine",
    "FROM dispatches WHERE capture_id = 'none'",
]
WIDE = [
    "FROM dispatches WHERE capture_id = $a OR kernel_name = 'b1'",
    "FROM dispatches WHERE capture_id <> $a",
    "FROM dispatches WHERE pid = 4242",
    "SELECT (SELECT count(*) FROM dispatches) FROM dispatches WHERE capture_id = $a",
    "SELECT count(*) FROM dispatches x, dispatches y WHERE x.capture_id = $a",
    "SELECT count(*) FROM dispatches x JOIN dispatches y USING (agent) WHERE x.capture_id = $a",
    "SELECT count(*) FROM dispatches LEFT JOIN captures USING (capture_id) WHERE host IS NULL",
    "SELECT count(*) FROM dispatches d(x, capture_id) WHERE capture_id = 1",
    "WITH captures AS (SELECT capture_id, 'a' AS workload FROM api_calls) "
    "SELECT count(*) FROM dispatches JOIN captures USING (capture_id) WHERE workload = 'a'",
    "SELECT (SELECT count(*) FROM dispatches WHERE workload = 'a') FROM captures",
    "FROM dispatches WHERE capture_id = $a UNION ALL FROM dispatches WHERE capture_id <> $a",
]


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """A lake, a copy in which only workload a's events can be read, and that capture's id."""
    folder = tmp_path_factory.mktemp("narrowing")
    for name in "ab":
        process = Process(folder / "inbox" / name)
        process.kernels([f"{name}1", f"{name}2"])
        process.api_calls(["hipLaunchKernel"] * 2)
    whole = Lake(folder / "whole")
    [a, _] = whole.ingest(folder / "inbox").captures
    damaged = Lake(shutil.copytree(folder / "whole", folder / "damaged"))
    for file in (folder / "damaged").glob("tables/*/*/workload=b/*/*"):
        file.write_bytes(b"unreadable")
    return whole, damaged, a.capture_id


def answers(lake, query, a):
    parameters = {"a": a} if "$a" in query else None
    return sorted(map(str, lake.sql(query, parameters).to_pylist()))


def oracle(lake, query, a):
    with lake.connect() as catalog:
        rows = catalog.sql(query.replace("$a", f"'{a}'")).to_arrow_table().to_pylist()
    return sorted(map(str, rows))


@pytest.mark.parametrize("query", NARROW)
def test_a_query_about_some_captures_opens_only_their_files(lakes, query):
    whole, damaged, a = lakes
    assert answers(damaged, query, a) == oracle(whole, query, a)


@pytest.mark.parametrize("query", WIDE)
def test_any_other_query_loses_no_row(lakes, query):
    whole, damaged, a = lakes
    query = query.replace("$a", f"'{a}'")
    assert answers(whole, query, a) == oracle(whole, query, a)
    with pytest.raises(RoclakeError, match="roclake verify"):
        answers(damaged, query, a)


def test_numbered_parameters_keep_their_places(lakes):
    _, damaged, _ = lakes
    query = "SELECT ? AS n FROM dispatches JOIN captures USING (capture_id) WHERE workload = ?"
    assert damaged.sql(query, [7, "a"])["n"].to_pylist() == [7, 7]
