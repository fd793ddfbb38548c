"""Fuzzes the JSON scanner, kernel names, and the readers of the profilers other than rocprofv3.

Run it as `python -m tests.fuzz.fuzz_others TARGET`; `--help` lists the targets.
"""

import json
import random
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from roclake.formats import kineto, rocprof, rpd
from roclake.formats.kernel_names import canonical_name
from roclake.formats.toolkit import json as json_stream
from roclake.formats.toolkit.json import compiling
from roclake.formats.unsupported import UnsupportedReader
from tests.fuzz.driver import Target, main, mutate
from tests.fuzz.fuzz_rocprofv3 import mutate_value
from tests.support import other_profilers as write
from tests.support.reading import read_folder

_ODD_CELLS = (None, "", "x", b"\xc0\xff", 0, -1, 1.5, 1e300, 2**31, 2**32, 2**63 - 1, -(2**63))
_ONE = ["gemm<1, 2>"]
_COUNTERS = {"TCC_HIT[1]": 2, "VALUBusy": 0.5}
_FIELDS = {
    "time": json_stream.integer("t", decimals=3, lenient=True),
    "name": json_stream.text("n"),
    "inner": json_stream.records("a", fields={"v": json_stream.unsigned(0)}, lenient=True),
}


def _seeds(*writers):
    seeds = []
    for writer in writers:
        with tempfile.TemporaryDirectory() as scratch:
            writer(Path(scratch))
            seeds.append({path.name: path.read_bytes() for path in Path(scratch).iterdir()})
    return seeds


def mutate_cell(rng, data):
    """Keep a database sound, so that the fault reaches the reader."""
    if not data.startswith(b"SQLite"):
        return mutate(rng, data)
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        table = rng.choice(database.execute("SELECT name FROM sqlite_master").fetchall())[0]
        column = rng.choice(database.execute(f"PRAGMA table_info({table})").fetchall())[1]
        changes = [
            (f"DROP TABLE {table}", ()),
            (f"DELETE FROM {table}", ()),
            (f'ALTER TABLE {table} RENAME "{column}" TO other', ()),
            *(
                (f'UPDATE {table} SET "{column}" = ? WHERE rowid % 2 = ?', (cell, rng.randrange(2)))
                for cell in _ODD_CELLS
            ),
        ]
        with suppress(sqlite3.IntegrityError):
            database.execute(*rng.choice(changes))
        return database.serialize()


def scan_json(folder):
    """Text that the standard parser takes must read the same, in pieces of any size."""
    path = folder / "a.json"
    data = path.read_bytes()
    piece_bytes = random.Random(data).choice((5, 40, 2**20, 2**20))
    with json_stream.open_json(path, "a.json", piece_bytes=piece_bytes) as document:
        names = document.root["rows"].table(_FIELDS)["name"].to_pylist()
        document.root["head"].load()
    try:
        rows = json.loads(data)["rows"]
        json.dumps(rows, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return
    for name, row in zip(names, rows, strict=True):
        if isinstance(row, dict) and isinstance(row.get("n"), str):
            assert name == row["n"]


def name_kernel(folder):
    name = (folder / "name").read_bytes().decode(errors="replace").strip()
    assert bool(canonical_name(name)) == bool(name)


def _json_seeds():
    rows = [{"t": 12.345, "n": 'é"😀\n', "a": [[1], [2**64 - 1]], "x": {"y": [None, True]}}, {}]
    document = {"head": {"k": [1.5, "s"]}, "rows": rows}
    forms = (json.dumps(document), json.dumps(document, indent=1, ensure_ascii=False))
    return [{"a.json": form.encode()} for form in forms] + [{"a.json": forms[0].encode("utf-16")}]


def _kineto_seeds():
    span = write.span(0)
    header = {**write.KINETO_HEADER, "distributedInfo": {"rank": 1}, "traceName": "a"}
    traces = (
        (write.launch(0, "k"), header),
        (write.launch(0, "k", rank=1, pid_raw=7, correlation_raw=1), {}),
        ([write.event("gpu_memcpy", "Memcpy", span, kind="HtoD", bytes=8, device=0)], header),
        ([{**each, "pid": "[TP01-PP00] 7"} for each in write.launch(0, "k")], header),
        (
            [
                *write.launch(0, "k", "cudaLaunchKernel", hsa_queue=1),
                write.event("cpu_op", "c", span, **{"Collective name": "a", "External id": 100}),
                write.event("gpu_memset", "Memset", span, device=0, correlation=1),
                write.event("gpu_memcpy", "Memcpy", span, kind="DtoH", device=0, stream=7),
            ],
            {**header, "rocprofiler-sdk_version": 1, "hip_runtime_version": 60443483},
        ),
        ([write.event("cpu_op", "mm", span), write.event("user_annotation", "s", span)], {}),
    )
    return _seeds(*(lambda f, t=trace: write.write_kineto(f / "a.json", *t) for trace in traces))


def _rpd_with_everything():
    file = write.Rpd(3).copy(1, 8)
    file.counters.append((file.kernel(0, "k"), file.string("SQ_WAVES"), 1.0))
    file.frames.append((file.call("UserMarker", write.span(2), 7, "aten::mm"), 0, 1))
    file.monitor.append(("gpu", 0, "sclk", *write.span(0), "800"))
    return file


def _reading(*readers):
    return lambda folder: read_folder(folder, readers)


def targets():
    llvm_name = b"void k<void f<g<int>>(a&) const::'lambda0'(int)::'unnamed', &operator>>>(b) (.kd)"
    analysis_db, compute, v1, v2 = rocprof.READERS
    databases = (write.Rpd().kernels(_ONE), write.Rpd().copy(0, 8), _rpd_with_everything())
    return {
        "json": Target(_json_seeds(), scan_json),
        "names": Target([{"name": llvm_name}], name_kernel),
        "kineto": Target(
            _kineto_seeds(), _reading(*kineto.READERS, UnsupportedReader()), mutate_value
        ),
        "rpd": Target(
            _seeds(*(lambda f, file=file: file.write(f / "a.rpd") for file in databases)),
            _reading(*rpd.READERS),
            mutate_cell,
        ),
        "rocprof-v1": Target(
            _seeds(
                lambda f: write.write_v1_csv(f / "a.csv", _ONE, counters=_COUNTERS),
                lambda f: write.write_v1_csv(f / "a.csv", _ONE),
                lambda f: write.write_v1_database(f / "a.db", _ONE),
                lambda f: write.write_v1_hip_trace(f / "a.db", _ONE),
                lambda f: (
                    write.write_v1_csv(f / "a.csv", _ONE),
                    write.write_rocminfo(f / "a.sysinfo.txt"),
                ),
            ),
            _reading(v1),
            mutate_cell,
        ),
        "rocprof-v2": Target(
            [
                *_seeds(
                    lambda f: write.write_v2_results(f / "results_1.csv", _ONE),
                    lambda f: write.write_v2_results(f / "a.csv", _ONE, {"XCC_Index": 0, "A_B": 1}),
                ),
                *(dict([file]) for file in _seeds(write.write_v2_traces)[0].items()),
            ],
            _reading(v2),
        ),
        "rocprof-compute-db": Target(
            _seeds(lambda f: write.write_analysis_db(f / "a.db")),
            _reading(analysis_db),
            mutate_cell,
        ),
        "rocprof-compute": Target(
            _seeds(
                lambda f: write.write_long_pass(f / "results_pmc_perf_0.csv", {"A_B": 1}, _ONE),
                lambda f: (write.write_sysinfo(f), write.write_v1_csv(f / "pmc_perf.csv", _ONE)),
                lambda f: (
                    write.write_v1_csv(f / "pmc_perf.csv", _ONE, timed=False),
                    write.write_v2_results(f / "timestamps.csv", _ONE),
                ),
                lambda f: (
                    write.write_v2_results(f / "pmc_perf.csv", _ONE, {"A_B": 1, "A_B_2": 1}),
                    write.write_v2_results(f / "SQ_LEVEL.csv", _ONE, {"SQ_ACCUM_PREV_HIRES": 1}),
                ),
            ),
            _reading(compute, v1, v2),
        ),
    }


if __name__ == "__main__":
    compiling.interpreted_bytes_left = -1
    main(targets())
