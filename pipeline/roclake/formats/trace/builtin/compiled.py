"""How the decoder's loops are compiled."""

import zlib
from pathlib import Path
from typing import Any

from roclake.formats.trace.builtin.tokens import BitField
from roclake.support.jit import Function, jit

Row = Any
"""One element of a structured array. In compiled code it is a reference, so writes go through."""

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = zlib.crc32(_SOURCES)


def compiled(function: Function) -> Function:
    """Compile at first use, with bounds checks."""
    # Numba invalidates its cache only when the function's own file changes, but the machine code
    # embeds tables from other files. The digest in the name invalidates it when any of them does.
    function.__qualname__ += f"_{_DIGEST:08x}"
    # Calls and reference counting would dominate these small functions, and none of them allocates.
    return jit(boundscheck=True, nogil=True, forceinline=True, _nrt=False)(function)


@compiled
def read(bits: int, field: BitField) -> int:
    return (bits >> field.low) & field.mask
