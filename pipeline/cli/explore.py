"""Commands that look inside one capture."""

import typer

app = typer.Typer()
