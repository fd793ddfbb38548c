"""Calls the MCP tools: through the SDK's client and a real `roclake mcp`, or in this process."""

import json
import os
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from roclake.mcp.server import TOOLS
from roclake.settings import Settings
from tests.support.needs import ROOT


class Assistant:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, **arguments):
        return self.portal.call(partial(self.client.call_tool, tool, arguments))

    def __call__(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error
        return result.content[0].text


@contextmanager
def assistant_on(lake, *flags, env=None, cwd=None, mode="auto"):
    server = StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "roclake", "mcp", "--lake", str(lake), *map(str, flags)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
        cwd=cwd,
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server), mode=mode)) as client,
    ):
        yield Assistant(portal, client)


def asking(lake, **settings):
    """The tools without the transport. A refusal is raised."""

    def ask(name, **arguments):
        tool = TOOLS[name](**arguments)
        with tempfile.TemporaryDirectory() as scratch:
            text = tool.respond(Settings(lake=str(lake), **settings), Path(scratch))
            tool.deliver(Path(scratch))
        return json.loads(text)

    return ask


def pages(ask, tool, **arguments):
    """Every page, as the contract says to read them."""
    found = [ask(tool, **arguments)]
    while (offset := found[-1]["nextOffset"]) is not None:
        found.append(ask(tool, **arguments, offset=offset))
    return found


def all_rows(ask, tool, **arguments):
    return [row for page in pages(ask, tool, **arguments) for row in page["rows"]]
