import os
import signal

import psutil
import pytest

from roclake.formats.rocprofv3.csv_reader import CsvReader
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


@pytest.mark.parametrize("disguise", [RuntimeError, SystemError])
def test_ctrl_c_inside_a_library_quarantines_nothing(roclake, inbox, monkeypatch, disguise):
    def read(self, source):
        raise disguise("Query interrupted") from KeyboardInterrupt()

    write_kernel_trace(inbox)
    monkeypatch.setattr(CsvReader, "read", read)

    assert roclake("ingest", inbox, "--workers", 0).exit_code == 130
    assert not list(roclake.lake.glob("quarantine/*"))
