"""The child process that runs the library, to isolate its crashes, hangs and log floods.

Arguments: the library, the socket to the worker, the worker's pid, and the memory limit in bytes.
"""

import ctypes
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any, NoReturn

from roclake.formats.trace.amd.binding import Library, Session
from roclake.formats.trace.amd.messages import LENGTH, CodeWanted, Loaded, NotLoaded, Parsed, framed
from roclake.support.errors import RoclakeError

_PR_SET_PDEATHSIG = 1


class _Worker:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._incoming = self._socket.makefile("rb")

    def send(self, message: object) -> None:
        self._socket.sendall(framed(message))

    def receive(self) -> Any:
        head = self._incoming.read(LENGTH.size)
        if not head:
            os._exit(0)
        return pickle.loads(self._incoming.read(LENGTH.unpack(head)[0]))

    def code_at(self, code_object_id: int, address: int) -> Any:
        self.send(CodeWanted(code_object_id, address))
        return self.receive()

    def fail(self, error: Exception) -> NoReturn:
        try:
            if isinstance(error, RoclakeError):
                self.send(error)
            else:
                print(traceback.format_exception_only(error)[-1], file=sys.stderr, flush=True)
        finally:
            os._exit(1)


def _exit_with_parent(worker_pid: int) -> None:
    """Exit when the parent dies, since a killed worker cannot clean up."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))

    def watch() -> None:
        while os.getppid() == worker_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _limit(kind: int, value: int) -> None:
    _, ceiling = resource.getrlimit(kind)
    value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def main(path: str, descriptor: str, worker_pid: str, memory_bytes: str) -> None:
    _exit_with_parent(int(worker_pid))
    worker = _Worker(int(descriptor))
    _limit(resource.RLIMIT_CORE, 0)
    try:
        library = Library(path)
    except (OSError, AttributeError) as error:
        worker.send(NotLoaded(str(error)))
        return
    worker.send(Loaded(library.interface))
    _limit(resource.RLIMIT_AS, int(memory_bytes))
    try:
        while True:
            trace, limits = worker.receive()
            session = Session(trace, limits, worker.code_at, worker.send, worker.fail)
            status = library.parse(trace.path.read_bytes(), session)
            session.flush()
            ctypes.CDLL(None).fflush(None)
            worker.send(Parsed(status))
    except Exception as error:
        worker.fail(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
