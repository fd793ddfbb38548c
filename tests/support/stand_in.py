"""Builds the stand-in for AMD's decoder library."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.needs import program

_SOURCE = Path(__file__).with_name("decoder_stand_in.c")


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def stand_in(interface="0.2"):
    library = Path(_folder().name, interface, "lib", f"librocprof-trace-decoder.so.{interface}")
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-shared", "-fPIC", "-Wall", f"-DHANDLES={int(interface == '0.2')}"]
        subprocess.run([program("cc"), *flags, _SOURCE, "-o", library], check=True)
    return library


def using(interface="0.2"):
    """The environment that selects it."""
    return {"ROCLAKE_DECODER_LIB": str(stand_in(interface))}
