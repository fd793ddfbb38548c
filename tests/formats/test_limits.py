"""Limits of docs/limits.md that no reader's own tests try at and past their value."""

import json

import pytest

from roclake.formats.registry import readers
from roclake.support.errors import CaptureRefused
from tests.support import other_profilers as other
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Kernel, Process
from tests.support.traces import (
    VALU,
    Wave,
    edit_json,
    run,
    write_folder,
    write_json,
    write_sidecars,
)

CAP = 12


def listing(inbox, count):
    """A function's heading is a row too."""
    program = [("v_nop", VALU, "")] * (count - 1)
    write_folder(inbox, [Wave(run(1, program=program))], program)


def waves(inbox, count):
    folder = write_folder(inbox, [Wave(run(1), slot=n) for n in range(count)])
    (folder / "occupancy.json").unlink()


def sidecar(name, key, row):
    def write(inbox, count):
        rows = [[time, *row] for time in range(1, count + 1)]
        edit_json(write_sidecars(write_folder(inbox)) / name, **{key: rows})

    return write


def states(inbox, count):
    write_folder(inbox, [Wave(run(), timeline=[[2 + n % 2, 1] for n in range(count)])])


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        pytest.param(listing, CAP, id="code.json"),
        pytest.param(waves, CAP, id="filenames.json"),
        pytest.param(sidecar("occupancy.json", "0", [9, 0, 0, 1, 1]), CAP, id="occupancy"),
        pytest.param(sidecar("se0_perfcounter.json", "data", [1] * 5 + [0]), CAP, id="counters"),
        pytest.param(sidecar("other_simd_se0_0.json", "instructions", [9, 3]), CAP, id="other"),
        pytest.param(sidecar("shaderdata_0_0.json", "records", [7, 1, 0, 2, 0]), CAP, id="data"),
        pytest.param(states, 16 * CAP, id="states"),
    ],
)
def test_the_record_cap_counts_each_list_of_a_decoded_folder(roclake, inbox, write, limit):
    write(inbox / "at", limit)
    write(inbox / "past", limit + 1)

    report = roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": str(CAP)})

    at, past = sorted(report["captures"], key=lambda capture: capture["source"])
    assert (at["status"], past["status"]) == ("ingested", "quarantined"), report
    assert f"{limit + 1} " in past["reason"]
    assert "ROCPROF_MAX_RECORDS" in past["reason"]


def stall_reasons(inbox, count):
    code = write_folder(inbox) / "code.json"
    content = json.loads(code.read_text())
    rows = [[*row, [1] * count] for row in content["code"]]
    write_json(code, {"code": rows, "header": content["header"] + ", Stall_Reasons"})


def latest_cycle(inbox, cycle):
    edit_json(write_folder(inbox) / "occupancy.json", **{"0": [[cycle, 9, 0, 0, 1, 1]]})


def agents(inbox, count):
    Process(inbox).agents(count - 1)
    Process(inbox).kernels(["gemm"])


def processes(inbox, count):
    inbox.mkdir()
    rows = (row for pid in range(count) for row in other.v1_rows(["k"], pid, timed=False))
    other.write_csv(inbox / "results.csv", other.V1_HEADER, rows)


@pytest.mark.parametrize(
    ("write", "limit", "cause"),
    [
        (stall_reasons, 256, "257 stall reasons"),
        (latest_cycle, 2**53, "out of range"),
        (agents, 4096, "over 4096 agents"),
        (processes, 4096, "over 4096 processes"),
    ],
)
def test_a_fixed_limit_passes_and_one_more_is_refused(inbox, write, limit, cause):
    write(inbox / "at", limit)
    write(inbox / "past", limit + 1)
    assert read_folder(inbox / "at", readers().values())
    with pytest.raises(CaptureRefused, match=cause):
        read_folder(inbox / "past", readers().values())


def test_a_capture_may_span_more_than_a_double_can_count(roclake, inbox):
    Process(inbox).kernels([Kernel("first", 0), Kernel("last", 2**53 + 1)])
    roclake.ingest(inbox)
    assert roclake.value("SELECT max(start_ns) - min(start_ns) FROM dispatches") == 2**53 + 1
