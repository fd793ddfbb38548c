"""Counters outlive timestamps that a spreadsheet rounded, in the CSV files of every profiler."""

import pytest

from roclake.formats.registry import readers
from tests.support.reading import read_folder

ORIGIN_NS = 20_000_000_000_000_123
ROWS = 12
_V2 = "Dispatch_ID,GPU_ID,PID,Kernel_Name"
_V3 = "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name"
_TIMES = "Start_Timestamp,End_Timestamp"
# By layout and file: the columns after those of the dispatch, and their cells.
LAYOUTS = {
    "rocprof": {"results.csv": ("Index,gpu-id,pid,KernelName,SQ_WAVES,BeginNs,EndNs", "64,{}")},
    "rocprofv2": {"results_1.csv": (f"{_V2},SQ_WAVES,{_TIMES}", "64,{}")},
    "compute": {"pmc_perf.csv": (f"{_V2},SQ_WAVES,{_TIMES}", "64,{}")},
    "compute with timestamps": {
        "pmc_perf.csv": (f"{_V2},SQ_WAVES", "64"),
        "timestamps.csv": (f"{_V2},{_TIMES}", "{}"),
    },
    "rocprofv3": {
        "a_counter_collection.csv": (f"{_V3},Counter_Name,Counter_Value,{_TIMES}", "SQ_WAVES,64,{}")
    },
}
LAYOUTS["rocprofv3 with a trace"] = LAYOUTS["rocprofv3"] | {
    "a_kernel_trace.csv": (f"{_V3},{_TIMES}", "{}")
}
ROUNDINGS = {
    "scientific": lambda time: f"{time:.5E}",
    "decimal comma": lambda time: f'"{time:.5E}"'.replace(".", ","),
    "float": lambda time: f"{float(time):.1f}",
    "15 digits": lambda time: str(time // 100 * 100),
}


def write(folder, layout, rounded, pid=7001):
    folder.mkdir(exist_ok=True)
    for name, (header, cells) in LAYOUTS[layout].items():
        lines = [header]
        for number in range(1, ROWS + 1):
            start = ORIGIN_NS + number * 2331
            times = f"{rounded(start)},{rounded(start + 1237)}"
            lines.append(f"{number},1,{pid},gemm,{cells.format(times)}")
        (folder / name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_counters_load_without_their_times(tmp_path, layout, rounding):
    write(tmp_path, layout, ROUNDINGS[rounding])
    [read] = read_folder(tmp_path, readers().values())
    assert read.column("counters", "value") == [64] * ROWS
    assert read.column("dispatches", "start_ns") == [None] * ROWS
    assert "a spreadsheet rounded timestamps" in read.capture.warnings[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sound_times_are_kept_and_identify_the_capture(tmp_path, layout):
    write(tmp_path, layout, lambda time: f"'{time}")
    [read] = read_folder(tmp_path, readers().values())
    assert read.column("dispatches", "start_ns")[0] == ORIGIN_NS + 2331
    assert (read.capture.warnings, read.capture.facts.identity) == ([], None)


def test_runs_with_the_same_counters_stay_apart_and_a_copy_does_not(roclake, inbox):
    for number, layout in enumerate(LAYOUTS):
        for run, pid in (("a", 7001), ("copy", 7001), ("b", 7002)):
            write(inbox / f"{number}{run}", layout, ROUNDINGS["scientific"], pid + 10 * number)
    roclake.ingest(inbox)
    assert roclake.value("SELECT count(*) FROM captures") == 2 * len(LAYOUTS)
    timed = "SELECT count(*) FROM dispatches WHERE valid_time OR duration_ns IS NOT NULL"
    assert roclake.value(timed) == 0


def test_a_real_folder_with_rounded_times_gives_its_counters(shared):
    [read] = read_folder(shared / "workloads" / "mi300x-rounded-times", readers().values())
    waves = [row["value"] for row in read.rows("counters") if row["counter_name"] == "SQ_WAVES"]
    assert waves == [1048576 / 64] * 3
    assert read.column("dispatches", "end_ns") == [None] * 3
    assert len(read.capture.warnings) == 1
