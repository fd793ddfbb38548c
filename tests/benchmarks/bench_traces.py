"""Decoded thread-trace folders: speed against json.load and pandas, and memory at a great size."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from roclake.ingest.discover.source_cache import SourceCache
from roclake.ingest.discover.sources import discover
from roclake.ingest.load.reading import load_captures
from roclake.ingest.load.workspace import Workspace
from roclake.settings import Settings
from tests.benchmarks.harness import Row, measure, measure_ingest
from tests.support.needs import SHARED

DECODED = SHARED / "captures" / "att-decoded"
SMALL = DECODED / "gfx950-flydsl-rope"
LARGEST = DECODED / "gfx950-torch-d1" / "ui_output_agent_26423_dispatch_1"
TOKEN_COLUMNS = ["time", "category", "stall", "duration", "line"]
REPEATS = 3


def run(work):
    grown = grow(work / "grown", 2_000_000)
    for name, cost_of, source, has_target in (
        ("Load the six real decoded folders into Parquet", _loading, DECODED, True),
        ("Ingest those six", _ours, DECODED, False),
        ("Ingest 2 million instructions", _ours, grown, True),
    ):
        pairs = [(cost_of(source, work), _baseline(source, work)) for _ in range(REPEATS)]
        ours, baseline = (min(cost.cpu_s for cost in side) for side in zip(*pairs, strict=True))
        measured = f"{baseline / ours:.2f}× ({ours:.2f} s, {baseline:.2f} s)"
        yield Row(name, measured, *(("1.5×", baseline / ours >= 1.5) if has_target else ()))
    # The first is the worst for hidden latency: just under its cap, and all on one SIMD.
    for instructions, simds in ((3_900_000, 1), (10_000_000, 4)):
        shutil.rmtree(grown)
        cost = _ours(grow(grown, instructions, simds), work)
        yield Row(
            f"Peak memory, {instructions / 1e6:g} million instructions",
            f"{cost.peak_mib:.0f} MiB ({cost.cpu_s:.1f} s)",
            "under 1 GiB",
            cost.peak_mib < 1024,
        )


def grow(folder, instructions, simds=4):
    """The largest real trace, with its waves run again and again, each round after the last."""
    folder.mkdir(parents=True)
    for name in ("code.json", "occupancy.json"):
        shutil.copyfile(LARGEST / name, folder / name)
    waves = [json.loads(path.read_text()) for path in sorted(LARGEST.glob("se*_wv*.json"))]
    period = max(wave["wave"]["end"] for wave in waves)
    listed, number = {}, 0
    while instructions > 0:
        for document in waves:
            wave = document["wave"]
            name = f"se0_sm{wave['simd']}_sl{wave['slot']}_wv{number}.json"
            slots = listed.setdefault(wave["simd"] % simds, {})
            slots.setdefault(wave["slot"], {})[number] = [name, wave["begin"], wave["end"]]
            (folder / name).write_text(json.dumps(document, separators=(",", ":")))
            wave["begin"], wave["end"] = wave["begin"] + period, wave["end"] + period
            for token in wave["instructions"]:
                token[0] += period
            number, instructions = number + 1, instructions - len(wave["instructions"])
            if instructions <= 0:
                break
    index = {"gfxip": 9, "version": "3.0.0", "wave_filenames": {0: listed}}
    (folder / "filenames.json").write_text(json.dumps(index))
    return folder


def load_with_pandas(source, out):
    """Per folder: json.load of each file, and one DataFrame of the instructions, as Parquet."""
    import pandas as pd

    for index in Path(source).rglob("filenames.json"):
        rows, waves = [], []
        for path in sorted(index.parent.glob("*.json")):
            with path.open() as file:
                tokens = json.load(file).get("wave", {}).get("instructions") or []
            rows += tokens
            waves += [path.name] * len(tokens)
        pd.DataFrame(rows, columns=TOKEN_COLUMNS).assign(wave=waves).to_parquet(out)


def load(source=SMALL):
    """The baseline's work alone: find the files, read them, and write every view as Parquet."""
    settings = Settings()
    with tempfile.TemporaryDirectory() as scratch:
        for job in discover({str(source): None}, settings, SourceCache(None), 0).jobs:
            for capture in load_captures(job, Workspace(job.location, settings, Path(scratch))):
                assert capture.counts["instruction_listing"]


def _loading(source, _):
    return measure(load, source, warm_up=load)


def _ours(source, work):
    return measure_ingest(source, work / "lake", warm_up_source=SMALL)


def _baseline(source, work):
    out = work / "baseline.parquet"
    return measure(load_with_pandas, source, out, warm_up=partial(load_with_pandas, SMALL, out))
