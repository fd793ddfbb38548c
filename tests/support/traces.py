"""Writes thread traces as rocprofv3 does: decoded folders, and raw files for the stand-in library.

write_folder(inbox, [Wave(run(1, 2, 3, stalls={2: 40}))])
"""

import itertools
import json
import struct
from dataclasses import dataclass
from pathlib import Path

SMEM, SALU, VMEM, FLAT, LDS, VALU, IMMEDIATE, MESSAGE = 1, 2, 3, 4, 5, 6, 9, 11
CODE_OBJECT, ENTRY = 3, 0x100
BEGIN = 1000
HEADER = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
GFX9_HEADER = struct.pack("<Q", 0x1F8011)

# Text, category and source. Wave files call them 1 to 5.
AXPY = (
    ("s_load_dword s0, s[4:5], 0x0", SMEM, "/src/axpy.hip:2"),
    ("global_load_dword v1, v0, s[0:1]", FLAT, "/src/axpy.hip:3"),
    ("s_waitcnt vmcnt(0)", IMMEDIATE, "/src/axpy.hip:3"),
    ("v_fma_f32 v1, s0, v1, v2", VALU, "/src/axpy.hip:4"),
    ("s_endpgm", MESSAGE, ""),
)
_serial = itertools.count()


@dataclass
class Wave:
    tokens: list
    """Rows of [time, category, stall, duration, line]."""
    begin: int = BEGIN
    engine: int = 0
    cu: int | None = 1
    simd: int = 0
    slot: int = 0
    timeline: list | None = None

    @property
    def end(self):
        return max([self.begin, *(time + duration for time, _, _, duration, _ in self.tokens)])


def run(*lines, stalls=None, program=AXPY, begin=BEGIN):
    """Tokens back to back, each 4 cycles and its stall long. With no lines, the whole program."""
    tokens, time = [], begin
    for line in lines or range(1, len(program) + 1):
        stall = (stalls or {}).get(line, 0)
        tokens.append([time, program[line - 1][1], stall, stall + 4, line])
        time += stall + 4
    return tokens


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, separators=(",", ":")))
    return path


def edit_json(path, **changes):
    return write_json(path, json.loads(path.read_text()) | changes)


def write_code(folder, program=AXPY, *, kernel="axpy", entry=ENTRY, hits=None):
    rows = [[f"; _Z{len(kernel)}{kernel}", 0, 0, kernel, CODE_OBJECT, entry, 0, 0, 0, 0]]
    for line, (text, _, source) in enumerate(program, 1):
        place = [CODE_OBJECT, entry + 4 * (line - 1)]
        rows.append([text, 0, line, source, *place, (hits or {}).get(line, 0), 0, 0, 0])
    return write_json(folder / "code.json", {"code": rows, "header": HEADER, "version": "3.0.0"})


def write_folder(parent, waves=None, program=AXPY, *, kernel="axpy", entry=ENTRY, dispatch=1):
    """Each folder gets an untraced wave of its own, since a trace is known by its occupancy."""
    folder = Path(parent) / f"ui_output_agent_77_dispatch_{dispatch}"
    waves = [Wave(run(program=program))] if waves is None else waves
    listed, hits = {}, {}
    occupancy = {"0": [[0, 9, 0, 0, 1, 1], [4 + 4 * next(_serial), 9, 0, 0, 0, 1]]}
    for wave in waves:
        in_slot = listed.setdefault(wave.engine, {}).setdefault(wave.simd, {})
        in_slot = in_slot.setdefault(wave.slot, {})
        name = f"se{wave.engine}_sm{wave.simd}_sl{wave.slot}_wv{len(in_slot)}.json"
        in_slot[len(in_slot)] = [name, wave.begin, wave.end]
        body = {"begin": wave.begin, "cu": wave.cu, "end": wave.end}
        body |= {"instructions": wave.tokens or None, "timeline": wave.timeline, "waitcnt": None}
        write_json(folder / name, {"name": f"SE{wave.engine}", "wave": body})
        for token in wave.tokens:
            hits[token[4]] = hits.get(token[4], 0) + 1
        place = [wave.cu or 0, wave.simd, wave.slot]
        rows = [[wave.begin, *place, 1, 1], [wave.end, *place, 0, 1]]
        occupancy.setdefault(str(wave.engine), []).extend(rows)
    write_code(folder, program, kernel=kernel, entry=entry, hits=hits)
    kernels = {"0": "0 / 0x0", "1": f"_Z{len(kernel)}{kernel}"}
    write_json(folder / "occupancy.json", occupancy | {"dispatches": kernels, "version": "3.0.0"})
    index = {"counter_names": [], "gfxip": 9, "version": "3.0.0", "wave_filenames": listed or None}
    write_json(folder / "filenames.json", index)
    return folder


def write_sidecars(folder):
    """One of every optional file."""
    pairs = {"SE0": [[100, 5000], [2100, 5100]], "metadata": {"frequency": 100_000_000}}
    write_json(folder / "realtime.json", pairs)
    write_json(folder / "se0_perfcounter.json", {"data": [[64, 16, 3, 0, 0, 1, 0]]})
    other = {"instructions_schema": ["duration", "time", "category"], "wgp": 1}
    write_json(folder / "other_simd_se0_0.json", other | {"instructions": [[8, 2000, VMEM]]})
    write_json(folder / "shaderdata_0_0.json", {"records": [[1004, 2**64 - 1, 1, 0, 2, 0]]})
    write_json(folder / "snapshots.json", {"/": {"src": {"axpy.hip": "source_0_axpy.hip"}}})
    (folder / "source_0_axpy.hip").write_text("kernel\n  a = *p;\n  x = xs[i];\n  y += a * x;\n")
    edit_json(
        folder / "filenames.json",
        counter_names=["SQ_BUSY_CU_CYCLES", "SQ_ACTIVE_INST_VALU:0xf"],
        other_simd_filenames={"0": [["other_simd_se0_0.json", 0, 1]]},
        shaderdata_filenames={"0": [["shaderdata_0_0.json", 0, 1]]},
    )
    return folder


def stand_in_trace(order="decode", argument=0, pid_file=""):
    """What tests/support/decoder_stand_in.c takes for a trace: a header, and what to do."""
    return GFX9_HEADER + f"{order} {argument} {4 * next(_serial)} {pid_file}\0".encode()


def write_raw(folder, data=None, *, prefix="382", engine=0, dispatch=1):
    path = Path(folder) / f"{prefix}_77_shader_engine_{engine}_{dispatch}.att"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(stand_in_trace() if data is None else data)
    return path


def files_of(folder):
    """A folder's contents by relative path, as the fuzzing driver wants them."""
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
