"""The decoder against rocprofv3's own decoding of the same dispatches."""

import json
from types import SimpleNamespace

import pytest

from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoder import CATEGORIES, OCCUPANCY, STATES
from roclake.formats.trace.disassembly.listings import read_listing
from roclake.settings.caps import Caps
from tests.support.att_tokens import decode_file


def listed_in(path):
    listing = read_listing(LocalFile(str(path), path.name, path, None), Caps())
    return SimpleNamespace(code=lambda code_object_id, _: listing.get(code_object_id))


@pytest.mark.parametrize(
    ("name", "listing"), [("d1", "ui_*/code.json"), ("d2", "stats_*.csv"), ("d6", "stats_*.csv")]
)
def test_gfx950_decodes_as_rocprofv3_decoded_it(shared, name, listing):
    [raw] = (shared / f"captures/att-raw/gfx950-torch-{name}").rglob("*.att")
    capture = shared / f"captures/att-decoded/gfx950-torch-{name}"
    [folder] = capture.glob("ui_*")
    places = {r[2]: (r[4], r[5]) for r in json.loads((folder / "code.json").read_text())["code"]}

    decoded = decode_file(raw, listed_in(next(capture.glob(listing))))

    assert decoded.warnings == ""
    occupancy = json.loads((folder / "occupancy.json").read_text())["0"]
    assert decoded.occupancy == [tuple(row[:5]) for row in occupancy]
    ours = {(wave.simd, wave.slot, wave.begin, wave.end): wave for wave in decoded.waves}
    for path in folder.glob("se0_sm*.json"):
        theirs = json.loads(path.read_text())["wave"]
        wave = ours.pop((theirs["simd"], theirs["slot"], theirs["begin"], theirs["end"]))
        rows = theirs["instructions"]
        assert wave.rows == [(time, CATEGORIES[kind], *cycles) for time, kind, *cycles, _ in rows]
        assert wave.places == [places[row[4]] for row in rows]
        # One wave of d1 has a state that lasts no cycles.
        assert wave.states == [(STATES[s], cycles) for s, cycles in theirs["timeline"] if cycles]
    assert not ours


@pytest.mark.parametrize("name", ["gfx1100-tinygrad-gemm", "gfx1200-tinygrad-gemm"])
def test_rdna_gives_every_start_and_end(shared, name):
    expected = json.loads((shared / "captures/att-raw/expected.json").read_text())[name]

    engines = [decode_file(path) for path in (shared / "captures/att-raw" / name).glob("*.att")]

    rows = [row for engine in engines for row in engine.samples(OCCUPANCY, "start", "address")]
    assert len(rows) == expected["occupancy_events"] == 2 * sum(start for start, _ in rows)
    assert len({address for _, address in rows}) == 1
    assert [engine.warnings for engine in engines if engine.warnings] == []
