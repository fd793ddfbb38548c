"""A night that a fault interrupts, and what must hold afterwards."""

import os
import re
import shutil
import time

from roclake import Lake
from roclake.api import ingest, upkeep
from roclake.settings.load import load_settings
from tests.support.contents import contents
from tests.support.rocprofv3 import Process
from tests.support.warehouse import by_pyiceberg, locations_of, require_same_rows, rows_of

_TABLES = ("captures", "kernel_summary", "idle_gaps", "quarantine", "series_points")
_REPLACED = re.compile(r"catalog\.duckdb|tables\.json|version-hint")
_THREE_DAYS = 3 * 24 * 3600
_ORPHAN = f"tables/api_calls/date=2020-01-01/workload=w/capture_id={'0' * 16}/{'0' * 16}.parquet"


class Night:
    """The lake holds one capture. Tonight it grows, a new one arrives, and one is cut short.

    With `s3`, the sources and the lake are both in that server. With `warehouse`, the lake has one.
    """

    def __init__(self, folder, s3=None, *, warehouse=False):
        self.has_warehouse = warehouse
        self._s3, self._saved = s3, folder / "saved"
        self.local_source, self.scratch = folder / "inbox", folder / "scratch"
        self.source = s3.url() if s3 else str(self.local_source)
        self.lake = s3.url() if s3 else str(folder / "lake")
        self.settings = load_settings(lake=self.lake, scratch=str(self.scratch), workers=0)
        growing, new, cut = (Process(self.local_source / "2026-03-14" / name) for name in "abc")

        self._deliver(growing.kernels(["gemm", "softmax"]))
        Lake(self.lake).ingest(self.source, workers=0)
        if warehouse:
            ingest.publish(self.settings)
            self._first_table = locations_of(self.lake)["kernel_summary"]
            self._tables_before = self._tables()
        self.before = contents(self.lake)
        self._save()

        truncated = cut.kernels(["gemm", "softmax"])
        truncated.write_bytes(truncated.read_bytes()[:-20])
        self._deliver(growing.api_calls(["hipLaunchKernel"] * 2), new.kernels(["norm"]), truncated)
        report = Lake(self.lake).ingest(self.source, workers=0)
        assert (report.ingested, report.quarantined) == (2, 1)
        self.after = contents(self.lake)
        if warehouse:
            require_same_rows(self.lake, s3=s3, only=_TABLES)
            self._tables_after = self._tables()

    def rewind(self):
        """Put the lake back as it was last night."""
        if self._s3:
            fs, start = self._s3.fs, len(self.lake) - len("s3://") + 1
            if added := [key for key in fs.find(self.lake) if key[start:] not in self._files]:
                fs.rm(added)
            for key in filter(_REPLACED.search, self._files):
                fs.pipe_file(f"{self.lake}/{key}", self._files[key])
        else:
            shutil.rmtree(self.lake)
            shutil.copytree(self._saved, self.lake)

    def vacuum(self):
        upkeep.vacuum(self.settings, delete=True)

    def ingest(self):
        return ingest.ingest([self.source], self.settings)

    def check_recovery(self):
        require_whole(contents(self.lake), self.before, self.after)
        if self.has_warehouse:
            assert self._tables() in (self._tables_before, self._tables_after), "a mix of publishes"
        ingest.publish(self.settings, create_warehouse=False)
        require_whole(contents(self.lake), self.before, self.after)
        assert not self.ingest().deferred
        assert contents(self.lake) == self.after, "the rerun gave another lake"
        assert upkeep.verify(self.settings).damage == []
        if self.has_warehouse:
            require_same_rows(self.lake, [by_pyiceberg], self._s3, only=_TABLES)
            open_reader = by_pyiceberg(self._first_table, self._s3)
            assert sorted(open_reader["kernel_name"].to_pylist()) == ["gemm", "softmax"]

    def _tables(self):
        """The revisions that some tables show, at the locations that `roclake warehouse` prints."""
        locations = locations_of(self.lake)
        return [
            rows_of(by_pyiceberg(locations[name], self._s3), ["capture_id", "revision"])
            for name in _TABLES[:3]
        ]

    def _deliver(self, *files):
        for file in files if self._s3 else ():
            self._s3.fs.put_file(str(file), f"{self.source}/{file.relative_to(self.local_source)}")

    def _save(self):
        if self._s3:
            start = len(self.lake) - len("s3://") + 1
            files = self._s3.fs.cat(self._s3.fs.find(self.lake))
            self._files = {key[start:]: data for key, data in files.items()}
            return
        # All of it is past the grace period, with one orphan, so that vacuum has work to do.
        shutil.copytree(self.lake, self._saved)
        (self._saved / _ORPHAN).parent.mkdir(parents=True)
        (self._saved / _ORPHAN).write_bytes(b"left by a crash")
        for path in self._saved.rglob("*"):
            os.utime(path, (time.time() - _THREE_DAYS,) * 2)


def require_whole(found, before, after):
    """Each capture shows exactly its old rows or exactly its new ones, and none is lost."""
    for capture_id in {*found, *before} - {None}:
        whole = (before.get(capture_id), after.get(capture_id))
        assert found.get(capture_id) in whole, f"capture {capture_id} is half visible"
