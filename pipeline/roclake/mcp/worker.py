"""Runs each call in a child process, so that a timeout can always kill it."""

import signal
from pathlib import Path

import anyio
import anyio.to_process

from roclake.api.session import sandbox_folder
from roclake.mcp.tool import Tool
from roclake.settings import Settings
from roclake.support.errors import AnalysisRefused

_MAX_CONCURRENT_CALLS = 4
_ORPHAN_SECONDS = 10


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limiter = anyio.CapacityLimiter(_MAX_CONCURRENT_CALLS)

    async def respond(self, tool: Tool) -> str:
        """Cancelling kills the child process. Idle processes are reused."""
        seconds = self._settings.mcp.seconds
        with sandbox_folder(self._settings) as folder:
            try:
                with anyio.fail_after(seconds):
                    text = await anyio.to_process.run_sync(
                        _respond,
                        tool,
                        self._settings,
                        folder,
                        cancellable=True,
                        limiter=self._limiter,
                    )
            except TimeoutError:
                cause = f"it was stopped at the {seconds:g} s limit"
                remedy = "Ask about fewer captures, or raise mcp.seconds in the settings"
                raise AnalysisRefused(tool.name, cause, remedy) from None
            except anyio.BrokenWorkerProcess:
                cause = "its process ended early, perhaps for lack of memory"
                raise AnalysisRefused(tool.name, cause, "Ask for less at once") from None
            await anyio.to_thread.run_sync(tool.deliver, folder)
        return text


def _respond(tool: Tool, settings: Settings, scratch: Path) -> str:
    # This timer ends an endless query even if the server has been killed.
    signal.setitimer(signal.ITIMER_REAL, settings.mcp.seconds + _ORPHAN_SECONDS)
    try:
        return tool.respond(settings, scratch)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
