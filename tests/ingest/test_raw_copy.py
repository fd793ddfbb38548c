"""A large source's raw copy is packed on a thread while the source is read."""

import pytest
import zstandard

from roclake.ingest import raw_copy
from tests.support.rocprofv3 import write_kernel_trace


@pytest.fixture(autouse=True)
def _every_source_is_large(monkeypatch):
    monkeypatch.setattr(raw_copy, "WORTH_A_THREAD_BYTES", 0)


def raw_files(roclake):
    return [path for path in roclake.lake.glob("raw/**/*") if path.is_file()]


def test_the_copy_has_the_sources_bytes(roclake, inbox):
    source = write_kernel_trace(inbox, ["gemm", "norm"])

    assert roclake.ingest(source)["ingested"] == 1

    [packed] = raw_files(roclake)
    with zstandard.open(packed) as copy:
        assert copy.read() == source.read_bytes()


def test_a_refused_source_leaves_no_copy(roclake, inbox):
    source = write_kernel_trace(inbox, ["gemm", "norm"])
    source.write_bytes(source.read_bytes()[:-20])

    assert roclake.ingest(source)["quarantined"] == 1
    assert raw_files(roclake) == []
