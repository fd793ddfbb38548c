"""A file size limit stands in for a full disk: writes fail in the same places, in every library."""

import errno
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager
from unittest.mock import patch

import pytest

from roclake.support.full_disk import full_disk_error
from tests.support.archives import files_under
from tests.support.rocprofv3 import write_kernel_trace


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with patch.object(sys, "dont_write_bytecode", True):  # it would be left truncated
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_explained(result, place):
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: {place}")
    assert "File too large. Free some space" in result.stderr


@pytest.mark.parametrize("size", [1000, 14_000, 100_000])
@pytest.mark.parametrize("options", [[], ["--rebuild"]])
def test_publishing_names_the_full_disk_and_keeps_the_catalog(filled, tmp_path, size, options):
    scratch, before = tmp_path / "scratch", (filled.lake / "catalog.duckdb").read_bytes()
    with files_limited_to(size):
        result = filled("publish", *options, env={"ROCLAKE_SCRATCH": str(scratch)})
    assert_explained(result, scratch)
    assert (filled.lake / "catalog.duckdb").read_bytes() == before
    assert not files_under(scratch)


@pytest.mark.parametrize("command", ["dashboard", "archive create", "export"])
def test_an_output_that_does_not_fit_is_named_and_not_left_in_part(
    filled, model, tmp_path, command
):
    filled("publish")
    out = tmp_path / "out" / "result.tar"
    more = [model.ids["n1"], "--format", "parquet"] if command == "export" else []
    with files_limited_to(2000):
        result = filled(*command.split(), *more, "--out", out)
    assert_explained(result, out)
    assert not out.is_file()
    assert not (out / "index.html").exists()


def test_a_capture_that_does_not_fit_is_deferred_and_loads_later(roclake, inbox):
    write_kernel_trace(inbox)
    with files_limited_to(500):
        result = roclake("validate", inbox, "--workers", 0, "--json")
    assert '"status": "deferred"' in result.stdout
    assert roclake.ingest(inbox)["ingested"] == 1


def test_sqlite_reports_a_full_disk_in_its_own_way():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(sqlite3.OperationalError) as caught:
            database.execute("CREATE TABLE t (a)")
    assert full_disk_error(caught.value).errno == errno.ENOSPC


def test_a_capture_that_quotes_a_full_disk_is_at_fault_itself(roclake, inbox):
    path = write_kernel_trace(inbox)
    path.write_text(path.read_text() + 'Could not write file "x": No space left on device\n')
    assert roclake.ingest(inbox)["quarantined"] == 1
