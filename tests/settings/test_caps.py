import pytest

from roclake.settings.load import load_settings
from tests.support.rocprofv3 import Process, write_kernel_trace

DEFAULTS = {
    "ROCPROF_MAX_RECORDS": ("max_records", 2_000_000),
    "ROCPROF_MAX_FILE_MIB": ("max_file_mib", 256),
    "ROCPROF_MAX_HIDDEN_TOKENS": ("max_hidden_tokens", 4_000_000),
    "ROCPROF_MAX_ATT_TRACES": ("max_att_traces", 256),
    "ROCPROF_MAX_ATT_CODE_OBJECTS": ("max_att_code_objects", 256),
}
NO_COUNTS = ["", "0", "-3", "2.5", "1e6", "1_000", "1,000", "64M", "٣", str(2**64), "9" * 5000]


@pytest.mark.parametrize("variable", DEFAULTS)
def test_each_variable_is_parsed_as_the_viewer_does(variable, monkeypatch):
    field, default = DEFAULTS[variable]
    cases = {"7": 7, " +12\n": 12, "007": 7, str(2**64 - 1): 2**64 - 1}
    for text, expected in (cases | dict.fromkeys(NO_COUNTS, default)).items():
        monkeypatch.setenv(variable, text)
        assert getattr(load_settings().caps, field) == expected, text


def test_the_record_cap_is_inclusive_and_counts_each_table_alone(roclake, inbox):
    at_cap = Process(inbox / "at")
    at_cap.kernels(["k"] * 5)
    at_cap.api_calls(["hipLaunchKernel"] * 5)
    over = Process(inbox / "over")
    over.kernels(["k"] * 5)
    over.api_calls(["hipLaunchKernel"] * 6)

    report = roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "5"})

    assert [c["status"] for c in report["captures"]] == ["ingested", "quarantined"]
    reason = roclake.value("SELECT reason FROM quarantine")
    assert "6 rows of api_calls are over the 5 record limit" in reason
    assert "ROCPROF_MAX_RECORDS" in reason
    assert roclake.value("SELECT count(*) FROM dispatches") == 5
    assert len(list((roclake.lake / "tables/dispatches").rglob("*.parquet"))) == 1


def test_a_refused_capture_loads_once_the_cap_is_raised(roclake, inbox):
    write_kernel_trace(inbox, ["k"] * 3)
    for _ in range(2):
        assert roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "2"})["quarantined"] == 1

    assert roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "3"})["ingested"] == 1
    assert roclake.rows("FROM quarantine") == []


@pytest.mark.parametrize(("extra", "status"), [(0, "ingested"), (1, "quarantined")])
def test_the_file_cap_is_inclusive_to_the_byte(roclake, inbox, extra, status):
    trace = write_kernel_trace(inbox)
    trace.write_bytes(trace.read_bytes().ljust(2**20 + extra, b"\n"))

    [capture] = roclake.ingest(inbox, env={"ROCPROF_MAX_FILE_MIB": "1"})["captures"]

    assert capture["status"] == status
    if extra:
        assert "1048577 bytes are over the 1 MiB" in capture["reason"]
        assert "ROCPROF_MAX_FILE_MIB" in capture["reason"]
