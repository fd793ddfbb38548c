"""The command that shows and unsets the settings that a lake stores."""

import json
from typing import Annotated, Any

import typer

from roclake.cli.options import ConfigOption, JsonOption, LakeOption, settings_from
from roclake.cli.terminal import explains_errors, print_json, say

app = typer.Typer()


@app.command(rich_help_panel="Upkeep")
@explains_errors
def settings(
    unset: Annotated[
        list[str] | None,
        typer.Option(
            "--unset", metavar="KEY", help="Return a key to its default: analysis.warmup_steps."
        ),
    ] = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Show the settings that the lake stores, or unset some.

    To set one, give it to any command that writes, such as `publish --config FILE`.
    """
    from roclake.api import stored_settings as api

    given = settings_from(lake, config)
    if unset:
        api.unset(given, unset)
    stored = api.stored_settings(given)
    if as_json:
        print_json(stored)
    elif stored:
        show_settings(stored)
    else:
        say("The lake stores no settings, so the defaults apply.")


def show_settings(stored: list[dict[str, Any]]) -> None:
    for row in stored:
        value = json.dumps(row["value"], ensure_ascii=False)
        say(f"  {row['key']} = {value}  (changed {row['changed_at']:%Y-%m-%d %H:%M} UTC)")
