"""Real processes: killed part-way, or racing on one lake."""

import time

import pytest

from tests.support.rocprofv3 import Process

CAPTURES = 40
PER_CAPTURE = """
SELECT (SELECT count(*) FROM dispatches d WHERE d.capture_id = c.capture_id)
     + (SELECT count(*) FROM api_calls a WHERE a.capture_id = c.capture_id)
     + (SELECT sum(calls) FROM kernel_summary k WHERE k.capture_id = c.capture_id)
FROM captures c
"""


@pytest.fixture
def night(inbox):
    for number in range(CAPTURES):
        process = Process(inbox / f"job{number}")
        process.kernels(["a", "b", "c"])
        process.api_calls(["hipLaunchKernel"] * 3)
    return inbox


def test_after_kill_9_each_capture_is_whole_or_absent_and_a_rerun_completes(roclake, night):
    for wanted in (2, 12):
        with roclake.spawn("ingest", night, "--workers", 0) as run:
            while len(list(roclake.lake.glob("manifests/*.json"))) < wanted:
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.002)
            run.kill()
        assert roclake("publish").exit_code == 0
        visible = roclake.column(PER_CAPTURE)
        assert wanted <= len(visible) < CAPTURES
        assert set(visible) == {9}
        assert roclake.value("SELECT count(*) FROM dispatches") == 3 * len(visible)

    roclake.ingest(night)

    assert roclake.column(PER_CAPTURE) == [9] * CAPTURES


def test_two_runs_at_once_ingest_each_capture_once(roclake, night):
    runs = [roclake.spawn("ingest", night, "--workers", 0) for _ in range(2)]
    errors = [run.communicate()[1] for run in runs]

    assert [run.returncode for run in runs] == [0, 0], errors
    assert roclake.column(PER_CAPTURE) == [9] * CAPTURES
    assert roclake.value("SELECT max(revision) FROM captures") == 1
