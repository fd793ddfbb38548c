"""Cuts the fixed costs of a command. Never called for a program that imports roclake."""

import atexit
import gc
import os
import sys
from contextlib import suppress

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def tune_process() -> None:
    # Imports create many objects and no garbage, and at exit the system frees everything.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # NumPy would start a spinning thread for each core, which only large matrices could use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would search every installed package for its plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def import_arrow_without_pandas() -> None:
    """Arrow imports pandas at its first conversion, if it is installed, and remembers a failure.

    That import takes as long as the rest of a small query.
    """
    if "pyarrow" in sys.modules or "pandas" in sys.modules:
        return
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def let_arrow_use_pandas() -> None:
    """Undo `import_arrow_without_pandas`."""
    import pyarrow as pa

    with suppress(ImportError):
        pa.array([]).to_pandas()
