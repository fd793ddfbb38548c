"""Keeps Ctrl-C from local workers, and from a cluster that is starting or closing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def interrupts_postponed() -> Iterator[None]:
    """Deliver Ctrl-C only after the block. Threads and processes started in it never get one.

    A terminal signals every process of a job, and each worker would print a traceback.
    """
    resource_tracker.ensure_running()  # starting it unblocks the signal
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    if is_main:  # threads that are already running still take the signal
        handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if is_main:
            signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)
