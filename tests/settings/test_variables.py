import re

import pytest

from roclake.api.doctor import examine
from roclake.settings.load import load_settings, unknown_variables
from roclake.support.errors import UsageError
from tests.support.needs import ROOT
from tests.support.rocprofv3 import write_kernel_trace


def test_a_mistyped_variable_warns_once_and_the_command_goes_on(roclake, inbox):
    write_kernel_trace(inbox)
    env = {"ROCLAKE_WROKERS": "2", "ROCLAKE_WEBHOOK_URL": "http://127.0.0.1/secret"}

    result = roclake.run("validate", inbox, "--workers", 0, "--json", env=env)

    assert (result.returncode, result.stdout[0]) == (0, "{")
    assert result.stderr.splitlines() == [
        f"Warning: ROCLAKE_{typed}: it is not a setting, and is ignored. "
        f"Write ROCLAKE_{meant}, if that was meant."
        for typed, meant in (("WEBHOOK_URL", "REPORT__WEBHOOK_URL"), ("WROKERS", "WORKERS"))
    ]


@pytest.mark.parametrize(
    ("name", "meant"),
    [("REPORT__WEBHOK_URL", "webhook_url"), ("CLUSTER__SLURM__PARTITON", "partition")],
)
def test_an_unknown_key_of_a_section_is_an_error(monkeypatch, name, meant):
    monkeypatch.setenv(f"ROCLAKE_{name}", "x")
    with pytest.raises(UsageError, match=meant):
        load_settings()


def test_loading_again_does_not_warn_again(monkeypatch, caplog):
    monkeypatch.setenv("ROCLAKE_SCRACTH", "/s")
    assert [load_settings().scratch for _ in range(2)] == [None, None]
    assert caplog.text.count("ROCLAKE_SCRACTH") == 1


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("ROCLAKE_CONFG", "ROCLAKE_CONFIG,"),
        ("ROCLAKE_WEBHOOK_URL", "ROCLAKE_REPORT__WEBHOOK_URL,"),
        ("ROCLAKE_S3_ENDPOINT_URL", "ROCLAKE_S3__ENDPOINT_URL,"),
        ("ROCLAKE_CLUSTR__SLURM__PARTITION", "ROCLAKE_CLUSTER__SLURM__PARTITION,"),
        ("ROCLAKE_LAKE__X", "ROCLAKE_LAKE,"),
        ("ROCLAKE_QQQQ", "docs/settings.md"),
    ],
)
def test_the_nearest_name_is_offered(name, remedy):
    [unknown] = unknown_variables({name: "1"})
    assert remedy in unknown.remedy


def test_what_kubernetes_and_the_project_set_is_quiet():
    endings = ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT", "PORT_8080_TCP")
    endings += ("PORT_8080_TCP_ADDR", "PORT_53_UDP_PROTO", "PORT_8080_TCP_PORT")
    names = {f"ROCLAKE_{service}{end}" for service in ("", "DASK_UI_") for end in endings}
    for folder in ("deploy", "configs", "docs", "flows", "pipeline", ".ci"):
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                names.update(re.findall(r"ROCLAKE_\w+", path.read_text(errors="replace")))

    assert {"ROCLAKE_CONFIG", "ROCLAKE_DEBUG"} <= names
    assert unknown_variables(dict.fromkeys(names, "1")) == []


def test_a_table_takes_any_key_and_a_section_takes_json(monkeypatch, caplog):
    monkeypatch.setenv("ROCLAKE_LABELS__OWNER", "ml")
    monkeypatch.setenv("ROCLAKE_CLUSTER__SLURM", '{"partition": "cpu"}')
    monkeypatch.setenv("ROCLAKE_workers", "3")

    settings = load_settings()

    assert (settings.labels, settings.cluster.slurm.partition) == ({"owner": "ml"}, "cpu")
    assert (settings.workers, caplog.text) == (3, "")


def test_doctor_counts_a_mistyped_variable_as_a_warning(monkeypatch):
    monkeypatch.setenv("ROCLAKE_LAEK", "x")
    findings = examine([], None, {}, {})
    loaded, mistyped = next(findings), next(findings)
    assert (loaded.verdict, mistyped.verdict) == ("ok", "warning")
    assert "ROCLAKE_LAKE," in mistyped.remedy
