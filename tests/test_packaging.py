"""The wheel, installed as a user installs it, beside their own `pipeline.py` and `flows.py`."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.needs import ROOT
from tests.support.rocprofv3 import write_kernel_trace

PACKAGES = {"roclake": ROOT / "pipeline/roclake", "roclake_flows": ROOT / "flows/roclake_flows"}


def site_packages(prefix):
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A virtual environment with the wheel and this one's libraries, but not the checkout."""
    dist, prefix = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("venv")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", dist]
    subprocess.run(build, cwd=ROOT, check=True)
    venv.create(prefix, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *dist.glob("*.whl")], check=True)
    # Python does not read the .pth files of a folder added this way, such as the editable install.
    (site_packages(prefix) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return prefix


@pytest.fixture
def run(installed, tmp_path):
    """Runs an installed program in the user's folder, which is also on PYTHONPATH."""
    for name in ("pipeline", "flows"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('the user\\'s {name}.py ran')")

    def run_(program, *args, **variables):
        env = os.environ | {"PYTHONPATH": str(tmp_path)} | variables
        command = [installed / "bin" / program, *args]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_


def files_of(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_module_and_data_file(installed):
    shipped = {name: files_of(site_packages(installed) / name) for name in PACKAGES}

    assert shipped == {name: files_of(source) for name, source in PACKAGES.items()}
    assert all(Path("py.typed") in files for files in shipped.values())
    assert {path.suffix for path in shipped["roclake"]} >= {".sql", ".js", ".css", ".jinja"}


def test_the_command_and_the_import_work(run, installed):
    assert "nightly" in run("roclake", "--help")
    location = run("python", "-c", "import roclake; roclake.Lake; print(roclake.__file__)")
    assert Path(location.strip()).is_relative_to(installed)


def test_the_nightly_flow_runs_on_a_dask_worker(run, prefect_home, tmp_path):
    write_kernel_trace(tmp_path / "inbox", ["gemm", "gemm", "softmax"])
    options = ("--lake", "lake", "--workers", "1", "--settle", "0")

    run("roclake", "nightly", "inbox", *options, PREFECT_HOME=str(prefect_home()))

    query = "SELECT count(*) AS n FROM dispatches"
    rows = run("roclake", "sql", query, "--lake", "lake", "--format", "json")
    assert json.loads(rows) == [{"n": 3}]
    assert (tmp_path / "lake/dashboard/index.html").exists()
