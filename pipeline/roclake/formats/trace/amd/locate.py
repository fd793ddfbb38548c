"""Finds AMD's decoder library, in the places and the order that AMD's own tools use."""

import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from roclake.settings import Settings

LIBRARY = "librocprof-trace-decoder.so"
HOW_TO_GET = (
    f"Install ROCm 7.13 or later, or build {LIBRARY} from projects/rocprof-trace-decoder in "
    "ROCm/rocm-systems and set ROCLAKE_DECODER_LIB to it; or set ROCLAKE_DECODER=builtin"
)

_ROCM_PACKAGES = ("_rocm_sdk_core", "_rocm_sdk_devel", "_rocm_profiler")


def named_library(settings: Settings) -> str | None:
    """The file or folder that the user chose, whether or not it exists."""
    return settings.decoder_lib or os.environ.get("ROCPROF_TRACE_DECODER_LIB") or None


def find_library(settings: Settings) -> Path | None:
    if named := named_library(settings):
        path = Path(named).expanduser().absolute()
        return path if os.path.isfile(path) else _library_in(path)
    return next(filter(None, map(_library_in, _folders())), None)


def _library_in(folder: Path) -> Path | None:
    candidates = [folder / LIBRARY, *sorted(folder.glob(f"{LIBRARY}.*"), reverse=True)]
    return next((path.absolute() for path in candidates if os.path.isfile(path)), None)


def _folders() -> Iterator[Path]:
    yield from map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    for variable in ("ROCM_HOME", "ROCM_PATH"):
        if root := os.environ.get(variable):
            yield Path(root, "lib")
    for package in _ROCM_PACKAGES:
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            yield Path(spec.origin).parent / "lib"
    yield Path("/opt/rocm/lib")
