"""Runs the benchmarks named, or all of them, and rewrites their tables in the manual."""

import importlib
import re
import sys
import tempfile
from pathlib import Path

from tests.support.needs import ROOT

PAGE = ROOT / "docs" / "performance.md"
VERDICTS = {True: "met", False: "**missed**", None: ""}


def main(subjects):
    every = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    missed = False
    for subject in subjects or every:
        module = importlib.import_module(f"tests.benchmarks.bench_{subject}")
        lines = ["| Work | Measured | Target | |", "|---|---|---|---|"]
        with tempfile.TemporaryDirectory(prefix="roclake-bench-") as work:
            for row in module.run(Path(work)):
                lines.append(
                    f"| {row.work} | {row.measured} | {row.target} | {VERDICTS[row.met]} |"
                )
                print(lines[-1], flush=True)
                missed |= row.met is False
        record(subject, lines)
    return int(missed)


def record(subject, lines):
    """Replace what stands between the page's two comments that name this benchmark."""
    if PAGE.exists():
        mark = f"<!-- bench: {subject} -->"
        table = "\n".join([mark, *lines, mark])
        PAGE.write_text(re.sub(f"{mark}.*?{mark}", lambda _: table, PAGE.read_text(), flags=re.S))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
