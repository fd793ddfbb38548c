"""The kinds of fault, and how one is injected at a chosen storage call of a night."""

import errno
import fcntl
import itertools
import signal
import threading
from functools import cached_property
from pathlib import Path

# A fault is a function of the trial, the call, and how many calls ago its turn came.


def io_error(trial, call, since):
    return errno.EIO if since == 0 else None


def disk_full(trial, call, since):
    return errno.ENOSPC if call.writes else None


def server_error(trial, request, since):
    return "fail" if since == 0 else None


def lost_reply(trial, request, since):
    return "lose reply" if since == 0 else None


def store_gone(trial, request, since):
    return "drop"


def kill(trial, call, since):
    trial.victim.kill()


def second_run(trial, call, since):
    # Within the swap the rival would rightly wait for the first run, which is waiting here.
    if not trial.has_met and not _is_swapping(trial.night.lake):
        trial.has_met = True
        assert not trial.night.ingest().deferred


def vacuum(trial, call, since):
    if since == 0:
        trial.night.vacuum()


LOCAL = (io_error, kill, disk_full)
IN_S3 = (server_error, kill, lost_reply, store_gone)
RIVALS = (second_run, vacuum)
_DONE, _FAILED = 3, 1  # one capture is always refused


class Trial:
    """One night with one fault. With a proxy, the calls are its requests."""

    def __init__(self, night, victim, proxy=None):
        self.night, self.victim, self.proxy = night, victim, proxy
        self.has_met = False
        """Whether the second run has been."""

    @cached_property
    def paths(self):
        """The path of each call of a night without a fault."""
        calls = []
        assert self._run(calls.append).status == _DONE
        return [call.key if self.proxy else call.path for call in calls]

    def inject(self, fault, turn):
        """Run the night with `fault` at call number `turn`, and check what it leaves."""
        numbers, struck, errors, lock = itertools.count(), [], [], threading.Lock()
        self.has_met = False

        def decide(call):
            with lock:
                if (since := next(numbers) - turn) < 0:
                    return None
                struck.append(call)
                try:
                    return fault(self, call, since)
                except Exception as error:  # the proxy's thread would swallow it
                    errors.append(error)

        ending = self._run(decide)
        try:
            assert struck, "the night ended before the fault's turn"
            assert self.has_met == (fault is second_run)
            if errors:
                raise errors[0]
            assert not ending.traceback, ending.traceback
            if fault is kill:
                assert ending.status == -signal.SIGKILL
            else:
                assert ending.status in ((_DONE,) if fault in RIVALS else (_DONE, _FAILED))
            self.night.check_recovery()
        except Exception as error:
            error.add_note(f"{fault.__name__} at call {turn}: {struck[:1]}")
            raise

    def fill_disk_at(self, size):
        """No file can grow past `size`, whichever library writes it, in scratch space too."""
        ending = self._run(lambda call: None, size)
        assert not ending.traceback, ending.traceback
        assert ending.status == _FAILED
        self.night.check_recovery()

    def _run(self, decide, largest_file=None):
        self.night.rewind()
        env = {"ROCLAKE_SCRATCH": str(self.night.scratch)}
        if self.proxy:
            # With no retries, every fault reaches roclake's own code.
            env |= {"ROCLAKE_S3__ATTEMPTS": "1", "ROCLAKE_S3__ENDPOINT_URL": self.proxy.endpoint}
            self.proxy.decide = decide
        return self.victim.run(self.night.source, self.night.lake, env, decide, largest_file)


def _is_swapping(lake):
    if not Path(lake, ".lock").exists():
        return False
    with Path(lake, ".lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
