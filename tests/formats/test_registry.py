import re
import shutil
import sys

import pytest

from roclake.formats.registry import readers
from tests.support.needs import ROOT
from tests.support.rocprofv3 import write_kernel_trace

MANUAL = (ROOT / "docs" / "formats.md").read_text()
[EXAMPLE] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package `acme` whose one module has the given source."""

    def install_(source):
        info = tmp_path / "site" / "acme-1.0.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[roclake.readers]\nacme = acme:AcmeReader\n")
        (info.parent / "acme.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        sys.modules.pop("acme", None)
        readers.cache_clear()

    yield install_
    sys.modules.pop("acme", None)
    readers.cache_clear()


def test_the_manuals_plug_in_reads_a_file_that_was_ignored_before(roclake, inbox, install):
    (inbox / "run.csv").write_text("acme_kernel,began,ended\ngemm.kd,1000,1250\n")
    assert roclake.ingest(inbox)["captures"] == []

    install(EXAMPLE)

    assert roclake.ingest(inbox)["ingested"] == 1
    assert roclake.rows(
        "SELECT format, kernel_name, duration_ns FROM dispatches JOIN captures USING (capture_id)"
    ) == [{"format": "acme", "kernel_name": "gemm", "duration_ns": 250}]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_library_that_is_missing", "ModuleNotFoundError"),
        ("class AcmeReader: pass", "not a subclass"),
        (EXAMPLE.replace('format = "acme"', ""), "does not name its format"),
        (EXAMPLE.replace('format = "acme"', 'format = "kineto"'), "already has the format"),
    ],
    ids=["import", "class", "nameless", "clash"],
)
def test_a_broken_plug_in_is_named_with_its_remedy(roclake, inbox, install, source, cause):
    install(source)
    result = roclake("ingest", inbox, "--workers", 0)
    message = " ".join(result.stderr.split())
    assert result.exit_code == 2
    assert cause in message
    assert "uninstall the package acme" in message


RUN = "acme_kernel,began,ended\ngemm.kd,1000,1250\n"


@pytest.mark.parametrize("method", ["recognize", "group"])
@pytest.mark.parametrize("error", ["KeyError", "FileNotFoundError"])
def test_a_file_that_a_plug_in_fails_on_waits_for_its_repair(
    roclake, inbox, install, caplog, method, error
):
    (inbox / "run.csv").write_text(RUN)
    write_kernel_trace(inbox)
    install(f"{EXAMPLE}\n    def {method}(self, _):\n        raise {error}('oops')\n")

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"], report["ignored"]) == (1, 1, 0)
    reason = roclake.value("SELECT reason FROM quarantine")
    assert f"run.csv: the acme reader failed on it ({error}: " in reason
    assert [record for record in caplog.records if record.exc_info] == []

    install(EXAMPLE)

    assert roclake.ingest(inbox)["ingested"] == 1
    assert roclake.rows("FROM quarantine") == []


def test_reingest_names_a_reader_that_is_gone(roclake, inbox, install, tmp_path):
    (inbox / "run.csv").write_text(RUN)
    install(EXAMPLE)
    [capture] = roclake.ingest(inbox)["captures"]
    shutil.rmtree(tmp_path / "site")
    readers.cache_clear()

    result = roclake("reingest", capture["capture_id"])

    message = " ".join(result.output.split())
    assert "the acme reader, which is not installed. Install the plug-in" in message


def test_the_manual_lists_every_format():
    assert [format for format in readers() if f"`{format}`" not in MANUAL] == []
