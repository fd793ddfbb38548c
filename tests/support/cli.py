"""Runs `roclake` as a user does."""

import json
import os
import subprocess
import sys
from functools import cache
from unittest.mock import patch

from typer.main import get_command
from typer.testing import CliRunner

from roclake.cli.app import app
from tests.support.needs import ROOT

# CliRunner builds the parser of every command on each call, which costs more than most commands.
_get_command_once = cache(get_command)
_PYTHON_PATH = os.pathsep.join(str(ROOT / folder) for folder in ("", "pipeline", "flows"))


class Roclake:
    def __init__(self, lake):
        self.lake = lake

    def __call__(self, *args, env=None, input=None):
        """Run a command in this process. An unexpected exception is raised, not swallowed."""
        env = {"ROCLAKE_LAKE": str(self.lake), **(env or {})}
        with patch("typer.testing._get_command", _get_command_once):
            return CliRunner().invoke(
                app, [str(arg) for arg in args], env=env, input=input, catch_exceptions=False
            )

    def ingest(self, *args, env=None):
        """The report of `ingest --json`, run without a cluster."""
        result = self("ingest", *args, "--workers", 0, "--json", env=env)
        assert result.exit_code in (0, 3), result.output
        return json.loads(result.stdout)

    def rows(self, query):
        result = self("sql", query, "--format", "json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def column(self, query):
        return [next(iter(row.values())) for row in self.rows(query)]

    def value(self, query):
        [value] = self.column(query)
        return value

    def spawn(self, *args, env=None, **options):
        """Start a command as a process of its own."""
        return subprocess.Popen(
            [sys.executable, "-m", "roclake", *map(str, args)],
            env=os.environ
            | {"ROCLAKE_LAKE": str(self.lake), "PYTHONPATH": _PYTHON_PATH}
            | (env or {}),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
        )

    def run(self, *args, env=None, **options):
        """Run a command as a process of its own, to its end."""
        with self.spawn(*args, env=env, **options) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)
