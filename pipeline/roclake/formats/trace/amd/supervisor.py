"""The worker's side: starts the child process, enforces its limits, and always kills it."""

import hashlib
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from roclake.formats.trace.amd.abi import StatusCode
from roclake.formats.trace.amd.locate import HOW_TO_GET
from roclake.formats.trace.amd.messages import LENGTH, CodeWanted, Loaded, Parsed, framed
from roclake.formats.trace.decoder import DecodeLimits, Disassembly, RawTrace, Record
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureDeferred, CaptureRefused, RoclakeError

_POLL_SECONDS = 0.1
_LOG_TAIL_BYTES = 300
_STOPPED_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_REMEDY = "Check that the trace is whole, or try ROCLAKE_DECODER=builtin"


class AmdDecoder:
    """One child serves all the shader engines of a capture. Close it when done."""

    name = "amd"

    def __init__(self, library: Path, origin: str, limits: DecodeLimits) -> None:
        """Raises CaptureDeferred if the library does not load."""
        self._child = _Child(library, limits)
        try:
            greeting = self._child.receive(origin)
        except BaseException:
            self.close()
            raise
        if not isinstance(greeting, Loaded):
            self.close()
            reason = greeting.reason if greeting else self._child.last_log_line
            raise CaptureDeferred(origin, f"{library} does not load ({reason})", HOW_TO_GET)
        self.version = _version_of(library, greeting.interface)

    def decode(
        self, trace: RawTrace, disassembly: Disassembly, limits: DecodeLimits
    ) -> Iterator[Record]:
        self._child.send((trace, limits))
        while True:
            match message := self._child.receive(trace.origin):
                case CodeWanted(code_object_id, address):
                    self._child.send(disassembly.code(code_object_id, address))
                case Parsed(StatusCode.SUCCESS):
                    return
                case Parsed(status):
                    names = {s.value: s.name.lower().replace("_", " ") for s in StatusCode}
                    cause = f"AMD's decoder gave status {status} ({names.get(status, 'unknown')})"
                    raise CaptureRefused(trace.origin, cause, _REMEDY)
                case RoclakeError():
                    raise message
                case None:
                    raise self._child.exit_error(trace.origin)
                case _:
                    yield message

    def close(self) -> None:
        self._child.end()


class _Child:
    def __init__(self, library: Path, limits: DecodeLimits) -> None:
        self._limits = limits
        self._socket, theirs = socket.socketpair()
        arguments = (library, theirs.fileno(), os.getpid(), limits.memory_bytes)
        with theirs:
            # Not multiprocessing, which forbids children of daemons such as Dask workers.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=_environment(),
            )
        assert self._process.stdout
        self._log = self._process.stdout
        os.set_blocking(self._log.fileno(), False)
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._selector.register(self._log, selectors.EVENT_READ)
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._log_bytes, self._log_tail = 0, b""

    @property
    def last_log_line(self) -> str:
        lines = self._log_tail.decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "it wrote no log"

    def send(self, message: object) -> None:
        self._outgoing += framed(message)

    def receive(self, origin: str) -> Any:
        """The next message, or None if the child has ended. Never blocks past the limits."""
        while True:
            seconds = min(self._limits.seconds_left(origin), _POLL_SECONDS)
            ended = self._process.poll() is not None
            self._read_log(origin)
            if (message := self._whole_message()) is not None:
                return message
            if not self._exchange():
                if ended:
                    return None
                self._selector.select(seconds)

    def exit_error(self, origin: str) -> RoclakeError:
        code = self._process.returncode
        how = (signal.strsignal(-code) or "").lower() if code < 0 else f"exit status {code}"
        if -code in _STOPPED_FROM_OUTSIDE:
            cause = f"AMD's decoder was stopped from outside ({how})"
            return CaptureDeferred(origin, cause, "Run it again, on a worker with memory to spare")
        return CaptureRefused(
            origin,
            f"AMD's decoder crashed ({how}; {self.last_log_line})",
            f"{_REMEDY}. If it ran out of its {self._limits.memory_bytes // MIB} MiB, raise "
            "traces.decoder_memory_mib in the settings",
        )

    def end(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._selector.close()
        self._socket.close()
        self._log.close()

    def _exchange(self) -> bool:
        """Send and receive without blocking. Returns whether any bytes moved."""
        sent, data = 0, None
        with suppress(BlockingIOError, ConnectionError):
            sent = self._socket.send(self._outgoing[:MIB]) if self._outgoing else 0
            del self._outgoing[:sent]
        with suppress(BlockingIOError, ConnectionError):
            data = self._socket.recv(MIB)
        self._incoming += data or b""
        if self._socket in self._selector.get_map():
            writing = selectors.EVENT_WRITE if self._outgoing else 0
            self._selector.modify(self._socket, selectors.EVENT_READ | writing)
            if data == b"":
                self._selector.unregister(self._socket)
        return bool(sent or data)

    def _whole_message(self) -> Any:
        if len(self._incoming) < LENGTH.size:
            return None
        end = LENGTH.size + LENGTH.unpack_from(self._incoming)[0]
        if len(self._incoming) < end:
            return None
        message = pickle.loads(self._incoming[LENGTH.size : end])
        del self._incoming[:end]
        return message

    def _read_log(self, origin: str) -> None:
        with suppress(BlockingIOError):
            while data := os.read(self._log.fileno(), MIB):
                self._log_bytes += len(data)
                self._log_tail = (self._log_tail + data)[-_LOG_TAIL_BYTES:]
                self._limits.require_log(origin, self._log_bytes)
                self._limits.seconds_left(origin)
            if self._log in self._selector.get_map():
                self._selector.unregister(self._log)


def _environment() -> dict[str, str]:
    """The worker's environment and import path, without thread pools that reserve memory."""
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}


def _version_of(library: Path, interface: str) -> str:
    """The version in the library's file name, and its hash. It has no version function."""
    _, _, named = library.resolve().name.partition(".so.")
    with library.open("rb") as file:
        return f"{named or interface} sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
