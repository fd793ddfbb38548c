"""Chooses between the interpreted and the Numba-compiled loops, which give the same results.

Loading Numba costs about as much as interpreting half a megabyte, so a process loads it only
after it has opened that much JSON in total.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from roclake.formats.toolkit.json import decoding, scanning

Loop = TypeVar("Loop", bound=Callable[..., Any])

interpreted_bytes_left = 512 * 1024


def expect(size: int) -> None:
    """Note that a document of `size` bytes is about to be read."""
    global interpreted_bytes_left
    interpreted_bytes_left -= size


def fastest(loop: Loop) -> Loop:
    return loop if interpreted_bytes_left >= 0 else cast(Loop, _compiled()[loop])


@cache
def _compiled() -> dict[Callable[..., Any], Callable[..., Any]]:
    from numba.extending import register_jitable

    from roclake.support.jit import jit

    # The loops allocate nothing, and counting references to their arguments would dominate them.
    options = {"boundscheck": True, "_nrt": False}
    loops = {
        loop
        for module in (scanning, decoding)
        for _, loop in inspect.getmembers(module, inspect.isfunction)
    }
    for loop in loops:
        register_jitable(forceinline=True, **options)(loop)
    return {loop: jit(nogil=True, **options)(loop) for loop in loops}
