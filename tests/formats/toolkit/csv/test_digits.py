"""Timestamps that a spreadsheet cut to 15 digits, in the CSV files of every profiler."""

import re

import pytest

from roclake.formats.registry import readers
from roclake.formats.toolkit.csv import CLOCK, CsvFile
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder

ORIGIN_NS = 2_000_000_000_000_000
# Each file's header, and the cells of a row before its start and end.
FILES = {
    "7_kernel_trace.csv": ('"Agent_Id","Kernel_Name","Start_Timestamp","End_Timestamp"', "1,gemm"),
    "results.csv": ('"gpu-id","KernelName","BeginNs","EndNs"', "1,gemm"),
    "results_7.csv": ("GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp", "1,gemm"),
    "pmc_perf.csv": ("GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp", "1,gemm"),
    "hip_api_trace_7.csv": (
        "Domain,Function,Correlation_ID,Start_Timestamp,End_Timestamp",
        "HIP_API_DOMAIN,hipMalloc,1",
    ),
}
each_file = pytest.mark.parametrize("name", FILES)


def write(folder, name, rows, gap_ns, duration_ns=1237, origin_ns=ORIGIN_NS):
    header, cells = FILES[name]
    starts = [origin_ns + n * gap_ns for n in range(rows)]
    lines = [header, *(f"{cells},{start},{start + duration_ns}" for start in starts)]
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def cut(path):
    def padded(number):
        return number[0][:15].ljust(len(number[0]), "0")

    path.write_text(re.sub(r"\d{16,}", padded, path.read_text()))


def warnings_of(folder):
    [read] = read_folder(folder, readers().values())
    return [warning for warning in read.capture.warnings if "15 digits" in warning]


@each_file
@pytest.mark.parametrize(
    ("gap_ns", "origin_ns"),
    [(10**7 + 331, ORIGIN_NS), (2331, 10 * ORIGIN_NS)],
    ids=["16 digits, 80 ms", "17 digits, a burst"],
)
def test_cut_timestamps_are_refused(tmp_path, name, gap_ns, origin_ns):
    path = write(tmp_path, name, 8, gap_ns, origin_ns=origin_ns)
    assert warnings_of(tmp_path) == []

    cut(path)
    with pytest.raises(CaptureRefused, match=f"{name}: a spreadsheet cut its timestamps to 15"):
        warnings_of(tmp_path)


@each_file
def test_a_burst_in_steps_of_10_ns_may_be_sound_and_gets_a_warning(tmp_path, name):
    write(tmp_path, name, 500, gap_ns=2330, duration_ns=1230)
    [warning] = warnings_of(tmp_path)
    assert name in warning


@each_file
@pytest.mark.parametrize(
    ("rows", "gap_ns", "duration_ns", "origin_ns"),
    [
        (2, 10**9 + 330, 1230, ORIGIN_NS),
        (50, 10**7 + 40, 1240, ORIGIN_NS + 10),
        (50, 10**7 + 160, 1280, ORIGIN_NS + 30),
        (50, 10**7 + 1000, 3000, ORIGIN_NS),
        (50, 10**7 + 330, 1230, ORIGIN_NS + 3),
        (50, 10**7 + 330, 1230, ORIGIN_NS // 10),
        (50, 10**7 + 330, 1230, ORIGIN_NS * 10),
    ],
    ids=["tiny", "40 ns", "160 ns", "microseconds", "no zeros", "15 digits", "16 digits kept"],
)
def test_sound_clocks_load_without_a_word(tmp_path, name, rows, gap_ns, duration_ns, origin_ns):
    write(tmp_path, name, rows, gap_ns, duration_ns, origin_ns)
    assert warnings_of(tmp_path) == []


def test_the_whole_file_is_judged_and_not_each_block(tmp_path):
    path = write(tmp_path, "results.csv", 50, gap_ns=10**7 + 330, duration_ns=1230)

    def rows():
        file = CsvFile(path, str(path), ["EndNs"])
        return sum(map(len, file.batches({"BeginNs": CLOCK, "EndNs": CLOCK}, block_bytes=64)))

    with pytest.raises(CaptureRefused, match="15 digits"):
        rows()
    path.write_text(f"{path.read_text()}1,gemm,{ORIGIN_NS},{ORIGIN_NS + 1}\n")
    assert rows() == 51


def test_a_cut_copy_beside_its_original_adds_no_dispatches(roclake, inbox):
    original = write(inbox, "results.csv", 8, gap_ns=10**7 + 331)
    (inbox / "results_excel.csv").write_bytes(original.read_bytes())
    cut(inbox / "results_excel.csv")

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (1, 1)
    assert roclake.value("SELECT count(*) FROM dispatches") == 8
