"""Runs the code of an earlier release, taken from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile

from tests.support.needs import ROOT, require

FIRST_RELEASE = "8093527"


class Release:
    def __init__(self, folder, commit=FIRST_RELEASE):
        command = ["git", "-C", ROOT, "archive", commit, "pipeline", "flows", "docs", "deploy"]
        archive = subprocess.run(command, capture_output=True, check=False)
        require(archive.returncode == 0, f"commit {commit} in the repository's history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder)
        self.folder = folder

    def __call__(self, lake, *args):
        """Run one of its commands on a lake."""
        return self._run("-m", "flows", *args, "--lake", lake)

    def python(self, script, *args):
        return self._run("-c", script, *args)

    def _run(self, *args):
        result = subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode in (0, 3), result.stderr
        return result
