"""Finds llvm-objdump, runs it on a code object, and parses its output."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoder import DecodeLimits
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused

PROGRAM = "llvm-objdump"
_POLL_SECONDS = 0.2
_SHOWN_BYTES = 300

_SECTION = re.compile(r"\s*\d+ \S+\s+([0-9a-f]+) ([0-9a-f]+) (?:[0-9a-f]+ )?TEXT\b")
_FUNCTION = re.compile(
    r"([0-9a-f]+) .{6}F \S+\t([0-9a-f]+) +(?:\.(?:protected|hidden|internal) )?(.+)"
)
_INSTRUCTION = re.compile(r"\t(.+?)\s*// ([0-9A-F]+):((?: [0-9A-F]{2,8})+)")
_SOURCE = re.compile(r"; (.+:\d+)(?: \(discriminator \d+\))?$")
_RELATIVE = ("s_branch", "s_cbranch", "s_call")


class ObjdumpFailed(Exception):
    """The message is the program's error output."""


class CodeRange(NamedTuple):
    """A section of code, or a function. Hand-written functions often give no size."""

    address: int
    size: int
    name: str | None = None


class Line(NamedTuple):
    address: int
    size: int
    text: str
    source: str | None


def find_objdump(settings: Settings) -> str | None:
    """The setting if there is one; else ROCm's, which knows the GPU; else the system's newest."""
    if settings.traces.objdump:
        return shutil.which(os.path.expanduser(settings.traces.objdump))
    roots = filter(None, (os.environ.get("ROCM_PATH"), os.environ.get("ROCM_HOME"), "/opt/rocm"))
    in_rocm = [f"{root}/{llvm}/bin/{PROGRAM}" for root in roots for llvm in ("llvm", "lib/llvm")]
    return next(filter(None, map(shutil.which, [*in_rocm, *_system_names()])), None)


def _system_names() -> list[str]:
    """Debian installs each release as `llvm-objdump-N`, and the plain name is often an old one."""
    releases = {
        int(release)
        for folder in os.get_exec_path()
        for path in Path(folder).glob(f"{PROGRAM}-*")
        if (release := path.name.removeprefix(f"{PROGRAM}-")).isdecimal()
    }
    names = [f"{PROGRAM}-{release}" for release in sorted(releases, reverse=True)]
    plain = shutil.which(PROGRAM)
    is_alias = plain and any(Path(plain).samefile(shutil.which(name) or "/") for name in names)
    return [*names, PROGRAM] if is_alias else [PROGRAM, *names]


class Objdump:
    def __init__(self, program: str, limits: DecodeLimits) -> None:
        self._program, self._limits = program, limits
        self._log_bytes = 0

    def extents(self, file: LocalFile) -> tuple[list[CodeRange], list[CodeRange]]:
        """The sections that hold code, and the functions."""
        sections, functions = [], []
        for line in self._run(file, "--section-headers", "--syms", "--dynamic-syms", "--demangle"):
            if found := _FUNCTION.match(line):
                functions.append(CodeRange(int(found[1], 16), int(found[2], 16), found[3]))
            elif found := _SECTION.match(line):
                sections.append(CodeRange(int(found[2], 16), int(found[1], 16)))
        return sections, functions

    def disassemble(self, file: LocalFile, start: int, stop: int) -> Iterator[Line]:
        options = ("--disassemble", "--disassemble-zeroes", "--line-numbers")
        bounds = (f"--start-address={start}", f"--stop-address={stop}")
        return _instructions(self._run(file, *options, *bounds))

    def _run(self, file: LocalFile, *options: str) -> Iterator[str]:
        # With this variable, LLVM would ask a server for the line numbers.
        environment = {k: v for k, v in os.environ.items() if k != "DEBUGINFOD_URLS"}
        command = [self._program, *options, str(file.path.absolute())]
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
            tempfile.TemporaryFile() as log,
        ):
            try:
                child = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=log, env=environment
                )
            except OSError as error:
                raise ObjdumpFailed(error.strerror) from None
            if status := self._wait(child, file.origin, log.fileno()):
                log.seek(0)
                said = log.read(_SHOWN_BYTES + len(command[-1])).decode(errors="replace")
                reason = said.strip().partition("\n")[0].rpartition(f"'{command[-1]}': ")[2]
                raise ObjdumpFailed(reason.rstrip(".") or f"exit status {status}")
            output.seek(0)
            yield from output

    def _wait(self, child: "subprocess.Popen[bytes]", origin: str, log: int) -> int:
        """Wait within the decoder's timeout and log limit. The process is always killed on exit."""
        logged_before = self._log_bytes
        try:
            while child.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(min(self._limits.seconds_left(origin), _POLL_SECONDS))
                self._log_bytes = logged_before + os.fstat(log).st_size
                if self._log_bytes > self._limits.log_bytes:
                    raise CaptureRefused(
                        origin,
                        f"{PROGRAM} logged more than the limit of {self._limits.log_bytes} bytes",
                        "Copy the code object again, or raise traces.decoder_log_mib",
                    )
            return child.returncode
        finally:
            child.kill()
            child.wait()


def _instructions(printed: Iterable[str]) -> Iterator[Line]:
    source = None
    for line in printed:
        if found := _INSTRUCTION.match(line):
            text, words = found[1], found[3].split()
            if text.startswith(_RELATIVE) and not text.startswith(("s_cbranch_g", "s_cbranch_j")):
                # Where a label marks the target, its name is printed in place of the offset.
                text = f"{text.rpartition(' ')[0]} {int(words[0], 16) & 0xFFFF}"
            yield Line(int(found[2], 16), sum(map(len, words)) // 2, text, source)
        elif found := _SOURCE.match(line):
            source = found[1]
