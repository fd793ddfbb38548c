"""Commands for thread traces."""

import typer

app = typer.Typer()
