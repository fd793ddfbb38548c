import os
import signal
import threading

import psutil
import pytest

from roclake.formats.rocprofv3.csv_reader import CsvReader
from roclake.lake import engine
from tests.support.processes import wait_until
from tests.support.rocprofv3 import write_kernel_trace


def test_ctrl_c_while_workers_start_prints_one_line_and_ends_them(roclake, inbox):
    for name in ("a", "b"):
        write_kernel_trace(inbox / name)

    def workers():
        assert run.poll() is None, run.communicate()
        return [c for c in psutil.Process(run.pid).children() if "spawn_main" in str(c.cmdline())]

    with roclake.spawn("ingest", inbox, "--workers", 1, start_new_session=True) as run:
        [worker] = wait_until(workers, "a worker")
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        _, stderr = run.communicate()

    assert run.returncode == 130
    assert [line.partition(".")[0] for line in stderr.splitlines()] == ["Interrupted"]
    assert not worker.is_running()


def in_numba(reader, source):
    raise SystemError("returned a result with an exception set") from KeyboardInterrupt()


def in_duckdb(reader, source):
    with engine.connect() as connection:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        # Each part is one task, so other threads than the main one get some.
        endless = "SELECT sum(hash(range)) FROM range(1000000000000)"
        connection.sql(" UNION ALL ".join([endless] * 4)).fetchall()


@pytest.mark.parametrize("read", [in_numba, in_duckdb])
def test_ctrl_c_inside_a_library_quarantines_nothing(roclake, inbox, monkeypatch, read):
    write_kernel_trace(inbox)
    monkeypatch.setattr(CsvReader, "read", read)

    assert roclake("ingest", inbox, "--workers", 0).exit_code == 130
    assert not list(roclake.lake.glob("quarantine/*"))
