import hashlib
import io
import json
import tarfile

import pytest
import zstandard

from roclake.lake import raw
from roclake.support.errors import LakeError
from tests.support.rocprofv3 import Process


def test_the_raw_copy_is_a_private_tar_of_the_originals(roclake, inbox):
    process = Process(inbox)
    originals = {p.name: p.read_bytes() for p in (process.agents(), process.kernels(["a"]))}
    roclake.ingest(inbox)

    [copy] = (roclake.lake / "raw").iterdir()
    with tarfile.open(fileobj=io.BytesIO(zstandard.open(copy).read())) as bundle:
        assert {member.name: bundle.extractfile(member).read() for member in bundle} == originals
    assert copy.stat().st_mode & 0o007 == 0


def test_the_manifest_lists_every_file_with_its_checksum(roclake, inbox):
    Process(inbox).kernels(["a"])
    roclake.ingest(inbox)

    manifest = json.loads(next((roclake.lake / "manifests").iterdir()).read_text())
    listed = [*manifest["tables"].values(), manifest["sources"][0]["raw"]]
    on_disk = [*roclake.lake.glob("tables/**/*.parquet"), *roclake.lake.glob("raw/*")]
    assert {file["path"]: file["sha256"] for file in listed} == {
        str(path.relative_to(roclake.lake)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in on_disk
    }


@pytest.mark.parametrize("names", [["one"], ["a/empty", "b" * 200, "é"]])
def test_unpacking_gives_every_byte_back_or_says_that_it_cannot(tmp_path, names):
    files = {name: tmp_path / f"file{number}" for number, name in enumerate(names)}
    for name, file in files.items():
        file.write_bytes(b"" if "empty" in name else name.encode() * 700)
    copy = raw.pack("source", "folder", files, tmp_path / "packed")
    packed = (tmp_path / "packed").read_bytes()

    raw.unpack(copy, io.BytesIO(packed), tmp_path / "out")

    assert all((tmp_path / "out" / n).read_bytes() == f.read_bytes() for n, f in files.items())
    with pytest.raises(LakeError, match="damaged"):
        raw.unpack(copy, io.BytesIO(packed[: len(packed) // 2]), tmp_path / "again")
