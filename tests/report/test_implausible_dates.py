"""A capture with an implausible date is kept and flagged, but is never the latest."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fleet import write_capture
from tests.support.rocprofv3 import write_kernel_trace


@pytest.mark.parametrize("date", ["0026-03-01", "9999-12-31", "file"])
def test_it_is_in_no_series_and_stops_no_command(roclake, inbox, tmp_path, date):
    for night in range(6):
        when = (datetime.now(UTC) - timedelta(days=10 - night)).isoformat()
        write_capture(inbox / f"n{night}", {"gemm": 1000 + night}, night, captured_at=when)
    if date == "file":
        write_kernel_trace(inbox / "odd")
        for path in (inbox / "odd").rglob("*"):
            os.utime(path, (0, datetime(2062, 3, 1, tzinfo=UTC).timestamp()))
    else:
        write_capture(inbox / "odd", {"gemm": 9000}, 99, captured_at=date)
    roclake.ingest(inbox, "--label", "workload=train")
    [odd] = roclake.rows("FROM captures WHERE contains(source, '/odd')")
    assert any("implausible" in warning for warning in odd["warnings"])
    assert roclake.value("SELECT arg_max(run, captured_at) FROM runs") == "night-5"
    assert roclake.value("SELECT max(runs) FROM series") == 6
    assert roclake.value("SELECT count(DISTINCT capture_id) FROM dispatches") == 7

    for command in (
        ["status"],
        ["dashboard"],
        ["report", "--since", "30d"],
        ["regressions"],
        ["verify"],
        ["compare", "night-5", odd["capture_id"]],
        ["timeline", odd["capture_id"], "--out", tmp_path / "t.html"],
        ["export", odd["capture_id"], "--format", "rocpd3", "--out", tmp_path / "e.db"],
        ["archive", "create", "--out", tmp_path / "a.tar"],
        ["archive", "verify", tmp_path / "a.tar"],
    ):
        result = roclake(*command)
        assert result.exit_code == 0, (command, result.output)
    metrics = (roclake.lake / "dashboard/metrics.prom").read_text().splitlines()
    assert [line[-3:] for line in metrics if line.startswith("roclake_workload_overdue")] == ["1.0"]

    roclake("relabel", odd["capture_id"], "--set", "captured_at=yesterday")
    assert roclake.value("SELECT arg_max(run, captured_at) FROM runs") == odd["run"]
