import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from roclake import Lake
from roclake.api import archive
from roclake.api.ingest import publish
from tests.support.archives import build_lake, settings_of, views_of
from tests.support.cli import Roclake
from tests.support.needs import SHARED, require
from tests.support.release import Release

pytest_plugins = ["tests.support.scheduling", "tests.support.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and the commands under test would inherit
    # that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _nothing_from_the_developers_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ROCLAKE_", "ROCPROF_", "PREFECT_", "AWS_")):
                patch.delenv(name)
        # Without bytecode, each process that a test starts compiles the whole package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("POLARS_ICEBERG_PLANNER", "pyiceberg")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_fsync():
    """Only a power cut could show a difference. Processes that a test starts still call it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real captures beside the checkout."""
    require(SHARED.is_dir(), f"real captures in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def release(tmp_path_factory) -> Release:
    """The command line of the first release."""
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def inbox(tmp_path) -> Path:
    """An empty source folder."""
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def roclake(tmp_path) -> Roclake:
    """The command line, on a lake of its own."""
    return Roclake(tmp_path / "lake")


@pytest.fixture
def lake(roclake) -> Lake:
    """The same lake as `roclake`'s, from Python."""
    return Lake(roclake.lake)


@pytest.fixture
def other(tmp_path):
    """The command line, on a second lake that does not exist yet."""
    return Roclake(tmp_path / "other")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A lake of three captures, its sources and its archives. Tests change only copies of it."""
    top = tmp_path_factory.mktemp("model")
    ids = build_lake(top / "sources", top / "lake")
    settings = settings_of(top / "lake")
    publish(settings, create_warehouse=False)
    for name in ("bag", "bag.tar"):
        archive.create(settings, str(top / name))
    places = {name: top / name for name in ("lake", "sources", "bag")}
    return SimpleNamespace(**places, tar=top / "bag.tar", ids=ids, views=views_of(top / "lake"))


@pytest.fixture
def filled(model, roclake):
    """The command line, on a copy of the model lake."""
    shutil.copytree(model.lake, roclake.lake)
    return roclake
