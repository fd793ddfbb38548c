"""The `roclake` entry point: the library's commands, and those that run a flow."""

from pipeline.cli.app import app


def main() -> None:
    app()
