"""The command that serves the lake to a coding assistant."""

from importlib.util import find_spec

import typer

from roclake.cli.common import ConfigOption, LakeOption, explains_errors, settings_from
from roclake.cli.query import PANEL
from roclake.cli.waves import MapOption, parse_mappings
from roclake.support.errors import RoclakeError

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
@explains_errors
def mcp(mappings: MapOption = None, lake: LakeOption = None, config: ConfigOption = None) -> None:
    """Serve the lake, read-only, to an MCP client on standard input and output."""
    if find_spec("mcp") is None:
        remedy = "Install roclake with its mcp extra, or run: pip install 'mcp>=2'"
        raise RoclakeError("roclake mcp", "the MCP SDK is not installed", remedy)
    from roclake.mcp.server import serve

    serve(settings_from(lake, config, source_code=parse_mappings(mappings)))
