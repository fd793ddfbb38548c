"""The server's SQL reads views and nothing else. Every file here is the test's own."""

import shutil

import duckdb
import pytest

from roclake import Lake, RoclakeError
from roclake.lake.confinement import confine
from roclake.schema.tables import TABLES
from tests.support.assistant import asking
from tests.support.cli import Roclake
from tests.support.rocprofv3 import write_kernel_trace

PRIVATE = "not_for_the_assistant"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("confined")
    write_kernel_trace(folder / "inbox")
    Roclake(folder / "lake").ingest(folder / "inbox")
    (folder / "own.csv").write_text(f"{PRIVATE},b\n{PRIVATE},1\n")
    # As a removed capture's file is, until vacuum.
    unlisted = folder / "lake" / "tables" / "unlisted.parquet"
    duckdb.sql(f"COPY (FROM '{folder}/own.csv') TO '{unlisted}'")
    return folder


def filled(statement, home):
    [raw] = (home / "lake" / "raw").iterdir()
    [table] = (home / "lake" / "tables" / "dispatches").rglob("*.parquet")
    unlisted = home / "lake" / "tables" / "unlisted.parquet"
    return statement.format(
        home=home, own=home / "own.csv", raw=raw, table=table, unlisted=unlisted
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "statement",
    [
        "FROM '{own}'",
        "FROM own.csv",
        "FROM '{home}/*.csv'",
        "FROM '{unlisted}'",
        "FROM '{table}'",
        "DESCRIBE '{unlisted}'",
        "SUMMARIZE '{unlisted}'",
        "SHOW '{unlisted}'",
        "PIVOT '{unlisted}' ON b IN (1)",
        "SELECT (SELECT max(b) FROM '{unlisted}') FROM captures",
        "FROM captures ORDER BY 1 LIMIT (SELECT count(*) FROM '{unlisted}')",
        'WITH "{unlisted}" AS (FROM \'{unlisted}\') FROM "{unlisted}"',
        "FROM (WITH _files AS (SELECT 1) FROM _files), _files",
        "FROM read_parquet('{unlisted}')",
        "FROM read_csv('{own}')",
        "FROM read_csv('{raw}', compression = 'zstd')",
        "FROM read_blob('{raw}')",
        "FROM read_text('{home}/lake/lake.json')",
        "FROM glob('{home}/*')",
        "FROM query_table('{unlisted}')",
        "FROM histogram('{unlisted}', b)",
        "SELECT json_serialize_plan('FROM ''{unlisted}''')",
        "SELECT ('FROM ''{unlisted}''').json_serialize_plan()",
        "SELECT current_setting('temp_directory')",
        "SELECT pg_get_viewdef(1)",
        "FROM _files",
        "FROM lake.main._lake",
        "FROM duckdb_views",
        "FROM duckdb_tables()",
        "FROM information_schema.views",
        "SHOW ALL TABLES",
        "COPY (SELECT 1) TO '{table}'",
        "SELECT 1; COPY (SELECT 1) TO '{table}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{table}'",
        "WITH a AS (COPY (SELECT 1) TO '{table}') SELECT 1",
        "WITH a AS (DELETE FROM captures RETURNING *) FROM a",
        "SELECT 1) AS a, '{unlisted}' AS b, (SELECT 1",
        "SELECT 1\0; COPY (SELECT 1) TO '{table}'",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH '{home}/new.duckdb'",
        "INSTALL '{home}/none.duckdb_extension'",
        "LOAD '{home}/none.duckdb_extension'",
        "SET threads = 1",
        "PRAGMA database_list",
    ],
)
def test_anything_but_a_query_on_views_is_refused(home, statement, monkeypatch):
    monkeypatch.chdir(home)
    before = contents(home)

    with pytest.raises(RoclakeError, match=r"not a view|not allowed|read-only|Parser") as refusal:
        asking(home / "lake")("sql", sql=filled(statement, home))

    assert PRIVATE not in str(refusal.value)
    assert contents(home) == before


@pytest.mark.parametrize(
    "statement",
    [
        "FROM '{own}'",
        "FROM read_blob('{raw}')",
        "FROM read_text('{home}/lake/tables/../lake.json')",
        "COPY (SELECT 1) TO '{home}/new.csv'",
        "LOAD '{home}/none.duckdb_extension'",
        "SET enable_external_access = true",
    ],
)
def test_the_engine_refuses_other_files_by_itself(home, statement, tmp_path):
    with Lake(home / "lake").connect() as connection:
        confine(connection, tmp_path, 256)
        with pytest.raises(duckdb.Error, match=r"disabled|locked"):
            connection.execute(filled(statement, home)).fetchall()


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ("from DISPATCHES; -- both of them; in order", 2),
        ("SELECT 'é;' FROM dispatches -- no end", 2),
        (
            'WITH "A b" AS (FROM dispatches) FROM "a B" JOIN captures USING (capture_id)',
            2,
        ),
        ("WITH waves AS (SELECT 1) FROM waves", 1),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 5) FROM n", 5),
        ("FROM captures, unnest([1, 2]), range(2), (VALUES (1))", 4),
        ("DESCRIBE coverage", len(TABLES["coverage"].columns)),
        ("SUMMARIZE SELECT duration_ns FROM dispatches", 1),
        ("PIVOT kernel_summary ON kernel_name IN ('gemm') USING sum(calls) GROUP BY capture_id", 1),
    ],
)
def test_ordinary_queries_pass(home, query, total):
    answer = asking(home / "lake")("sql", sql=query)
    assert (answer["total"], len(answer["rows"])) == (total, total)


def test_every_view_can_be_read(home):
    query = " UNION ALL ".join(f"SELECT count(*) AS n FROM {view}" for view in TABLES)
    assert asking(home / "lake")("sql", sql=query)["total"] == len(TABLES)


def test_a_large_sort_spills_to_scratch_and_not_to_the_working_folder(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".tmp").touch()  # where DuckDB would make its folder
    query = (
        "SELECT max(n) AS n FROM (SELECT row_number() OVER (ORDER BY -range) n FROM range(6000000))"
    )
    ask = asking(home / "lake", mcp={"memory_mib": 64})
    assert ask("sql", sql=query)["rows"] == [{"n": 6_000_000}]


@pytest.mark.parametrize("name", ["it's [1]*", "linked"])
def test_a_lake_is_readable_wherever_it_lies(home, tmp_path, name):
    lake = shutil.copytree(home / "lake", tmp_path / name)
    if name == "linked":
        (lake / "tables").rename(tmp_path / "big disk")
        (lake / "tables").symlink_to(tmp_path / "big disk")
    assert asking(lake)("sql", sql="FROM dispatches")["total"] == 2


def test_a_lake_on_s3_is_read_and_fenced_alike(home, s3):
    lake = s3.upload(home / "lake")
    assert asking(lake)("sql", sql="FROM dispatches")["total"] == 2
    with Lake(lake).connect() as connection:
        confine(connection, home, 256)
        with pytest.raises(duckdb.PermissionException):
            connection.execute(f"FROM read_text('{lake}/lake.json')")
