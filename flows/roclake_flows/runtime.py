"""Configures Prefect. Call `prepare` before importing it, since it reads its settings only once."""

import os
from urllib.parse import urlsplit

from roclake.support.errors import RoclakeError

_DEFAULTS = {
    # The temporary server migrates its database on first start, which can exceed the default 20 s.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    # It shares the terminal, and logs tracebacks for the work that its own shutdown cancels.
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "DO_NOT_TRACK": "1",
}


def prepare(*, quiet: bool = True) -> None:
    """With `quiet`, the terminal gets only warnings. Prefect's UI still gets the full log."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "WARNING" if quiet else "INFO")
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def reach_server() -> str | None:
    """The address of the Prefect server once it has answered, or None if none is set."""
    prepare()
    import httpx
    from prefect.settings import get_current_settings

    if not (url := get_current_settings().api.url):
        return None
    from prefect.client.orchestration import get_client

    shown = url.replace(urlsplit(url).netloc.rpartition("@")[0] + "@", "", 1)
    try:
        with get_client(sync_client=True) as client:
            # The health check would pass with a wrong password.
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        remedy = (
            "Set PREFECT_API_AUTH_STRING to its user:password, or PREFECT_API_KEY for Prefect Cloud"
            if status in (401, 403)
            else "Check PREFECT_API_URL, which ends in /api"
        )
        raise RoclakeError(shown, f"Prefect answered with status {status}", remedy) from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, RuntimeError) as error:
        raise RoclakeError(
            shown,
            f"no Prefect server answers ({error or type(error).__name__})",
            "Start it, or correct PREFECT_API_URL; `roclake ingest` works without Prefect",
        ) from None
    return shown


def prepare_run() -> None:
    """Before a flow runs in this process: reach the server, or else set up a temporary one."""
    if not reach_server():
        from roclake_flows import temporary_server

        temporary_server.install()


def check() -> str:
    """For `doctor`."""
    if server := reach_server():
        return f"{server} answers"
    from prefect.settings import get_current_settings

    from roclake.api.doctor import writable_folder

    home = get_current_settings().home
    writable_folder(str(home), "PREFECT_HOME")
    return f"no PREFECT_API_URL, so each run starts a temporary server, with its history in {home}"
