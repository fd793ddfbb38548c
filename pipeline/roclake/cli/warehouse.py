"""The command that prints where the Iceberg tables are."""

from typing import Annotated

import typer

from roclake.cli.options import ConfigOption, JsonOption, LakeOption, settings_from
from roclake.cli.query import PANEL
from roclake.cli.terminal import explains_errors, print_json

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
@explains_errors
def warehouse(
    table: Annotated[str | None, typer.Argument(help="Print only this table's location.")] = None,
    as_json: JsonOption = False,
    lake: LakeOption = None,
    config: ConfigOption = None,
) -> None:
    """Print each Iceberg table's current metadata location, for other query engines."""
    from roclake.api.warehouse import metadata_locations

    locations = metadata_locations(settings_from(lake, config), table)
    if as_json:
        print_json(locations)
        return
    width = max(map(len, locations), default=0)
    for name, location in locations.items():
        print(location if table else f"{name:{width}}  {location}")
