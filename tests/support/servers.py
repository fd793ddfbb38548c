"""A pytest plug-in with the fixtures that start a server or a cluster, all on loopback."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import pytest

from tests.support.cli import Roclake
from tests.support.prefect import migrate
from tests.support.s3 import S3Server, seaweedfs
from tests.support.s3_proxy import Proxy, proxy_to
from tests.support.webhook import chat_server


@pytest.fixture(scope="session")
def s3_server():
    with seaweedfs() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch) -> S3Server:
    """A real S3 server, which the usual variables point to."""
    for name, value in s3_server.env.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def proxy(s3, monkeypatch) -> Iterator[Proxy]:
    """The same server behind a proxy that counts requests, and spoils those it is told to."""
    with proxy_to(s3) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    """Makes a new PREFECT_HOME. Its database is a copy of one that was migrated once."""
    template = cache(lambda: migrate(tmp_path_factory.mktemp("migrated")))

    def new(*, migrated=True):
        home = tmp_path_factory.mktemp("prefect")
        return shutil.copytree(template(), home, dirs_exist_ok=True) if migrated else home

    return new


@pytest.fixture(scope="session")
def dask_cluster():
    """Starts a LocalCluster with the given options, and gives its client."""

    @contextmanager
    def start(**options):
        from distributed import Client, LocalCluster

        with (
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client

    return start


@pytest.fixture(scope="session")
def remote_cluster():
    """Starts a Dask scheduler as a process of its own, in the given folder."""
    from tests.support import dask

    return dask.remote_cluster


@pytest.fixture(scope="session")
def demo(tmp_path_factory, prefect_home):
    """`roclake demo`, run once on Prefect and Dask, with a webhook configured."""
    folder = tmp_path_factory.mktemp("demo")
    roclake = Roclake(folder / "lake")
    with chat_server() as chat:
        env = {"PREFECT_HOME": str(prefect_home()), "ROCLAKE_REPORT__WEBHOOK_URL": chat.url()}
        result = roclake.run("demo", "--out", folder, env=env)
    assert result.returncode == 0, result.stderr
    entry = re.search(r"Dashboard: (.+)", result.stdout)[1]
    return SimpleNamespace(
        folder=folder, roclake=roclake, output=result.stdout, entry=entry, chat=chat
    )
