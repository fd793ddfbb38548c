import pytest

from tests.support.prefect import prefect_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect")) as started:
        yield started


@pytest.fixture(scope="module")
def connected(server):
    """Flows that run in this process report to the server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(server.home))
        from flows import runtime

        runtime.prepare()
        from prefect import settings
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

    names = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_HOME")
    with settings.temporary_settings({getattr(settings, n): server.env[n] for n in names}):
        yield server
        APILogWorker.drain_all()
        EventsWorker.drain_all()
