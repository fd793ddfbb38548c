"""Runs the named benchmarks, or all of them, and writes their figures to docs/performance.md.

Thresholds are only printed. The exit status is 1 if any is missed.
"""

import importlib
import re
import sys
import tempfile
from pathlib import Path

from tests.support.needs import ROOT

PAGE = ROOT / "docs" / "performance.md"


def main(subjects):
    every = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    missed = False
    for subject in subjects or every:
        module = importlib.import_module(f"tests.benchmarks.bench_{subject}")
        lines = ["| Work | Measured |", "|---|---|"]
        with tempfile.TemporaryDirectory(prefix="roclake-bench-") as work:
            for row in module.run(Path(work)):
                lines.append(f"| {row.work} | {row.measured} |")
                print(f"{row.work}: {row.measured}", flush=True)
                if row.met is not None:
                    print(f"  {'met' if row.met else 'MISSED'}: {row.target}", flush=True)
                missed |= row.met is False
        record(subject, lines)
    return int(missed)


def record(subject, lines):
    """Replace the table between this benchmark's two marker comments in the page."""
    if PAGE.exists():
        mark = f"<!-- bench: {subject} -->"
        table = "\n".join([mark, *lines, mark])
        PAGE.write_text(re.sub(f"{mark}.*?{mark}", lambda _: table, PAGE.read_text(), flags=re.S))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
