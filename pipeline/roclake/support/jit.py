"""Numba set-up for every compiled loop. Numba is slow to import, so import this module lazily."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(**options: object) -> Callable[[Function], Function]:
    """`numba.njit`, with a disk cache wherever there is a writable folder for one."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # The installation and the home folder are both read-only.
            return cast(Function, numba.njit(**options)(function))

    return decorate
