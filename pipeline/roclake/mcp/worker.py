"""Runs each call in a child process, the only thing that a time limit can always stop."""

import signal
from pathlib import Path

import anyio
import anyio.to_process

from roclake.mcp.tool import Tool
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import AnalysisRefused

_CALLS_AT_ONCE = 4
_ORPHAN_SECONDS = 10


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._places = anyio.CapacityLimiter(_CALLS_AT_ONCE)

    async def respond(self, tool: Tool) -> str:
        """Cancelling it kills the child. Idle children are used again."""
        seconds = self._settings.mcp.seconds
        with scratch_folder(self._settings) as folder:
            try:
                with anyio.fail_after(seconds):
                    text = await anyio.to_process.run_sync(
                        _respond,
                        tool,
                        self._settings,
                        Path(folder),
                        cancellable=True,
                        limiter=self._places,
                    )
            except TimeoutError:
                cause = f"it was stopped at the {seconds:g} s limit"
                remedy = "Ask about fewer captures, or raise mcp.seconds in the settings"
                raise AnalysisRefused(tool.name, cause, remedy) from None
            except anyio.BrokenWorkerProcess:
                cause = "its process ended early, perhaps for lack of memory"
                raise AnalysisRefused(tool.name, cause, "Ask for less at once") from None
            await anyio.to_thread.run_sync(tool.deliver, Path(folder))
        return text


def _respond(tool: Tool, settings: Settings, scratch: Path) -> str:
    # Should the server be killed, nobody else would end an endless query.
    signal.setitimer(signal.ITIMER_REAL, settings.mcp.seconds + _ORPHAN_SECONDS)
    try:
        return tool.respond(settings, scratch)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
