import csv
import io
import subprocess
import sys

import pytest

from roclake import Lake, RoclakeError
from tests.support.cli import Roclake
from tests.support.needs import ROOT
from tests.support.rocprofv3 import write_kernel_trace

NAMES = ["=cmd|' /C calc'!A0", "[bold]k[/bold]\x1b[2J", "x'); DROP TABLE captures; --"]


@pytest.fixture(scope="module")
def roclake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    write_kernel_trace(folder / "inbox", NAMES)
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "inbox")
    return roclake


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "statement",
    [
        "COPY (SELECT 1) TO '{parquet}'",
        "SELECT 1; COPY (SELECT 1) TO '{folder}/new.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{folder}/new.csv'",
        "WITH a AS (COPY (SELECT 1) TO '{parquet}') SELECT 1",
        "SELECT (WITH a AS (COPY (SELECT 1) TO '{folder}/new.csv') FROM a)",
        "DELETE FROM captures",
        "CREATE TABLE memory.t AS SELECT 1",
        "ATTACH '{folder}/new.duckdb'",
        "EXPORT DATABASE '{folder}/dump'",
        "INSTALL httpfs",
        "SET threads = 1",
        "FROM enable_logging(storage = 'file', storage_path = '{folder}/logs')",
        "SELECT (FROM query('FROM enable_logging()'))",
        "",
    ],
)
def test_sql_cannot_write(roclake, statement):
    folder = roclake.lake.parent
    before = contents(folder)

    result = roclake(
        "sql", statement.format(folder=folder, parquet=next(folder.rglob("*.parquet")))
    )

    assert result.exit_code == 1
    assert "read-only" in result.stderr
    assert contents(folder) == before


def test_text_from_a_capture_stays_text_in_every_format(roclake):
    query = "SELECT kernel_name, -1 AS n FROM dispatches ORDER BY start_ns"
    assert roclake.column(query) == NAMES
    rows = list(csv.reader(io.StringIO(roclake("sql", query, "--format", "csv").stdout)))
    assert rows[1:] == [["'" + NAMES[0], "-1"], [NAMES[1], "-1"], [NAMES[2], "-1"]]
    assert "[bold]k[/bold]\\x1b[2J" in roclake("sql", query).stdout


def test_json_keeps_big_integers_and_stays_valid(roclake):
    query = "SELECT sum(2::HUGEINT ** 0)::HUGEINT + 18446744073709551615 a, 'nan'::DOUBLE b, 1.5 b"
    assert roclake.rows(query) == [{"a": 2**64, "b": None, "b_1": 1.5}]
    assert roclake.rows("SELECT 1 WHERE false") == []


def test_intervals_and_maps_by_date_are_readable(roclake):
    query = """SELECT TIMESTAMP '2026-03-02 01:30' - TIMESTAMP '2026-03-01' AS age,
        [INTERVAL '-90 seconds', INTERVAL 2 MONTH] AS more, histogram(DATE '2026-03-01') AS days"""
    assert roclake.rows(query) == [
        {
            "age": "1 day, 1:30:00",
            "more": ["-0:01:30", "2 months, 0:00:00"],
            "days": {"2026-03-01": 1},
        }
    ]
    assert "1 day, 1:30:00" in roclake("sql", query).stdout


@pytest.mark.parametrize(
    "query",
    [
        "SELECT nope FROM dispatches",
        "SELEC 1",
        "SELECT error('x')",
        "SELECT 'infinity'::TIMESTAMP",
        pytest.param("SELECT nope" + "+1" * 900, id="deep"),
    ],
)
def test_a_faulty_query_gets_one_message(roclake, query):
    result = roclake("sql", query)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: SQL: ")


def test_json_is_asked_for_as_in_every_other_command(roclake):
    assert roclake("sql", "SELECT 7 AS n", "--json").stdout == '[{"n": 7}]\n'


def test_a_query_can_come_from_standard_input(roclake):
    assert roclake("sql", "-", "--format", "csv", input="SELECT 7 AS n").stdout == "n\n7\n"


def test_python_gets_arrow_with_parameters_and_the_same_guard(roclake):
    lake = Lake(roclake.lake)
    found = lake.sql("SELECT duration_ns FROM dispatches WHERE kernel_name = ?", [NAMES[2]])
    assert found.to_pylist() == [{"duration_ns": 1000}]
    with pytest.raises(RoclakeError, match="read-only"):
        lake.sql("DROP VIEW dispatches")


def test_querying_where_there_is_no_lake_says_so_and_makes_none(roclake, tmp_path):
    result = roclake("sql", "SELECT 1", "--lake", tmp_path / "typo")
    assert result.exit_code == 1
    assert "there is no lake here" in result.stderr
    assert not (tmp_path / "typo").exists()


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "roclake", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in result.stderr.split("\n")}
    assert "typer" in imported
    assert not imported & {"prefect", "dask", "distributed", "duckdb", "pyarrow", "numba"}
