"""Fuzzes ATT manifests, decoded folders and .rgp files. See driver.py for how to run it."""

import json
import struct
import tempfile

from roclake.formats.trace import READERS
from roclake.settings import Settings
from roclake.support.errors import CaptureDeferred
from tests.fuzz.driver import Target, main
from tests.support import rgp, traces
from tests.support.reading import read_folder

_SETTINGS = Settings(decoder="builtin")
_EDGES = (0, 1, 2, 15, 16, 17, 55, 56, 255, 4096, 4097, 2**31 - 1, 2**31, 2**32 - 1)


def read(folder):
    return read_folder(folder, READERS, _SETTINGS)


def read_up_to_decoding(folder):
    """The decoders have a fuzzer of their own, so none is offered here."""
    try:
        return read_folder(folder, READERS, Settings(decoder="amd", decoder_lib=str(folder / "no")))
    except CaptureDeferred:
        return None


def manifest_target():
    listed = {
        "version": 1,
        "run": 4,
        "traces": [{"path": "a", "shaderEngine": 0}, {"path": "./b", "shaderEngine": 2}],
        "codeObjects": [{"path": "a", "id": "007"}, {"path": "b", "id": "9007199254740993"}],
    }
    seeds = [{"x.rocprof-att": json.dumps(listed, indent=n).encode()} for n in (None, 1)]

    def run(folder):
        for name in "ab":
            (folder / name).write_bytes(traces.GFX9_HEADER + b"tokens")
        return read_up_to_decoding(folder)

    return Target(seeds, run)


def folder_target():
    with tempfile.TemporaryDirectory() as scratch:
        folder = traces.write_folder(
            scratch, [traces.Wave(traces.run(), timeline=[[2, 8], [4, 9]])]
        )
        plain = traces.files_of(folder)
        full = traces.files_of(traces.write_sidecars(folder))
        code = json.loads((folder / "code.json").read_text())
    pretty = {name: json.dumps(json.loads(data), indent=1).encode() for name, data in plain.items()}
    code["header"] = [*traces.HEADER.split(", "), "PC_Issued", "PC_Stalled", "Stall_Reasons"]
    code["code"] = [[*row, 1, 2, [0, 2, 0]] for row in code["code"][:3]]
    index = b'{"gfxip":9,"pc_sampling":true,"thread_trace":false,"wave_filenames":null}'
    sampled = {"filenames.json": index, "code.json": json.dumps(code).encode()}
    return Target([plain, pretty, full, sampled], read)


def rgp_target():
    elf = b"\x7fELF.internal_pipeline_hash\x92\x07\x07"
    trace = traces.GFX9_HEADER + bytes(8)
    files = [
        rgp.b00p(rgp.derived_spm(components=1)),
        rgp.b00p(rgp.device(), rgp.pipeline(elf, 7, 4096), rgp.raw_spm()),
        rgp.b00p(rgp.thread_trace(0, trace), rgp.thread_trace(1, bytes(8)), rgp.derived_spm()),
        rgp.rdf(*rgp.RDF_COUNTERS, rgp.rdf_thread_trace(0, trace), *rgp.rdf_pipeline(elf, 7, 4096)),
        rgp.rdf(*rgp.RDF_COUNTERS, compress=True),
    ]
    return Target([{"a.rgp": data} for data in files], read_up_to_decoding, _overwrite_a_field)


def _overwrite_a_field(rng, data):
    """Keeps the length, so that the chunks still line up and the change gets to be read."""
    at = rng.randrange(len(data) - 3) & rng.choice((~0, ~3, ~3))
    value = rng.choice((*_EDGES, rng.randrange(len(data)), rng.getrandbits(32)))
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


def targets():
    return {"manifest": manifest_target(), "folder": folder_target(), "rgp": rgp_target()}


if __name__ == "__main__":
    main(targets())
