"""How the decoder's loops are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from roclake.formats.trace.builtin.tokens import Field

Function = TypeVar("Function", bound=Callable[..., Any])
Row = Any
"""One element of a structured array. In compiled code it is a reference, so writes go through."""

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = zlib.crc32(_SOURCES)

# Calls and reference counts would cost more than the work of most functions here. Inlining removes
# the first, and since none of them allocates, the second can be switched off.
_OPTIONS = {"boundscheck": True, "nogil": True, "forceinline": True, "_nrt": False}


def compiled(function: Function) -> Function:
    """Compile at first use, with every index checked, and keep the result on disk."""
    # Numba's cache watches only the function's own file, yet holds tables from the others.
    function.__qualname__ += f"_{_DIGEST:08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        return cast(Function, numba.njit(**_OPTIONS)(function))


@compiled
def read(bits: int, field: Field) -> int:
    return (bits >> field.low) & field.mask
