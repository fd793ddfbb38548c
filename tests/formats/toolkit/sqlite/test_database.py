import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.toolkit.sqlite import ROWID, Database, Kind, pages
from roclake.formats.toolkit.sqlite import database as sqlite_database
from roclake.support.errors import CaptureRefused

COLUMNS = {"id": Kind.INTEGER, "n": Kind.UNSIGNED, "x": Kind.REAL, "s": Kind.TEXT}
TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, x REAL, s TEXT)"
INTEGERS = st.integers(-(2**63), 2**63 - 1)
USUAL = st.tuples(st.none() | INTEGERS, st.none() | st.floats(), st.none() | st.text(max_size=40))
ANYTHING = st.none() | INTEGERS | st.floats() | st.binary() | st.just("long " * 400)
both_paths = pytest.mark.parametrize("compiled", [False, True])


def write(path, rows, script=TABLE):
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA page_size = 512; PRAGMA synchronous = OFF; {script}")
        db.executemany("INSERT INTO t (id, n, x, s) VALUES (?, ?, ?, ?)", rows)
    return path


def read(path, compiled, ids=None, columns=COLUMNS):
    with (
        patch.object(sqlite_database, "WORTHWHILE_BYTES", 0 if compiled else float("inf")),
        patch.object(pages, "BATCH_BYTES", 2048),
        closing(Database(path, "t.db")) as database,
    ):
        batches = database.scan("t", columns)
        if ids is not None:
            batches = [database.lookup("t", pa.array(ids, pa.int64()), columns)]
        return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


@given(st.dictionaries(INTEGERS, USUAL | st.tuples(ANYTHING, ANYTHING, ANYTHING)), st.data())
def test_the_page_reader_gives_what_sqlite_gives(odd_rows, data):
    rows = {n: (n, n / 4, f"name {n % 5}") for n in range(0, 600, 3)} | odd_rows
    ids = data.draw(st.lists(st.none() | st.sampled_from(list(rows)) | st.integers(0, 600)))
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder) / "t.db", [(key, *row) for key, row in rows.items()])
        expected = read(path, False)
        by_id = {row[0]: row for row in expected}
        assert list(by_id) == sorted(rows)
        assert read(path, True) == expected
        joined = [by_id.get(key, (None,) * 4) for key in ids]
        assert read(path, True, ids) == read(path, False, ids) == joined


def test_a_deep_ordinary_table_never_falls_back_to_sqlite(tmp_path):
    rows = [(n, n * n, n / 2, f"kernel {n % 11}") for n in range(1, 5000)]
    with patch.object(Database, "_select", side_effect=AssertionError):
        assert read(write(tmp_path / "t.db", rows), True) == rows


@both_paths
def test_values_of_the_wrong_type_are_converted_or_null(tmp_path, compiled):
    rows = [(1, "", "", b"a\xc0"), (2, -1, "n/a", 7), (3, float(2**63), 2, None)]
    assert read(write(tmp_path / "t.db", rows), compiled) == [
        (1, None, None, "a\ufffd"),
        (2, 2**64 - 1, None, "7"),
        (3, 2**63, 2.0, None),
    ]


@both_paths
@pytest.mark.parametrize(
    "script",
    [
        f"{TABLE} WITHOUT ROWID",
        f"PRAGMA encoding = 'UTF-16'; {TABLE}",
        "CREATE TABLE t (ID INT PRIMARY KEY, N, X, S)",
        "CREATE TABLE t (id, g AS (id + 1), n, x, s)",
    ],
)
def test_a_table_reads_alike_however_it_is_stored(tmp_path, script, compiled):
    rows = [(5, 1, 0.5, "é"), (9, 2, 1.5, "b")]
    path = write(tmp_path / "t.db", rows, script)
    assert read(path, compiled) == rows
    assert read(path, compiled, [9, 6]) == [rows[1], (None,) * 4]


@both_paths
def test_a_column_added_later_has_its_default_and_an_absent_one_is_null(tmp_path, compiled):
    script = f"{TABLE}; INSERT INTO t (id) VALUES (1); ALTER TABLE t ADD late DEFAULT 8"
    columns = {ROWID: Kind.INTEGER, "late": Kind.INTEGER, "absent": Kind.TEXT}
    assert read(write(tmp_path / "t.db", [], script), compiled, None, columns) == [(1, 8, None)]


@both_paths
def test_a_tree_that_repeats_a_page_is_refused(tmp_path, compiled):
    path = write(tmp_path / "t.db", [(n, n, n, "row") for n in range(200)])
    data = bytearray(path.read_bytes())
    first_cell = 512 + int.from_bytes(data[524:526])
    data[520:524] = data[first_cell : first_cell + 4]
    path.write_bytes(data)
    with pytest.raises(CaptureRefused, match="damaged"):
        read(path, compiled)
