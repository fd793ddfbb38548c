"""Commands that write pages and reports."""

import typer

app = typer.Typer()
