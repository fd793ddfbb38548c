"""Freezes a lake and an archive of this format version: `python -m tests.archive.freeze`.

Run it once for each new format version. What a release has frozen is never made again.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

from roclake import Lake
from roclake.api import archive
from roclake.api.ingest import publish
from roclake.api.upkeep import relabel
from roclake.archive.selection import Selection
from roclake.schema.manifest import FORMAT_VERSION
from tests.support.archives import FROZEN, build_lake, files_under, settings_of

# Manifests record where their sources lay, and this says nothing about the machine.
WORK = Path("/var/tmp/captures")
VIEWS = ("dispatches", "api_calls", "markers", "memory_copies", "agents", "waves")
VIEWS += ("wave_instructions", "instruction_listing")


def freeze(target):
    build_lake(WORK / "inbox", WORK / "lake")
    settings = settings_of(WORK / "lake")
    relabel(settings, Selection(runs=["n2"]), {"owner": "kernels"})
    publish(settings)
    archive.create(settings, str(target / "archive.tar"))
    lake = Lake(WORK / "lake")
    queries = {view: f"FROM {view}" for view in VIEWS}
    queries["captures"] = (
        "SELECT capture_id, workload, run, format, labels::TEXT AS labels FROM captures"
    )
    expected = {view: lake.sql(query).to_pylist() for view, query in queries.items()}
    (target / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
    _pack(WORK / "lake", target / "lake.tar.xz")
    _pack(WORK / "inbox", target / "sources.tar.xz")


def _pack(folder, target):
    """As one file, since git keeps no empty folder and some systems no such long name."""

    def without_owner(header):
        return header.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(target, "w:xz") as tar:
        for name in sorted(files_under(folder)):
            tar.add(folder / name, name, filter=without_owner)


if __name__ == "__main__":
    frozen = FROZEN / str(FORMAT_VERSION)
    if frozen.exists() and sys.argv[1:] != ["--again"]:
        sys.exit(f"{frozen} exists. Only before its release may it be made --again.")
    shutil.rmtree(frozen, ignore_errors=True)
    WORK.mkdir()
    try:
        freeze(frozen)
    finally:
        shutil.rmtree(WORK)
