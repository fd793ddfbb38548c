"""Fuzzes the parsers of archives: `python -m tests.fuzz.fuzz_archive viewer` (or `bag`, `tar`).

Checksums would stop nearly every input at the door, so most inputs are sealed after the mutation.
"""

import io
import json
import tarfile
import tempfile
from pathlib import Path

from roclake.api import archive
from roclake.formats.viewer import READERS
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused, RoclakeError
from tests.fuzz.driver import Target, main, mutate
from tests.support import viewer
from tests.support.archives import FROZEN, files_under, reseal
from tests.support.reading import read_folder

SETTINGS = Settings()


def _inside_viewer(rng, data):
    version, manifest, members = viewer.unpack(data)
    if members and rng.random() < 0.4:
        victim = rng.choice(sorted(members))
        members[victim] = mutate(rng, members[victim])
        outer = {key: value for key, value in manifest.items() if key not in ("capture", "files")}
        return viewer.pack(manifest["capture"], members, version, **outer)
    text = mutate(rng, json.dumps(manifest, ensure_ascii=False).encode())
    return viewer.sealed(text, version) + b"".join(members.values())


def viewer_target():
    seeds = [viewer.timed_archive(2), viewer.timed_archive(3), *map(viewer.trace_archive, (1, 2))]
    return Target(
        [{"a.rocprof-capture": seed} for seed in seeds],
        lambda folder: read_folder(folder, READERS),
        _inside_viewer,
    )


def _small_bag():
    """One capture of the frozen archive, with one table and one decision."""
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(FROZEN / "1/archive.tar") as tar:
        tar.extractall(scratch, filter="data")
        [bag] = Path(scratch).iterdir()
        path = min(bag.glob("data/manifests/*"), key=lambda path: path.stat().st_size)
        manifest = Manifest.model_validate_json(path.read_bytes())
        manifest = manifest.revised("ingest", tables={"coverage": manifest.tables["coverage"]})
        path.write_text(manifest.model_dump_json())
        kept = {
            path,
            *bag.glob("data/triage/*"),
            *(bag / "data" / f.path for f in manifest.files()),
        }
        for other in {path for path in bag.glob("data/**/*") if path.is_file()} - kept:
            other.unlink()
        reseal(bag)
        return files_under(bag)


def _verify(path):
    """To the driver, only CaptureRefused is a clean refusal."""
    try:
        problems = archive.verify(SETTINGS, str(path)).problems
    except RoclakeError as error:
        raise CaptureRefused(*error.args) from None
    if problems:
        raise CaptureRefused(str(path), str(problems[0]), "Use another copy")


def bag_target():
    files = _small_bag()

    def run(folder):
        if any(files[name] != data for name, data in files_under(folder).items() if "/" in name):
            reseal(folder)
        _verify(folder)

    return Target([files], run)


def inside_tar_header(rng, data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        at = rng.choice(tar.getmembers()).offset
    header = bytearray(data[at : at + 512])
    place = rng.choice((rng.randrange(60), rng.randrange(124, 136), 156, rng.randrange(512)))
    value = rng.choice((rng.randbytes(1), b"/", b"../", b"\xff", b"\x80", b"7", b"x", b"L", b"S"))
    header[place : place + len(value)] = value
    header[148:156] = b" " * 8
    header[148:155] = b"%06o\0" % sum(header[:512])
    return data[:at] + header[:512] + data[at + 512 :]


def tar_target():
    seeds, files = [], _small_bag()
    for format, folder in ((tarfile.GNU_FORMAT, "a" * 40), (tarfile.PAX_FORMAT, "é")):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=format) as tar:
            for name, data in files.items():
                header = tarfile.TarInfo(f"{folder}/{name}")
                header.size = len(data)
                tar.addfile(header, io.BytesIO(data))
        seeds.append({"a.tar": packed.getvalue()})
    return Target(seeds, lambda folder: _verify(folder / "a.tar"), inside_tar_header)


if __name__ == "__main__":
    main({"viewer": viewer_target(), "bag": bag_target(), "tar": tar_target()})
