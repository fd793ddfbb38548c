"""Commands for archives and exports."""

import typer

app = typer.Typer()
