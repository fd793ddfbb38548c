import shutil
from types import SimpleNamespace

import pytest

from roclake.api import archive as api
from roclake.api.ingest import publish
from tests.support.archives import build_lake, settings_of, views_of
from tests.support.cli import Roclake


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A lake of three captures, its sources and its archives. Tests change only copies of it."""
    top = tmp_path_factory.mktemp("model")
    ids = build_lake(top / "sources", top / "lake")
    settings = settings_of(top / "lake")
    publish(settings)
    for name in ("bag", "bag.tar"):
        api.create(settings, str(top / name))
    places = {name: top / name for name in ("lake", "sources", "bag")}
    return SimpleNamespace(**places, tar=top / "bag.tar", ids=ids, views=views_of(top / "lake"))


@pytest.fixture
def filled(model, roclake):
    """The command line, on a copy of the model lake."""
    shutil.copytree(model.lake, roclake.lake)
    return roclake


@pytest.fixture
def bag(model, tmp_path):
    """A copy of the model's folder archive."""
    return shutil.copytree(model.bag, tmp_path / "bag")


@pytest.fixture
def other(tmp_path):
    """The command line, on a second lake that does not exist yet."""
    return Roclake(tmp_path / "other")
