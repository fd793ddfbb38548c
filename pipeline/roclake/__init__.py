"""roclake: a fleet's ROCm profiler captures as one Parquet lake. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roclake.analysis.changes import find_changes
    from roclake.api.lake import Lake
    from roclake.support.errors import RoclakeError

__all__ = ["Lake", "RoclakeError", "find_changes"]

# Imported on first use, so that `roclake --help` loads none of the heavy libraries.
_MODULES = {
    "Lake": "roclake.api.lake",
    "RoclakeError": "roclake.support.errors",
    "find_changes": "roclake.analysis.changes",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'roclake' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
