"""A small lake of the project's own captures, ways to compare lakes, and ways to hurt them."""

import hashlib
import itertools
import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from roclake import Lake
from roclake.lake.layout import open_lake
from roclake.lake.records import Records
from roclake.schema.tables import TABLES
from roclake.settings import Settings
from tests.support import traces
from tests.support.rocprofv3 import ORIGIN_NS, Kernel, Process

FROZEN = Path(__file__).parents[1] / "archive/frozen"
FORMULA = '=HYPERLINK("x")'


def write_sources(folder):
    """Runs n1 and n2 of `train`, with several files and with one, and a trace of `tune:a/b`."""
    first = Process(folder / "n1", origin_ns=ORIGIN_NS)
    first.kernels([Kernel("gemm", start=500), Kernel("softmax", duration=250), "gemm"])
    first.api_calls(["hipLaunchKernel"] * 3)
    first.markers(["step"])
    first.copies(["HOST_TO_DEVICE"])
    first.agents(gpus=1)
    Process(folder / "n2", origin_ns=ORIGIN_NS + 10**12).kernels(["gemm", "softmax"])
    traces.write_sidecars(traces.write_folder(folder / "t1"))
    days = {"n1": "2025-01-01", "n2": "2025-02-01", "t1": "2025-03-01"}
    for run, day in days.items():
        workload = "tune:a/b" if run == "t1" else "train"
        labels = f'workload = "{workload}"\nrun = "{run}"\ncaptured_at = "{day}"\n'
        (folder / run / "roclake.toml").write_text(labels)
    return folder


def build_lake(sources, path):
    """The lake of `write_sources`, with one decision about run n1. Returns the id of each run."""
    lake = Lake(path)
    assert lake.ingest(write_sources(sources), workers=0).ingested == 3
    ids = {row["run"]: row["capture_id"] for row in lake.sql("FROM captures").to_pylist()}
    record = {"action": "accepted", "regression_id": "0a1b2c3d", "capture_ids": [ids["n1"]]}
    record |= {"name": "gemm", "host": None, "slower": True, "decided_at": "2025-01-02T00:00:00Z"}
    Records(open_lake(settings_of(path)), "triage").append(record, "0001-a.json")
    return ids


def settings_of(lake, **changes):
    return Settings(lake=str(lake), **changes)


def views_of(lake, views=tuple(TABLES)):
    """The rows of every view, as sorted text."""
    with Lake(lake).connect() as connection:
        query = " UNION ALL ".join(
            f"SELECT '{view}', count(*), md5(string_agg(t::TEXT, '' ORDER BY t::TEXT)) "
            f"FROM {view} t"
            for view in views
        )
        return {view: rest for view, *rest in connection.execute(query).fetchall()}


def files_under(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def flip_bit(path, at=None, bit=0):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1 << bit
    path.write_bytes(data)


def reseal(bag):
    """Make a folder bag's checksums agree with what it now holds."""

    def listing(names):
        digests = {name: hashlib.sha256((bag / name).read_bytes()).hexdigest() for name in names}
        return "".join(f"{digest}  {name}\n" for name, digest in digests.items())

    (bag / "manifest-sha256.txt").write_text(
        listing(f"data/{n}" for n in files_under(bag / "data"))
    )
    tags = ("bagit.txt", "bag-info.txt", "manifest-sha256.txt")
    (bag / "tagmanifest-sha256.txt").write_text(listing(tags))


def age(folder, hours):
    then = time.time() - hours * 3600
    for path in Path(folder).rglob("*"):
        os.utime(path, (then, then))


@contextmanager
def hours_later(hours):
    """The clock that `vacuum` reads, moved on."""
    with pytest.MonkeyPatch.context() as patch:
        now = time.time
        patch.setattr(time, "time", lambda: now() + hours * 3600)
        yield


class Killed(BaseException):
    pass


class _Fuse:
    """From the fatal call on, every call under the folder fails, so no clean-up can run either."""

    events = ("open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir", "shutil.rmtree")
    folder, calls_left, installed = None, 0, False

    @classmethod
    def hear(cls, event, args):
        if cls.folder and event in cls.events and str(args[0]).startswith(cls.folder):
            is_read = event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR)
            cls.calls_left -= not is_read
            if cls.calls_left < 0:
                raise Killed


def killed_at_each_call(template, work, operation):
    """Yield after `operation` died at its first change to storage, its second, and so on.

    Each time, `work` starts as a copy of `template`. A death while reading leaves the same state.
    """
    if not _Fuse.installed:
        sys.addaudithook(_Fuse.hear)
        _Fuse.installed = True
    for calls in itertools.count():
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(template, work)
        _Fuse.folder, _Fuse.calls_left = str(work), calls
        try:
            operation()
            assert calls > 2, "the operation hardly touched storage"
            return
        except Killed:
            pass
        finally:
            _Fuse.folder = None
        yield calls
