"""Stands in for rocprofv3, which needs a GPU: it runs the command and writes a kernel trace."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.rocprofv3 import Process


def install(folder):
    """Returns the path of a program to set as ROCPROFV3."""
    program = Path(folder, "rocprofv3")
    program.write_text(
        f"#!/bin/sh\nPYTHONPATH='{ROOT}' exec '{sys.executable}' -m {__name__} \"$@\""
    )
    program.chmod(0o755)
    return str(program)


def main():
    split = sys.argv.index("--")
    parser = argparse.ArgumentParser()
    parser.add_argument("--output-directory", required=True)
    parser.add_argument("--output-file", required=True)
    named, others = parser.parse_known_args(sys.argv[1:split])
    print(json.dumps(others), flush=True)
    # As in containers, every process has the same id.
    prefix = named.output_file.replace("%pid%", "7")
    origin_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) + os.getpid()
    Process(named.output_directory, prefix, origin_ns=origin_ns).kernels(["gemm", "softmax"])
    sys.exit(subprocess.run(sys.argv[split + 1 :]).returncode)


if __name__ == "__main__":
    main()
