import os
from unittest.mock import patch

import pytest

from roclake_flows import runtime
from tests.support.prefect import prefect_server


@pytest.fixture(autouse=True, scope="module")
def _not_the_developers_prefect(tmp_path_factory):
    """Prefect reads its profiles when it is imported, and one may name a real server."""
    home = tmp_path_factory.mktemp("prefect-home")
    with patch.dict(os.environ, PREFECT_HOME=str(home)):
        runtime.prepare()
        from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    with patch.dict(os.environ), temporary_settings({PREFECT_HOME: home, PREFECT_API_URL: None}):
        yield


@pytest.fixture(scope="package")  # even an idle server uses CPU
def server(prefect_home):
    with prefect_server(prefect_home()) as started:
        yield started


@pytest.fixture(scope="module")
def connected(server):
    """Flows that run in this process report to the server."""
    from prefect import settings
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    names = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")
    with settings.temporary_settings({getattr(settings, n): server.env[n] for n in names}):
        yield server
        APILogWorker.drain_all()
        EventsWorker.drain_all()
