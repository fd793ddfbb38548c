"""Fuzzes the compiled page reader against sqlite3, and the rocpd reader on both.

Run `pages` with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, so that a stray index fails.
"""

import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa

from roclake.export.rocpd import write_rocpd
from roclake.formats.rocpd import READERS
from roclake.formats.toolkit.sqlite import ROWID, Database, Kind
from roclake.formats.toolkit.sqlite import database as sqlite_database
from roclake.support.errors import CaptureRefused
from tests.fuzz.driver import Target, main
from tests.support.reading import read_folder
from tests.support.rocpd import LAYOUTS, training_step, with_later_records

PAGE_BYTES = 512
COLUMNS = {ROWID: Kind.INTEGER, "n": Kind.INTEGER, "x": Kind.REAL, "s": Kind.TEXT}
VALUES = (None, 0, -1, 1, 2**31, 2**63 - 1, -(2**63), 1.5, 1e300, "", "x", b"\xff", "[]", '{"a":1}')


def overwrite(rng, data):
    """Edits that move nothing, so that most of the file stays a database."""
    edited = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4, 16))):
        page = rng.randrange(1, len(data) // PAGE_BYTES) * PAGE_BYTES
        place = page + rng.randrange(rng.choice((24, PAGE_BYTES, PAGE_BYTES)))
        edited[place] = rng.choice((0, 1, 5, 13, 0x7F, 0x80, 0xFF, rng.randrange(256)))
    return bytes(edited)


def change_values(rng, data):
    """A sound database with unsound content."""
    if rng.random() < 0.3:
        return overwrite(rng, data)
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data)
        tables = [n for (n,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        for table in rng.choices(tables, k=rng.choice((1, 3, 8))):
            column = rng.choice(db.execute(f"PRAGMA table_info({table})").fetchall())[1]
            with suppress(sqlite3.Error):
                if rng.random() < 0.15:
                    db.execute(f"ALTER TABLE {table} DROP COLUMN `{column}`")
                else:
                    update = f"UPDATE {table} SET `{column}` = ? WHERE id % ? = 0"
                    db.execute(update, (rng.choice(VALUES), rng.choice((1, 2))))
        db.commit()
        return db.serialize()


def read_table(path, compiled):
    sqlite_database.WORTHWHILE_BYTES = 0 if compiled else float("inf")
    with closing(Database(path, "fuzz")) as database:
        batches = list(database.scan("t", COLUMNS))
        if compiled:
            database.lookup("t", pa.array([40, 2, 17]), COLUMNS).validate(full=True)
    for batch in batches:
        batch.validate(full=True)
    return [row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True)]


def compare_paths(folder):
    rows = read_table(folder / "t.db", compiled=True)
    with suppress(CaptureRefused):  # SQLite also checks parts that the page reader never needs
        assert rows == read_table(folder / "t.db", compiled=False)


def read_database(folder):
    sqlite_database.WORTHWHILE_BYTES = (
        float("inf") if sum((folder / "a.db").read_bytes()) % 2 else 0
    )
    return read_folder(folder, READERS)


def table_seed():
    with closing(sqlite3.connect(":memory:")) as db, db:
        db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, x REAL, s TEXT, unread TEXT)")
        rows = [((-3) ** n, n / 2, f"name {n % 7}", "." * 700 * (n == 9)) for n in range(40)]
        db.executemany("INSERT INTO t VALUES (NULL, ?, ?, ?, ?)", rows)
        db.commit()
        return {"t.db": db.serialize()}


def replayed_with_kfd():
    groups = "pmc: SQ_WAVES\npmc: SQ_WAVES"
    environment = {"ROCPROF_KERNEL_REPLAY": "1", "ROCPROF_COUNTER_GROUPS": groups}
    process = training_step(environment=environment)
    process.call("fault", 10, 20, category="KFD_PAGE_FAULT", extdata='{"address":1,"agent_id":21}')
    process.counter("KFD_PAGE_FAULT", len(process.tables["event"]), 1.0)
    process.sample("omp_thread_begin", 30, process.event("OMPT"))
    return process


def database_seeds():
    for process in (*map(training_step, LAYOUTS), with_later_records(), replayed_with_kfd()):
        with tempfile.TemporaryDirectory() as folder:
            yield {"a.db": process.save(Path(folder) / "a.db", PAGE_BYTES).read_bytes()}


def exported_seed():
    """Schema 4, with the records of schema 3.1 in `extdata`."""
    with tempfile.TemporaryDirectory() as folder:
        with_later_records().save(Path(folder) / "a.db")
        [found], path = read_folder(folder, READERS), Path(folder) / "4.db"
        write_rocpd(path, 4, found.capture.facts, lambda view: found.batches.get(view, []))
        with closing(sqlite3.connect(path)) as db:
            views = db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall()
            db.executescript("".join(f"DROP VIEW {name};" for (name,) in views))
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; VACUUM")
        return {"a.db": path.read_bytes()}


if __name__ == "__main__":
    main(
        {
            "pages": Target([table_seed()], compare_paths, overwrite),
            "rocpd": Target(list(database_seeds()), read_database, change_values),
            "exported": Target([exported_seed()], read_database, change_values),
        }
    )
