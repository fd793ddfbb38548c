"""Fuzzes the telling and unpacking of zip, tar and compression, as ingestion does them.

Run it as `python -m tests.fuzz.fuzz_containers packed` (or `tar`).
"""

import bz2
import gzip
import lzma
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import zstandard

from roclake.formats.containers import bundles
from roclake.formats.listing import Entry
from roclake.formats.probe import Probe
from roclake.formats.unsupported import is_failure
from roclake.ingest.discover.jobs import jobs_of, recognize
from roclake.ingest.load.workspace import Workspace
from tests.fuzz.driver import Target, main
from tests.fuzz.fuzz_archive import inside_tar_header
from tests.support.containers import as_tar, as_v7_tar, as_zip
from tests.support.reading import SETTINGS
from tests.support.rocprofv3 import write_kernel_trace

NAME = "1_kernel_trace.csv"


def unpack(folder):
    """The content of each file that would reach a reader."""
    [path] = folder.iterdir()
    size = path.stat().st_size
    entry = Entry(
        str(path), size, 0, match=recognize(Probe(str(path), size, partial(path.open, "rb")))
    )
    with tempfile.TemporaryDirectory() as scratch:
        return list(_contents([entry], Workspace(str(path), SETTINGS, Path(scratch))))


def _contents(entries, workspace):
    assert not any(is_failure(entry.match) for entry in entries)
    for job in jobs_of(entries, lambda path: None)[0]:
        format, group = job.groups[0]
        if group.problem:
            raise group.problem
        if format == bundles.FORMAT:
            yield from _contents(workspace.unpack_bundle(group.files[0]), workspace)
        else:
            yield from (file.path.read_bytes() for file in workspace.plain_files(group))


def targets():
    with tempfile.TemporaryDirectory() as scratch:
        trace = write_kernel_trace(scratch, origin_ns=10**12).read_bytes()
    linked = {f"run/{NAME}": trace, "latest": "run", "run/2_kernel_trace.csv": f"../latest/{NAME}"}
    gz, zst = (
        partial(gzip.compress, mtime=0),
        zstandard.ZstdCompressor(write_checksum=True).compress,
    )
    packed = {
        f"{NAME}.gz": gz(trace),
        f"{NAME}.zst": zst(trace),
        f"{NAME}.xz": lzma.compress(trace),
        f"{NAME}.bz2": bz2.compress(trace),
        f"{NAME}.zip": as_zip({NAME: trace, f"__MACOSX/._{NAME}": b"x"}),
        "links.zip": as_zip(linked),
        "nested.zip": as_zip({"inner.tar": as_tar({f"{NAME}.gz": gz(trace)})}),
        "run.tar.gz": gz(as_tar(linked)),
        "run.tar.zst": zst(as_tar(linked)),
    }
    tars = (
        as_tar(linked),
        as_tar({NAME: trace, "2_kernel_trace.csv": NAME}, tarfile.LNKTYPE),
        as_tar({f"{'é' * 60}/{NAME}.gz": gz(trace)}),
        as_v7_tar(NAME, trace),
    )

    def unpack_whole(folder):
        """These have checksums, so out comes what went in, unless it is no longer packed."""
        contents = unpack(folder)
        assert set(contents) <= {trace, *(path.read_bytes() for path in folder.iterdir())}
        return contents

    return {
        "packed": Target([dict([file]) for file in packed.items()], unpack_whole),
        "tar": Target([{"run.tar": tar} for tar in tars], unpack, inside_tar_header),
    }


if __name__ == "__main__":
    main(targets())
