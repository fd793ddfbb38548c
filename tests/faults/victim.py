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

_CALLS = {
    *("open", "os.listdir", "os.scandir", "os.mkdir", "os.link", "os.rename", "os.remove"),
    "shutil.copyfile",
}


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
    import pipeline.lake.table_files
    import pipeline.model.s3  # noqa: F401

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

    def ask(name, path, writes):
        if path.startswith(lake):
            with one_at_a_time:
                pipe.send(Call(name, path[len(lake) + 1 :], writes))
                code = pipe.recv()
            if code:
                raise OSError(code, os.strerror(code), path)

    def audit(event, args):
        if event in _CALLS:
            reads = event in ("os.listdir", "os.scandir", "os.remove") or (
                event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR)
            )
            two = event in ("os.link", "os.rename", "shutil.copyfile")
            ask(event, str(args[two]), not reads)

    def fsync(descriptor, real=os.fsync):  # it has no audit event
        ask("os.fsync", os.readlink(f"/proc/self/fd/{descriptor}"), True)
        real(descriptor)

    os.fsync = fsync
    sys.addaudithook(audit)
    return Roclake(lake)("ingest", source, "--workers", 0, env=env).exit_code
