"""Communication kernels get their collective from the RCCL calls around their launch."""

import numpy as np
import pytest

from roclake.analysis.rollups.rccl import describe_collectives
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.formats.rocpd.reader import RocpdReader
from tests.support.reading import SETTINGS, load, read_folder
from tests.support.rocpd import ORIGIN_NS, Process

TID = 701
UNKNOWN = (None,) * 6


def rccl(process, name, start, end=None, **arguments):
    pairs = [(key, str(value)) for key, value in arguments.items()]
    process.call(f"nccl{name}", start, end or start + 50, category="RCCL_API", args=pairs)


def with_communicator(unique_id="a1" * 64, handle="0x10", size=4):
    process = Process()
    rccl(process, "CommInitRank", 10, newcomm=handle, nranks=size, commId=unique_id, myrank=0)
    return process


@pytest.fixture
def describe(tmp_path_factory):
    def describe(process, *launches, tid=TID):
        folder = tmp_path_factory.mktemp("rccl")
        process.save(folder / "in" / "out_results.db")
        [read] = read_folder(folder / "in", [RocpdReader()])
        read.capture.rows = [(view, rows) for view, own in read.batches.items() for rows in own]
        loaded = load(read.capture, folder)
        events = CaptureTables(loaded.files, loaded.facts, SETTINGS, folder)
        launched = np.array([-1 if time is None else ORIGIN_NS + time for time in launches])
        table = describe_collectives(events, np.where(launched < 0, -1, tid), launched)
        events.close()
        return [tuple(row.values()) for row in table.to_pylist()]

    return describe


def test_each_collective_has_its_own_input_and_output_size(describe):
    process = with_communicator()
    rccl(process, "AllReduce", 100, count=1000, datatype=6, comm="0x10")
    rccl(process, "AllGather", 200, sendcount=10, datatype=9, comm="0x10")
    rccl(process, "ReduceScatter", 300, recvcount=20, datatype="ncclFloat32", comm="0x10")
    rccl(process, "AllToAll", 400, count=5, datatype=0, comm="0x10")

    rows = describe(process, 100, 220, 320, 420, 180, None)

    group = rows[0][1]
    assert group
    assert rows == [
        ("ncclAllReduce", group, 4, "ncclFloat16", 1000, 1000),
        ("ncclAllGather", group, 4, "ncclBfloat16", 10, 40),
        ("ncclReduceScatter", group, 4, "ncclFloat32", 80, 20),
        ("ncclAllToAll", group, 4, "ncclInt8", 20, 20),
        UNKNOWN,
        UNKNOWN,
    ]
    assert describe(process, 120, tid=TID + 1) == [UNKNOWN]


def test_a_group_launches_in_its_outermost_end(describe):
    process = with_communicator(unique_id="")
    rccl(process, "GroupEnd", 70, 80)
    for start, name in ((100, "Start"), (200, "Start"), (400, "End"), (600, "End")):
        rccl(process, f"Group{name}", start)
    rccl(process, "AllReduce", 300, count=7, datatype=7, comm="0x10")
    rccl(process, "AllReduce", 500, count=3, datatype=7, comm="0x10")
    for start, names in ((1000, ("Send", "Recv")), (2000, ("AllReduce", "Broadcast"))):
        rccl(process, "GroupStart", start)
        for number, name in enumerate(names, 1):
            rccl(process, name, start + 100 * number, count=number, datatype=7, comm="0x10")
        rccl(process, "GroupEnd", start + 300)

    assert describe(process, 75, 620, 1320, 2320) == [
        UNKNOWN,
        ("ncclAllReduce", None, 4, "ncclFloat32", 10, 10),
        ("ncclSendRecv", None, 4, "ncclFloat32", 1, 2),
        (None, None, 4, "ncclFloat32", None, None),
    ]


def test_calls_that_rccl_makes_itself_do_not_hide_the_collective(describe):
    process = Process()
    rccl(process, "AllToAll", 100, 900)
    for start, name in ((200, "GroupStart"), (300, "Send"), (400, "Recv"), (500, "GroupEnd")):
        rccl(process, name, start)
    assert describe(process, 520) == [("ncclAllToAll", *UNKNOWN[1:])]


def test_two_kernels_of_one_call_do_not_each_get_its_size(describe):
    process = with_communicator(unique_id="0x7ffe12345678")
    rccl(process, "AllReduce", 100, count=8, datatype=6, comm="0x10")
    assert (
        describe(process, 110, 120) == [("ncclAllReduce", None, 4, "ncclFloat16", None, None)] * 2
    )


def test_a_communicator_has_one_name_on_all_its_ranks(describe):
    def groups(handle, color):
        process = with_communicator(handle=handle)
        rccl(process, "CommSplit", 100, comm=handle, color=color, key=0, newcomm="0x99")
        rccl(process, "AllReduce", 200, count=1, datatype=6, comm=handle)
        rccl(process, "AllReduce", 300, count=1, datatype=6, comm="0x99")
        rccl(process, "CommCount", 400, comm="0x99", count=2)
        rccl(process, "CommInitRankConfig", 500, comm=handle, nranks=8, commId="b2" * 64)
        rccl(process, "AllReduce", 600, count=1, datatype=6, comm=handle)
        _, names, sizes, *_ = zip(*describe(process, 210, 310, 610), strict=True)
        assert sizes == (4, 2, 8)
        return names

    first, peer, other = groups("0x10", 0), groups("0x20", 0), groups("0x30", 1)
    assert first == peer
    assert len({*first, None}) == 4
    assert [mine == theirs for mine, theirs in zip(first, other, strict=True)] == [
        True,
        False,
        True,
    ]


def test_a_capture_without_rccl_calls_gives_nulls(describe):
    process = Process()
    process.call("hipLaunchKernel", 100, 200)
    assert describe(process, 100, None) == [UNKNOWN] * 2
