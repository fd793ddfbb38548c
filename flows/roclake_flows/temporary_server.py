"""Prefect's temporary server, made to end with this process.

Prefect stops it only in an `atexit` handler, which does not run after SIGTERM or SIGKILL.
"""

import subprocess
import sys
from typing import Any

from prefect.server.api.server import SubprocessASGIServer

from roclake_flows import watchdog


class _WatchedServer(SubprocessASGIServer):
    def _run_uvicorn_command(self) -> subprocess.Popen[Any]:
        server = super()._run_uvicorn_command()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__, str(server.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )
        return server


def install() -> None:
    """Prefect keeps one server object per process, and starts it when a flow first needs it."""
    _WatchedServer()
