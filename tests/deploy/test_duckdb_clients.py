"""DuckDB 1.x clients, which `.ci/install-tools` installs, read every view of a catalog."""

import json
import shutil
import subprocess
import sys

import pytest

from roclake import Lake
from roclake.lake.engine import connect
from roclake.schema.tables import TABLES
from tests.support.needs import ROOT, require
from tests.support.traces import write_folder

# Prints the columns and a digest of the rows of each view.
CLIENT = """
import duckdb, json, sys
lake = duckdb.connect(sys.argv[1], read_only=True, config={"autoinstall_known_extensions": False})
lake.execute("SET TimeZone = 'UTC'")
found = {"version": duckdb.__version__}
for view in sys.argv[2:]:
    columns = [row[:2] for row in lake.execute(f"DESCRIBE {view}").fetchall()]
    rows = lake.execute(f"SELECT to_json(t)::TEXT FROM {view} t").fetchall()
    found[view] = columns, sorted(row for (row,) in rows)
print(json.dumps(found))
"""


def read_with(lake, env):
    command = [sys.executable, "-c", CLIENT, lake / "catalog.duckdb", *TABLES]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def published(model, tmp_path_factory):
    """A lake that was published again with a thread trace, and what today's DuckDB reads in it."""
    top = tmp_path_factory.mktemp("clients")
    lake = shutil.copytree(model.lake, top / "lake")
    write_folder(top / "trace")
    assert Lake(lake).ingest(top / "trace", workers=0).ingested == 1
    return lake, read_with(lake, {})


@pytest.mark.parametrize("version", ["1.2.0", "1.4.5"])
def test_an_older_client_reads_the_same_rows_in_every_view(published, version):
    lake, expected = published
    folder = ROOT / ".tools" / f"duckdb-{version}"
    require(folder.is_dir(), f"DuckDB {version} in {folder}")

    found = read_with(lake, {"PYTHONPATH": folder})

    assert found == expected | {"version": version}
    assert all(found[view][1] for view in ("captures", "dispatches", "traces", "waves"))


def test_publish_replaces_a_catalog_that_only_duckdb_2_opens(filled):
    filled("publish")
    catalog = filled.lake / "catalog.duckdb"
    old = catalog.rename(catalog.with_name("old.duckdb"))
    with connect() as sql:
        sql.execute(f"ATTACH '{old}' AS a; ATTACH '{catalog}' AS b; COPY FROM DATABASE a TO b")

    def storage_version():
        with connect() as sql:
            sql.execute(f"ATTACH '{catalog}' AS lake (READ_ONLY)")
            query = "SELECT tags.storage_version FROM duckdb_databases() WHERE path IS NOT NULL"
            return sql.execute(query).fetchone()[0]

    assert storage_version().startswith("v2")
    assert filled("publish").exit_code == 0
    assert storage_version().startswith("v1.2")
