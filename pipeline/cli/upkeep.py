"""Commands that check, repair and clear the lake."""

import typer

app = typer.Typer()
