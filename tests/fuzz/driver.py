"""Feeds mutated files to a parser, under limits of memory and time.

A fuzzer gives its targets to `main`, and runs as `python -m tests.fuzz.fuzz_x TARGET --count N`:

    main({"csv": Target([{"a.csv": b"..."}], run=lambda folder: read_folder(folder, READERS))})

An input passes if `run` returns or raises CaptureRefused. Input N is the same on every run, so
`--first N --count 1` repeats a failure. Failing inputs are kept, and the exit status is 1.
"""

import argparse
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from roclake.support.errors import CaptureRefused

CPU_SECONDS_PER_INPUT = 20
PEAK_MIB = 1024
_DATA_LIMIT_BYTES = 4 * 2**30
_TOKEN = re.compile(rb'"[^"\n]{0,200}"|-?[0-9][0-9.]*|[A-Za-z_]+')
_VALUES = [
    *(str(n).encode() for n in (0, -1, 1, 2**31, 2**32, 2**53 + 1, 2**63 - 1, 2**63, -(2**63))),
    *(str(n).encode() for n in (2**64 - 1, 2**64, 10**40)),
    *b'1.5 1,5 1e400 1.23457E+15 NaN inf 0x 0xff null true [] {} [[1]] {"a":1} "" "x"'.split(),
    *(b"", b'"\\ud800"', b'"\xc0\xff"', b'"a""b"', b'"a\nb"', b"9" * 5000, b"[" * 2000),
]
_MARKS = [bytes([byte]) for byte in b'",;\t\r\n\0\\{}[]: #-.\xff\xc3']


@dataclass(frozen=True)
class Target:
    seeds: Sequence[dict[str, bytes]]
    """Small sound inputs, each a folder: contents by relative path. One file gets mutated."""
    run: Callable[[Path], object]
    """Parses the folder to the end. If it returns nothing at all, that counts as `ignored`."""
    mutate: Callable[[random.Random, bytes], bytes] | None = None
    """A mutation that knows the format, used for half of the inputs."""


def mutate(rng, data):
    """One to three edits, of bytes, of tokens or of lines."""
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        data = rng.choice(_EDITS)(rng, data) if data else data
    return data


def _splice(rng, data, removed, inserted):
    at = rng.randrange(len(data))
    return data[:at] + inserted + data[at + removed :]


def _replace_token(rng, data):
    token = _TOKEN.search(data, rng.randrange(len(data)))
    if token is None:
        return data
    other = _TOKEN.search(data, rng.randrange(len(data))) or token
    value = other[0] if rng.random() < 0.3 else rng.choice(_VALUES)
    return data[: token.start()] + value + data[token.end() :]


def _move_line(rng, data):
    lines = data.splitlines(keepends=True)
    line = lines.pop(rng.randrange(len(lines)))
    lines.insert(rng.randint(0, len(lines)), line * rng.choice((0, 1, 2)))
    return b"".join(lines)


_EDITS = (
    lambda rng, data: _splice(rng, data, 1, rng.randbytes(1)),
    lambda rng, data: _splice(rng, data, rng.choice((0, 1)), rng.choice(_MARKS)),
    lambda rng, data: _splice(rng, data, rng.randint(1, 40), b""),
    lambda rng, data: _splice(rng, data, 0, data[rng.randrange(len(data)) :][: rng.randint(1, 80)]),
    lambda rng, data: _splice(rng, data, len(data), b""),
    _move_line,
    *[_replace_token] * 5,
)


class TooSlow(BaseException):
    """Not an Exception, so that no parser can swallow it."""


def _too_slow(*_):
    raise TooSlow(f"over {CPU_SECONDS_PER_INPUT} s of CPU")


def _write_input(target, number, folder):
    rng = random.Random(number)
    files = dict(rng.choice(target.seeds))
    victim = rng.choice(sorted(files))
    edit = target.mutate if target.mutate and rng.random() < 0.5 else mutate
    files[victim] = edit(rng, files[victim])
    shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _outcome(target, folder):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_INPUT)
    try:
        return "ignored" if target.run(folder) == [] else "loaded"
    except CaptureRefused as refusal:
        if not (refusal.cause and refusal.remedy):
            raise
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def fuzz(target, numbers, keep, cpu_seconds=float("inf")):
    """Count the outcomes, and report each kind of failure once."""
    outcomes, reported = Counter(), set()
    signal.signal(signal.SIGPROF, _too_slow)
    deadline = time.process_time() + cpu_seconds
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "input"
        for number in numbers:
            _write_input(target, number, folder)
            try:
                outcomes[_outcome(target, folder)] += 1
            except (Exception, TooSlow) as error:
                outcomes["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                place = (type(error), *((frame.filename, frame.lineno) for frame in frames[-3:]))
                if place not in reported:
                    reported.add(place)
                    kept = shutil.copytree(folder, keep / str(number), dirs_exist_ok=True)
                    print(f"input {number}, kept in {kept}:", file=sys.stderr)
                    traceback.print_exception(error, limit=-4)
            if time.process_time() > deadline:
                break
    return outcomes


def main(targets):
    parser = argparse.ArgumentParser(description="Fuzz one parser.")
    parser.add_argument("target", choices=targets)
    parser.add_argument("--count", type=int, default=100_000, help="inputs to try")
    parser.add_argument("--first", type=int, default=0, help="number of the first input")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="CPU time to stop at")
    options = parser.parse_args()
    pa.enable_signal_handlers(False)  # they cost a thread for each CSV file
    resource.setrlimit(resource.RLIMIT_DATA, (_DATA_LIMIT_BYTES, _DATA_LIMIT_BYTES))
    keep = Path(tempfile.gettempdir()) / "roclake-fuzz" / options.target
    numbers = range(options.first, options.first + options.count)
    outcomes = fuzz(targets[options.target], numbers, keep, options.seconds)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(
        f"{options.target}: {outcomes.total()} inputs from {options.first}: {dict(outcomes)}; "
        f"peak {peak_mib} MiB, {time.process_time():.0f} s of CPU"
    )
    sys.exit(1 if outcomes["failed"] or peak_mib > PEAK_MIB else 0)
