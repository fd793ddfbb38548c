"""Runs an ingestion in a process of its own, which asks before each call on a local lake.

Each is forked from one that has already loaded everything, so a run costs no start-up.
"""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.cli import Roclake

_CALLS = ("open", "os.listdir", "os.scandir", "os.link", "os.rename", "os.remove")


@dataclass(frozen=True)
class Call:
    name: str
    path: str
    writes: bool


@dataclass(frozen=True)
class Ending:
    status: int
    """As `subprocess` gives it."""
    traceback: str = ""


class Victim:
    def __init__(self, pipe):
        self._pipe, self._pid = pipe, None

    def run(self, source, lake, env, decide, largest_file=None):
        """`decide(call)` returns an errno for the call to fail with, or None."""
        self._pipe.send((str(source), str(lake), env, largest_file))
        self._pid, trace = self._pipe.recv(), ""
        self._pipe.send("go")
        while not isinstance(message := self._pipe.recv(), int):
            if isinstance(message, str):
                trace = message
                continue
            verdict = decide(message)
            if self._pid:
                self._pipe.send(verdict)
        self._pid = None
        return Ending(message, trace)

    def kill(self):
        pid, self._pid = self._pid, None
        if pid:
            os.kill(pid, signal.SIGKILL)


@contextmanager
def victims(warm_up_source):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, str(warm_up_source)))
    process.start()
    theirs.close()
    victim = Victim(ours)
    try:
        yield victim
    finally:
        victim.kill()
        process.kill()
        process.join()


def _serve(pipe, warm_up_source):
    import roclake.lake.warehouse.iceberg
    import roclake.storage.duckdb_filesystem
    import roclake.storage.s3  # noqa: F401

    with tempfile.TemporaryDirectory() as lake:
        Roclake(lake).ingest(warm_up_source)
    while True:
        order = pipe.recv()
        if (pid := os.fork()) == 0:
            status = 70
            try:
                status = _ingest(pipe, *order)
            except BaseException:
                pipe.send(traceback.format_exc())
            finally:
                os._exit(status)
        pipe.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _ingest(pipe, source, lake, env, largest_file):
    pipe.send(os.getpid())
    pipe.recv()
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    one_at_a_time = threading.Lock()
    last = None

    def audit(event, args):
        nonlocal last
        if event not in _CALLS:
            return
        path = str(args[1] if event in ("os.link", "os.rename") else args[0])
        if not path.startswith(lake) or (event == "open" and os.path.isdir(path)):
            return
        writes = event in ("os.link", "os.rename") or (
            event == "open" and bool(args[2] & (os.O_WRONLY | os.O_RDWR))
        )
        with one_at_a_time:
            # A copy opens its target twice in a row, which is one call.
            if (call := Call(event, path[len(lake) + 1 :], writes)) == last:
                return
            pipe.send(call)
            code = pipe.recv()
            last = None if code else call
        if code:
            raise OSError(code, os.strerror(code), path)

    sys.addaudithook(audit)
    return Roclake(lake)("ingest", source, "--workers", 0, env=env).exit_code
