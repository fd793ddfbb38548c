"""What a test needs from outside the checkout: it skips without it, and under CI it fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    """The path of a program on PATH."""
    require(shutil.which(name), f"{name} on PATH")
    return shutil.which(name)
