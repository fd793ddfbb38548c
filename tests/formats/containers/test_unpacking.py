"""Only the members that a reader needs are unpacked, and counted against the size cap."""

import gzip
import random

import pytest

from roclake.api.ingest import validate
from roclake.ingest.load.spooled_member import SpooledMember
from roclake.settings import Settings
from tests.support.containers import as_tar, as_zip
from tests.support.rocprofv3 import write_kernel_trace

NAME = "run/out_kernel_trace.csv"
CLUTTER = {
    "run/model.pt": as_zip({"model/data/0": random.Random(0).randbytes(2**20)}),
    "run/model.safetensors": bytes(2**21),
    "run/train.log": b"loss 0.1\n" * 2**18,
    "run/latest.pt": "model.pt",
}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write_kernel_trace(tmp_path_factory.mktemp("plain")).read_bytes()


def check(folder, scratch=None, **caps):
    [outcome] = validate([folder], Settings(workers=0, scratch=scratch, caps=caps)).captures
    return outcome


@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda files: gzip.compress(as_tar(files), 1)])
def test_checkpoints_and_logs_stay_packed(inbox, tmp_path, trace, pack, monkeypatch):
    (inbox / "job").write_bytes(pack(CLUTTER | {NAME: trace}))
    scratch, sizes, unpack = tmp_path / "scratch", [], SpooledMember.unpack

    def measured(self, size):
        unpack(self, size)
        sizes.append(sum(path.stat().st_size for path in scratch.rglob("*") if path.is_file()))

    monkeypatch.setattr(SpooledMember, "unpack", measured)
    outcome = check(inbox, str(scratch), max_source_gib=len(trace) / 2**30)

    assert outcome.rows == {"dispatches": 2}
    assert len(trace) <= max(sizes) < 200_000


@pytest.mark.parametrize("pack", [as_zip, as_tar])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_file_that_a_reader_takes_by_name_arrives_whole(inbox, trace, pack, is_link):
    name, unknown = "run/out_future_trace.csv", b"A,B\n" + b"1,2\n" * 50_000
    files = {"blob": unknown, name: "../blob"} if is_link else {name: unknown}
    (inbox / "job").write_bytes(pack(files | {NAME: trace, "roclake.toml": b'workload = "w"'}))

    outcome = check(inbox)

    assert "50,000 records" in " ".join(outcome.warnings)
    assert outcome.labels["workload"] == "w"
    assert "max_source_gib" in check(inbox, max_source_gib=len(unknown) / 2**30).reason


def test_a_tar_that_ends_inside_a_checkpoint_is_refused(inbox, trace):
    (inbox / "job.tar").write_bytes(as_tar({NAME: trace} | CLUTTER)[:500_000])
    assert "cut short" in check(inbox).reason


def test_only_a_size_that_is_known_is_given_as_exact(inbox, tmp_path, trace):
    large = trace + b"\n" * 3 * 2**20
    (inbox / "a_kernel_trace.csv.gz").write_bytes(gzip.compress(large, 1))
    (tmp_path / "b_kernel_trace.csv").write_bytes(large)

    assert ": at least 2097152 bytes are over" in check(inbox, max_file_mib=1).reason
    assert f": {len(large)} bytes" in check(tmp_path / "b_kernel_trace.csv", max_file_mib=1).reason
