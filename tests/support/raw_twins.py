"""The real dispatches that are at hand both raw and as rocprofv3 decoded them."""

import json
import shutil

NAMES = ("gfx950-torch-d1", "gfx950-torch-d2", "gfx950-torch-d6")


def decoded_twin(shared, name):
    return shared / "captures/att-decoded" / name


def write_raw_twin(shared, name, folder):
    """The `.att` file, a manifest, and a listing that gives none of the results away."""
    folder.mkdir(parents=True)
    [trace] = (shared / "captures/att-raw" / name).rglob("*.att")
    shutil.copyfile(trace, folder / trace.name)
    [listing] = decoded_twin(shared, name).glob("ui_*/code.json")
    code = json.loads(listing.read_text())
    code["code"] = [[*row[:6], 0, 0, 0, 0] for row in code["code"]]
    (folder / "code.json").write_text(json.dumps(code))
    manifest = {
        "version": 1,
        "run": int(trace.stem.rpartition("_")[2]),
        "traces": [{"path": trace.name, "shaderEngine": 0}],
        "codeObjects": [],
    }
    (folder / "trace.rocprof-att").write_text(json.dumps(manifest))
    return folder
