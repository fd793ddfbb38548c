"""roclake: a fleet's ROCm profiler captures as one Parquet lake. See docs/python.md."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that `roclake --help` loads none of the heavy libraries.
_PUBLIC = {
    "Lake": "pipeline.api.lake",
    "RoclakeError": "pipeline.model.errors",
    "find_changes": "pipeline.analysis.changes",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
