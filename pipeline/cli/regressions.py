"""Commands that find and judge regressions."""

import typer

app = typer.Typer()
