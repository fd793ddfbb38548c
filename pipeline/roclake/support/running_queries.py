"""Stops DuckDB's queries on Ctrl-C. By itself, it would wait for its threads to finish a scan."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

CONNECTIONS: WeakSet[Any] = WeakSet()


@contextmanager
def queries_stopped_by_ctrl_c() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _stop(number: int, frame: object) -> None:
    for connection in list(CONNECTIONS):
        with suppress(Exception):  # it is closed
            connection.interrupt()
    raise KeyboardInterrupt
