"""A script that ends the process with the given id once its own standard input closes.

Its parent holds the other end of that pipe, which the kernel closes however the parent dies.
"""

import sys
from contextlib import suppress

import psutil

_GRACE_SECONDS = 5

if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(sys.argv[1]))  # psutil detects a reused id
        sys.stdin.buffer.read()
        process.terminate()
        with suppress(psutil.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        process.kill()
