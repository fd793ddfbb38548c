"""The manual's examples as a reader runs them, on the demo fleet and all the real captures."""

import doctest
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from roclake import Lake
from tests.support.cli import Roclake
from tests.support.needs import ROOT
from tests.support.rocprofv3 import write_kernel_trace


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), flags=re.S | re.M)
    return [text for kind, text in fenced if kind == language]


def queries(page):
    return [q.strip() for block in blocks(page, "sql") for q in block.split(";") if q.strip()]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, prefect_home):
    """The folder in which its commands ran, and all that they printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    script = "\n".join(["trap '[ $? = 3 ] || exit 1' ERR", *blocks("docs/tutorial.md", "sh")])
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_HOME": str(prefect_home()),
    }
    done = subprocess.run(["bash", "-c", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return folder, done.stdout.decode()


@pytest.fixture(scope="module")
def everything(tutorial, shared, prefect_home):
    """The tutorial's lake, and the report of one night that adds every real capture to it."""
    folder, _ = tutorial
    roclake = Roclake(folder / "demo/lake")
    env = {"PREFECT_HOME": str(prefect_home())}
    night = roclake.run("nightly", shared / "captures", "--settle", 0, "--json", env=env)
    assert night.returncode == 0, night.stderr
    return Lake(roclake.lake), json.loads(night.stdout)


def test_the_tutorial_prints_what_it_shows_and_leaves_what_it_says(tutorial):
    folder, printed = tutorial
    for line in "".join(blocks("docs/tutorial.md", "")).splitlines():
        assert line in printed
    assert "paged_attention" in (folder / "timeline.html").read_text()
    assert Lake(folder / "colleague").sql("SELECT run FROM captures").to_pylist() == [
        {"run": "job-48977"}
    ]
    accepted = Lake(folder / "demo/lake").sql("SELECT workload FROM regressions WHERE triage > ''")
    assert accepted.to_pylist() == [{"workload": "llm-decode"}]


def test_one_night_loads_every_folder_of_real_captures_together(everything, shared):
    lake, report = everything
    assert (report["quarantined"], report["deferred"]) == (0, 0)
    shown = set(lake.sql("SELECT capture_id FROM captures")["capture_id"].to_pylist())
    assert {capture["capture_id"] for capture in report["captures"]} <= shown
    root = shared.resolve() / "captures"
    sources = (Path(capture["source"].partition("#")[0]) for capture in report["captures"])
    expected = [*root.glob("*/*/"), *root.glob("*/*.db")]
    assert {root.joinpath(*s.relative_to(root).parts[:2]) for s in sources} == set(expected)


@pytest.mark.parametrize(
    "query",
    [*queries("README.md"), *queries("docs/cookbook.md"), *queries("docs/thread-traces.md")],
    ids=lambda query: " ".join(query.split())[:50],
)
def test_a_query_of_the_manual_finds_rows(everything, query):
    lake, _ = everything
    assert lake.sql(query).num_rows


def test_the_detectors_example_prints_what_it_shows():
    [session] = blocks("docs/python.md", "pycon")
    example = doctest.DocTestParser().get_doctest(f">>> import roclake\n{session}", {}, "", "", 0)
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    write_kernel_trace(tmp_path / "captures", ["gemm", "gemm", "softmax"])
    monkeypatch.chdir(tmp_path)
    [example] = blocks("docs/python.md", "python")
    exec(example, {})
    assert "'kernel_name': 'gemm'" in capsys.readouterr().out
