"""The built-in decoder beside loading the same dispatch's decoded folder, and its memory."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from roclake.formats.listing import Listing
from roclake.formats.reader import LocalFile, Source
from roclake.formats.trace.decoded.reader import FolderReader
from roclake.formats.trace.raw.reader import RawReader
from roclake.settings import Settings
from tests.benchmarks.harness import Row, measure, measure_ingest
from tests.support import raw_twins
from tests.support.att_tokens import Gfx9Trace, gfx9_file, launched
from tests.support.needs import SHARED
from tests.support.reading import _entry

BUILTIN = {"ROCLAKE_DECODER": "builtin"}
ROUNDS = 15
LOOP = (
    *[("v_add_f32 v0, v1, v2", "valu")] * 5,
    *[("s_nop 0", "immediate"), ("ds_read_b32 v0, v1", "lds"), ("s_branch 65528", "taken")],
)


def run(work):
    if SHARED.is_dir():
        for name in raw_twins.NAMES:
            raw = raw_twins.write_raw_twin(SHARED, name, work / name)
            yield _speed(name, raw, raw_twins.decoded_twin(SHARED, name))
    yield _memory(work)


def _speed(name, raw, decoded):
    raw_s, decoded_s, instructions = measure(_race, raw, decoded).result
    return Row(
        f"Decode {name} ({instructions:,} instructions)",
        f"{raw_s * 1e3:.1f} ms, {decoded_s / raw_s:.1f}× as fast",
        "2×",
        decoded_s >= 2 * raw_s,
    )


def _race(raw, decoded):
    """The least CPU time of each side, taking turns so that both meet the same machine."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [
            partial(_read, reader, _source(reader, folder, Path(scratch)))
            for reader, folder in ((RawReader(), raw), (FolderReader(), decoded))
        ]
        [instructions] = {read() for read in sides}
        rounds = [[_cpu_seconds(read) for read in sides] for _ in range(ROUNDS)]
    return (*map(min, zip(*rounds, strict=True)), instructions)


def _source(reader, folder, scratch):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    [group] = reader.group(Listing(_entry(path, [RawReader(), FolderReader()]) for path in paths))
    files = tuple(LocalFile(e.path, e.name, Path(e.path), e.match) for e in group.files)
    return Source(group.location, files, Settings(decoder="builtin"), scratch)


def _read(reader, source):
    batches = (rows for capture in reader.read(source) for rows in capture.rows)
    return sum(len(rows) for view, rows in batches if view == "wave_instructions")


def _cpu_seconds(function):
    before = time.process_time()
    function()
    return time.process_time() - before


def _memory(work):
    warm_up = _write_persistent_kernel(work / "tiny", 0.01)
    small, large = (
        measure_ingest(
            _write_persistent_kernel(work / f"{size_mb}mb", size_mb),
            work / "lake",
            warm_up_source=warm_up,
            env=BUILTIN,
        )
        for size_mb in (24, 96)
    )
    return Row(
        "Ingest a 96 MB raw trace of 32 concurrent waves",
        f"{large.peak_mib:.0f} MiB, {large.cpu_s:.1f} s; {small.peak_mib:.0f} MiB at 24 MB",
        "under 1 GiB",
        large.peak_mib < 1024,
    )


def _write_persistent_kernel(folder, size_mb):
    """The worst case for memory: no wave can be handed on until the trace is over."""
    opening, lap, closing = launched(), Gfx9Trace(), Gfx9Trace()
    for simd in range(4):
        for slot in range(8):
            opening.start(4, slot, simd=simd)
            lap.run(4, [step for _, step in LOOP], slot, simd=simd)
            closing.end(4, slot, simd=simd)
    laps = lap.packed() * int(size_mb * 1e6 / len(lap.packed()))
    folder.mkdir()
    trace = gfx9_file(opening.packed() + laps + closing.packed())
    (folder / "1_1_shader_engine_0_1.att").write_bytes(trace)
    code = [[text, 0, n + 1, "", 1, 0x1000 + 4 * n, 0] for n, (text, _) in enumerate(LOOP)]
    (folder / "code.json").write_text(json.dumps({"code": code}))
    return folder
