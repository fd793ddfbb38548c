"""Writes and takes apart the viewer's archives, without roclake's own code for them."""

import hashlib
import json
import struct

ORIGIN = 5_000_000_000_000_000_007
SAMPLE_COLUMNS = ["Sample_Timestamp", "Exec_Mask", "Dispatch_Id", "Instruction"]
SAMPLE_COLUMNS += ["Instruction_Comment", "Correlation_Id"]


def capture(**fields):
    lists = {key: [] for key in ("warnings", "waves", "intervals", "instructions", "counters")}
    head = {"id": "", "name": "made up", "format": "test", "architecture": "Unknown", "unit": "ns"}
    times = {"origin": str(ORIGIN), "start": 0.0, "end": 90.0}
    return head | times | lists | {"dispatches": [], "sources": {}, "metadata": {}} | fields


def dispatch(id="7:Agent 2:3:41", kernel="axpy", start=0.0, end=50.0, **fields):
    shape = {"agent": "Agent 2", "queue": "3", "grid": "64 × 2 × 1", "workgroup": "Not recorded"}
    return {"id": id, "kernel": kernel, "start": start, "end": end} | shape | fields


def instruction(index, text="s_nop 0", **fields):
    place = {"source": "", "address": hex(0x100 + 4 * index), "codeObject": "1"}
    costs = {"hits": 0, "latency": 0.0, "stall": 0.0, "idle": 0.0, "pcSamples": 0}
    return {"index": index, "text": text} | place | costs | fields


def sample(time):
    return [str(time), str(2**64 - 1), "1", "s_nop 0", "", "9"]


def pack(model, members=None, version=2, edit=None, **outer):
    """`members` are bytes or JSON values by path. `edit` may change the finished manifest."""
    blobs = {
        p: v if isinstance(v, bytes) else json.dumps(v).encode() for p, v in (members or {}).items()
    }
    files = [
        {"path": path, "size": len(blob), "sha256": hashlib.sha256(blob).hexdigest()}
        for path, blob in blobs.items()
    ]
    manifest = {"capture": model, "sources": {}, "files": files} | outer
    if edit:
        edit(manifest)
    return sealed(json.dumps(manifest).encode(), version) + b"".join(blobs.values())


def sealed(manifest, version=2):
    magic = f"RPCAP00{version}".encode()
    return magic + struct.pack("<Q", len(manifest)) + hashlib.sha256(manifest).digest() + manifest


def unpack(data):
    """The version, the manifest and the members, each checked against its checksum."""
    end = 48 + struct.unpack_from("<Q", data, 8)[0]
    assert hashlib.sha256(data[48:end]).digest() == data[16:48]
    manifest, members = json.loads(data[48:end]), {}
    for file in manifest["files"]:
        members[file["path"]] = data[end : (end := end + file["size"])]
        assert hashlib.sha256(members[file["path"]]).hexdigest() == file["sha256"]
    assert end == len(data)
    return int(data[7:8]), manifest, members


def timed_archive(version=2, **changes):
    """One of each record that is timed in nanoseconds."""
    call = {"id": "c", "pid": "7", "tid": "8", "name": "hipLaunchKernel", "start": 1.0, "end": 2.0}
    counter = {"id": "e", "counterId": "1", "name": "SQ_WAVES", "unit": "", "scope": "", "value": 4}
    monitor = {"id": "m", "deviceType": "gpu", "deviceId": "0", "name": "sclk", "unit": "MHz"}
    definition = {"id": "1", "description": "Busy", "block": "SQ", "expression": ""}
    model = capture(
        architecture="gfx942",
        dispatches=[dispatch(vgpr=12, lds=None), dispatch("t:g:0:7:42:9", "norm", 60, 90)],
        hostCalls=[
            call | {"operations": ["t:g:0:7:42:9"]},
            call | {"name": "step", "category": "MARKER_CORE_RANGE_API", "operations": []},
        ],
        eventCounters=[counter | {"dispatches": ["7:Agent 2:3:41"]}],
        monitorIntervals=[monitor | {"start": 3, "end": 4, "value": "1700"}],
        codeObjects=[{"id": "o", "objectId": "5", "scope": "", "loadBase": str(2**64 - 1)}],
        counters=[
            {
                "name": "BUSY",
                "unit": "",
                "scope": "SE 0",
                "points": [[5, 0.5]],
                "definition": definition,
            }
        ],
        pcSamplingObservations={
            "columns": SAMPLE_COLUMNS,
            "rows": [sample(ORIGIN)] * (version < 3),
        },
    )
    if version < 3:
        return pack(model, version=version, **changes)
    members = {"observations/0.json": [sample(ORIGIN)]}
    outer = {"observation_chunks": list(members), "observation_count": 1}
    return pack(model, members, 3, **outer | changes)


def trace_archive(version=2, **changes):
    """One wave on shader engine 1, whose clock the viewer has moved by 1,000 cycles."""
    listing = [
        instruction(0, "; _Z4axpy", source="axpy"),
        instruction(1, "v_mov_b32 v0, 0", hits=1, source="/src/a.hip:1", stallReasons=[0, 0, 0, 2]),
        instruction(2, "s_endpgm", hits=1),
    ]
    tokens = [[104, 6, 2, 6, 1], [110, 11, 0, 4, 2]]
    wave = {"begin": 100, "end": 120, "cu": 3, "instructions": tokens, "timeline": [[2, 20]]}
    place = {"se": 1, "simd": 2, "slot": 4, "start": 1100.0, "end": 1120.0}
    scope = "SE 1 · CU 3 · bank 0"
    model = capture(
        unit="cycles",
        origin="0",
        waves=[{"id": "waves/0.json", "wid": 0} | place],
        intervals=[{"cu": 3, "kernel": "_Z4axpy"} | place],
        instructions=listing if version == 1 else [],
        counters=[{"name": "SQ_INSTS", "unit": "raw count", "scope": scope, "points": [[1108, 9]]}],
        otherSimd=[
            {"se": 1, "wgp": None, "source": "", "start": 1105, "duration": 3, "category": 3}
        ],
        realtime={
            "frequencyHz": "100",
            "anchors": [{"se": 1, "shaderClock": "1001", "realtimeClock": "6"}],
        },
        decoderEvents=[{"id": "1:0", "se": 1, "time": 1100, "kind": "dispatch", "fields": {}}],
        seTimeOffsets={"1": 1000},
        sourceFiles=["/src/a.hip"],
    )
    members = {"waves/0.json": {"wave": wave}, "sources/0.txt": b"x = 0;\n"}
    outer = {"sources": {"/src/a.hip": "sources/0.txt"}}
    if version > 1:
        members |= {"instructions/10.json": listing[2:], "instructions/2.json": listing[:2]}
        outer["instruction_chunks"] = ["instructions/2.json", "instructions/10.json"]
    return pack(model, members, version, **outer | changes)
