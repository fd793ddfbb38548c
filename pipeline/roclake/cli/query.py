"""Commands that query the lake."""

import sys
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from roclake.cli.options import (
    ConfigOption,
    JsonOption,
    LakeOption,
    MapOption,
    parse_mappings,
    settings_from,
)
from roclake.cli.stored_settings import show_settings
from roclake.cli.terminal import explains_errors, print_json, print_table, say
from roclake.support.display import plural, size, workload_name
from roclake.support.errors import RoclakeError, UsageError

app = typer.Typer()

PANEL = "Query"
_MAX_LINES = 20


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


FormatOption = Annotated[
    OutputFormat,
    typer.Option("--format", case_sensitive=False, help="json is an array of objects."),
]
JsonFormatOption = Annotated[bool, typer.Option("--json", help="The same as --format json.")]


def format_of(format: OutputFormat, as_json: bool) -> OutputFormat:
    if as_json and format is OutputFormat.csv:
        raise UsageError("--json", "it cannot go with --format csv", "Choose one")
    return OutputFormat.json if as_json else format


@app.command(rich_help_panel=PANEL)
@explains_errors
def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One query, or - to read it from standard input.")
    ],
    format: FormatOption = OutputFormat.table,
    as_json: JsonFormatOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run one read-only query on the lake's views."""
    from roclake.api.query import run_query
    from roclake.cli import query_output
    from roclake.support.text import decode_text

    format = format_of(format, as_json)
    text = decode_text(sys.stdin.buffer.read()) if query == "-" else query
    with run_query(settings_from(lake, config), text) as result:
        query_output.PRINTERS[format](result)


@app.command(rich_help_panel=PANEL)
@explains_errors
def status(
    as_json: JsonOption = False, lake: LakeOption = None, config: ConfigOption = None
) -> None:
    """Show what the lake holds, and what it refused."""
    from roclake.api import query as api

    state = api.status(settings_from(lake, config))
    if as_json:
        return print_json(state)

    say(f"{state['lake']}, published {state['published_at']:%Y-%m-%d %H:%M} UTC")
    say(
        f"{plural(state['captures'], 'capture')} in {plural(state['runs'], 'run')}: "
        f"{size(state['source_bytes'])} of sources, kept as {size(state['table_bytes'])} of "
        f"tables and {size(state['raw_bytes'])} of raw copies.\n"
    )
    rows = [
        (
            workload_name(row["workload"], row["synthetic"]),
            f"{row['runs']:,}",
            f"{row['captures']:,}",
            f"{row['first']:%Y-%m-%d}",
            f"{row['latest']:%Y-%m-%d}",
        )
        for row in state["workloads"]
    ]
    if rows:
        headers = ("workload", "runs", "captures", "first", "latest")
        print_table(headers, rows, numeric=("runs", "captures"))
    if state["settings"]:
        say("\nStored settings:")
        show_settings(state["settings"])
    if state["unpublished"]:
        say(f"\n{plural(state['unpublished'], 'revision')} unpublished: run `roclake publish`.")
    _print_backlog(state["rederivation"])
    if refused := state["quarantine"]:
        say(f"\n{plural(len(refused), 'source')} in quarantine:")
        for row in refused[:_MAX_LINES]:
            say(f"  {row['reason']}")
        if len(refused) > _MAX_LINES:
            say('  ... see them all with: roclake sql "FROM quarantine"')
    return None


@app.command(rich_help_panel=PANEL)
@explains_errors
def mcp(mappings: MapOption = None, lake: LakeOption = None, config: ConfigOption = None) -> None:
    """Serve the lake, read-only, to an MCP client on standard input and output."""
    if find_spec("mcp") is None:
        remedy = "Install roclake with its mcp extra, or run: pip install 'mcp>=2'"
        raise RoclakeError("roclake mcp", "the MCP SDK is not installed", remedy)
    from roclake.mcp.server import serve

    serve(settings_from(lake, config, source_code=parse_mappings(mappings)))


def _print_backlog(backlog: dict[str, Any]) -> None:
    if backlog["pending"]:
        say(f"\n{plural(backlog['pending'], 'capture')} to re-derive, which `nightly` will do.")
    for kind, what in (("needs_source", "whose source is needed again"), ("failed", "that failed")):
        if rows := backlog[kind]:
            say(f"\n{plural(len(rows), 'outdated capture')} {what}:")
            for row in rows[:_MAX_LINES]:
                say(f"  {row['capture_id']}  {row['reason']}")
            if len(rows) > _MAX_LINES:
                say("  ... see them all with --json")
    if archives := backlog["archived"]:
        say("\nOutdated captures in cold storage, which are re-derived once restored:")
        for row in archives[:_MAX_LINES]:
            say(f"  {row['archive']}: {plural(row['captures'], 'capture')}")
