import gzip
import pickle
import zipfile

import pytest

from roclake.settings.caps import GIB, MIB, Caps
from roclake.settings.load import load_settings
from roclake.support.errors import CaptureRefused
from tests.support.other_profilers import event, launch, span, write_kineto


def test_by_default_only_pytorch_traces_get_the_larger_caps():
    caps = Caps()
    caps.require_file_size("a", 4 * GIB, "kineto")
    caps.require_rows("a", "kineto", "operators", 32_000_000)
    for refused in (
        lambda: caps.require_file_size("a", 4 * GIB + 1, "kineto"),
        lambda: caps.require_file_size("a", 256 * MIB + 1, "rocprofv3-json"),
        lambda: caps.require_rows("a", "kineto", "api_calls", 32_000_001),
        lambda: caps.require_rows("a", "kineto", "dispatches", 2_000_001),
        lambda: caps.require_rows("a", "rpd", "operators", 2_000_001),
    ):
        with pytest.raises(CaptureRefused):
            refused()


@pytest.mark.parametrize("variable", ["ROCPROF_MAX_FILE_MIB", "ROCLAKE_CAPS__MAX_FILE_MIB"])
def test_a_cap_set_to_its_default_applies_wherever_the_settings_go(monkeypatch, variable):
    monkeypatch.setenv(variable, "256")
    caps = load_settings().caps
    for copy in (pickle.loads(pickle.dumps(caps)), Caps.model_validate(caps.model_dump())):
        with pytest.raises(CaptureRefused, match=r"256 MiB.*ROCPROF_MAX_FILE_MIB"):
            copy.require_file_size("a", 256 * MIB + 1, "kineto")


@pytest.mark.parametrize("packing", ["plain", "gzip", "zip"])
def test_a_trace_past_the_general_caps_loads_under_its_own(roclake, inbox, monkeypatch, packing):
    operators = [event("cpu_op", "x" * 400_000, span(n)) for n in range(4)]
    path = write_kineto(inbox / "a.json", [*launch(0, "k"), *operators])
    if packing == "gzip":
        path.write_bytes(gzip.compress(path.read_bytes()))
    if packing == "zip":
        with zipfile.ZipFile(inbox / "job.zip", "w") as bundle:
            bundle.write(path, "a.json")
            bundle.writestr("notes.txt", "")
        path.unlink()
    monkeypatch.setenv("ROCPROF_MAX_FILE_MIB", "1")
    monkeypatch.setenv("ROCPROF_MAX_RECORDS", "3")
    for variable, value in (("FILE_MIB", "2"), ("RECORDS", "4")):
        assert roclake.ingest(inbox)["quarantined"] == 1
        monkeypatch.setenv(f"ROCLAKE_CAPS__MAX_PYTORCH_{variable}", value)
    assert roclake.ingest(inbox)["ingested"] == 1
