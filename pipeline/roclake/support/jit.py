"""Numba set-up for every compiled loop. Numba is slow to import, so import this module lazily."""

import logging
import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(**options: object) -> Callable[[Function], Function]:
    """`numba.njit`, with a disk cache wherever there is a writable folder for one."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # The installation and the home folder are both read-only.
            return cast(Function, numba.njit(**options)(function))

    return decorate


class _CompileNotice(event.Listener):
    """Explains the wait, once. Loading a loop from the cache is no compile event."""

    _is_due = multiprocessing.parent_process() is None  # or every worker would repeat it

    def on_start(self, compiling: event.Event) -> None:
        if self._is_due and compiling.data["dispatcher"].__module__.startswith("roclake."):
            self._is_due = False
            log.warning("Compiling the code that this input needs. Later commands will reuse it.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
