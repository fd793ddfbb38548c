"""The command that shows roclake on a synthetic fleet."""

import typer

app = typer.Typer()
