"""Input that is nested too deeply, or that holds no records."""

import pytest

from roclake.api.ingest import validate
from roclake.settings import Settings
from roclake.settings.load import load_settings
from roclake.support.errors import UsageError
from tests.support.rocprofv3 import Process, write_kernel_trace
from tests.support.rocprofv3_json import write_results

DEEP = "[" * 1000 + "]" * 1000
DEEP_TOML = {
    "lists": f"a = {DEEP}",
    "tables": "a = " + "{a = " * 1000 + "1" + "}" * 1000,
    "keys": "labels." + "a." * 1000 + "a = 1",
    "headers": "[caps" + ".a" * 1000 + "]",
}


def check(folder):
    return validate([folder], Settings(workers=0)).captures


@pytest.mark.parametrize("nesting", DEEP_TOML)
def test_a_deep_label_file_refuses_only_its_own_captures(inbox, nesting):
    for name in ("bad", "good"):
        write_kernel_trace(inbox / name)
    (inbox / "bad" / "roclake.toml").write_text(DEEP_TOML[nesting])
    bad, good = check(inbox)
    assert (bad.status, good.status) == ("quarantined", "valid")
    assert "roclake.toml: its tables or lists are nested more than 32 deep" in bad.reason


@pytest.mark.parametrize("nesting", DEEP_TOML)
def test_a_deep_settings_file_is_wrong_usage(tmp_path, nesting):
    (tmp_path / "deep.toml").write_text(DEEP_TOML[nesting])
    with pytest.raises(UsageError, match=r"deep\.toml: .* nested"):
        load_settings(tmp_path / "deep.toml")


@pytest.mark.parametrize(("name", "value"), [("EXCLUDE", DEEP), ("LABELS" + "__A" * 1000, "1")])
def test_a_deep_variable_is_wrong_usage(monkeypatch, name, value):
    monkeypatch.setenv(f"ROCLAKE_{name}", value)
    with pytest.raises(UsageError, match="in the environment"):
        load_settings()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1_results.json", '{"rocprofiler-sdk-tool": [{"metadata": {"a": [NaN, %s]}}]}'),
        ("a.pt.trace.json", '{"schemaVersion": 1, "deviceProperties": %s, "traceEvents": []}'),
        ("index.yaml", "rocprofiler-sdk:\n  rocpd:\n    files: %s"),
    ],
)
def test_deep_json_and_yaml_are_refused_with_a_cause(inbox, name, text):
    (inbox / name).write_text(text % DEEP)
    [outcome] = check(inbox)
    assert outcome.status == "quarantined"
    assert "RecursionError" not in outcome.reason


def only_its_header(path):
    path.write_text(path.read_text().splitlines(keepends=True)[0])


@pytest.mark.parametrize("with_agents", [False, True])
@pytest.mark.parametrize("folder", ["run", "node7"])
def test_a_kernel_trace_with_only_its_header_is_refused(inbox, folder, with_agents):
    process = Process(inbox / folder, "4242")
    process.kernels(["gemm"])
    only_its_header(process.path("kernel_trace.csv"))
    if with_agents:
        process.agents()
    [outcome] = check(inbox)
    assert outcome.status == "quarantined"
    assert "holds no records" in outcome.reason


def test_a_header_beside_records_is_a_result(inbox):
    process = Process(inbox, "4242")
    process.kernels(["gemm"])
    process.api_calls(["hipMalloc"])
    only_its_header(process.path("kernel_trace.csv"))
    [outcome] = check(inbox)
    assert (outcome.status, outcome.rows) == ("valid", {"dispatches": 0, "api_calls": 1})
    assert not any("no records" in warning for warning in outcome.warnings)


def test_an_idle_process_that_describes_itself_is_kept_with_a_warning(inbox):
    write_results(Process(inbox, "1"))
    [outcome] = check(inbox)
    assert outcome.status == "valid"
    assert "holds no records" in " ".join(outcome.warnings)
