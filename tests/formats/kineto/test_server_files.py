import gzip

import pytest

from roclake.formats.kineto import KinetoReader
from roclake.formats.registry import readers
from tests.support.other_profilers import (
    BASE_NS,
    KINETO_HEADER,
    event,
    launch,
    span,
    write_kineto,
)
from tests.support.reading import read_folder
from tests.support.torch_jobs import Trace, write_json


def header(rank):
    return {**KINETO_HEADER, "distributedInfo": {"rank": rank, "world_size": 2}}


def work(rank, first=0):
    """Both ranks use the same correlation ids, as separate processes do."""
    events = [*launch(first, "a", grid=rank + 1), *launch(first + 1, "b", grid=rank + 1)]
    return [{**each, "pid": 900 + rank, "ts": each["ts"] + rank} for each in events]


def write_rank(folder, rank, name=None, first=0):
    return write_kineto(
        folder / (name or f"17.5-TP-{rank}.trace.json"), work(rank, first), header(rank)
    )


def write_merged(folder, labels=("TP00", "TP01")):
    events = [
        {**each, "pid": f"[{label}] {each['pid']}"}
        for rank, label in enumerate(labels)
        for each in work(rank)
    ]
    return write_kineto(folder / "merged-17.5.trace.json", events, header(0))


def read(folder):
    return read_folder(folder, readers().values())


@pytest.fixture
def files_read(monkeypatch):
    """Each source's first file, with the names and kinds of its other files."""
    found, original = {}, KinetoReader.read

    def recording(self, source):
        found[source.files[0].name] = {file.name: file.match.kind for file in source.files[1:]}
        return original(self, source)

    monkeypatch.setattr(KinetoReader, "read", recording)
    return found


@pytest.mark.parametrize("own_files", [(), (0,), (1,), (0, 1)])
def test_each_kernel_is_read_once_under_its_rank(tmp_path, own_files):
    write_merged(tmp_path)
    for rank in own_files:
        write_rank(tmp_path, rank)
    found = sorted(
        (t.capture.facts.rank, t.capture.facts.pid, t.column("dispatches", "grid_x"))
        for t in read(tmp_path)
    )
    assert found == [(0, 900, [256, 256]), (1, 901, [512, 512])]


def test_pipeline_stages_of_a_merged_file_are_ranks_of_their_own(tmp_path):
    write_merged(tmp_path, ("TP00-PP00", "TP01-PP00", "TP00-PP01", "TP01-PP01"))
    assert [(t.capture.facts.rank, t.capture.facts.pid) for t in read(tmp_path)] == [
        (rank, 900 + rank) for rank in range(4)
    ]


def test_stages_are_captures_of_one_run_and_the_merged_file_adds_nothing(roclake, inbox, tmp_path):
    for rank in (0, 1):
        write_rank(inbox, rank, f"17.5-TP-{rank}-EXTEND.trace.json")
        write_rank(inbox, rank, f"17.5-TP-{rank}-DECODE.trace.json", first=10)
    write_merged(inbox)
    assert [t.capture.facts.details["stage"] for t in read(inbox)] == ["decode", "prefill"] * 2
    assert roclake.ingest(inbox)["ingested"] == 4
    assert roclake.column("SELECT count(DISTINCT (workload, run)) FROM captures") == [1]
    assert roclake.column("SELECT count(*) FROM dispatches") == [8]


def test_companions_reach_the_reader_with_their_own_rank(tmp_path, files_read):
    serving = [f"dp0_pp0_tp{rank}_rank{rank}.{BASE_NS}.pt.trace.json" for rank in (0, 1)]
    graphs = [f"graph_capture_rank_0.{BASE_NS}.pt.trace.json", "bs_8_rank1.json", "bs_8_rank2.json"]
    for rank, name in enumerate(serving):
        write_rank(tmp_path, rank, name)
    for rank, name in enumerate(graphs):
        write_rank(tmp_path / "capture_traces", rank, name, first=20)
    (tmp_path / "capture_traces" / "execution_details.json").write_text("[]")
    front_end = f"node_7.async_llm.{BASE_NS}.pt.trace.json"
    write_kineto(tmp_path / front_end, [event("python_function", "f", span(0))])
    assert [trace.capture.warnings for trace in read(tmp_path)] == [[], []]
    index = {"execution_details.json": "graph_index"}
    assert files_read == {
        serving[0]: {
            graphs[0]: "graph_capture",
            graphs[2]: "kept",
            front_end: "front_end",
            **index,
        },
        serving[1]: {graphs[1]: "graph_capture", **index},
    }


def test_a_name_alone_does_not_make_a_graph_capture(tmp_path):
    write_rank(tmp_path, 0)
    write_rank(tmp_path, 0, "bs_8_rank0.json", first=10)
    write_rank(tmp_path / "capture_traces", 0, "mine.json", first=20)
    assert len(read(tmp_path)) == 3


def test_a_graph_capture_with_no_serving_trace_loads_with_a_warning(tmp_path):
    write_rank(tmp_path / "capture_traces", 0, "bs_8_rank0.json")
    [trace] = read(tmp_path)
    assert "no serving trace was found" in trace.capture.warnings[0]


def test_damaged_companions_do_not_spoil_the_serving_trace(roclake, inbox):
    write_rank(inbox, 0)
    merged = write_merged(inbox)
    merged.write_bytes(merged.read_bytes()[:-50])
    graph = write_rank(inbox / "graph_capture_profile", 0, "bs_8_rank0.json.gz", first=20)
    graph.write_bytes(gzip.compress(graph.read_bytes() + b" " * 100_000)[:-8])
    assert roclake.ingest(inbox)["ingested"] == 1
    [warnings] = roclake.column("SELECT warnings FROM captures")
    assert sum("is kept, but not read" in warning for warning in warnings) == 2


@pytest.mark.parametrize("named", ["the trace", "the trace and the folder"])
def test_a_named_trace_takes_its_graph_captures_along(roclake, inbox, files_read, named):
    trace = write_rank(inbox, 0)
    write_rank(inbox, 1)
    graph = write_rank(inbox / "capture_traces", 0, "bs_8_rank0.json", first=20)
    sources = [trace] if named == "the trace" else [trace, graph.parent]
    assert roclake.ingest(*sources)["ingested"] == 1
    assert files_read == {trace.name: {graph.name: "graph_capture"}}


@pytest.mark.parametrize("order", [("merged", "stages"), ("stages", "merged")])
def test_stages_count_once_when_the_merged_file_is_ingested_apart(roclake, inbox, order):
    merged = []
    for rank in (0, 1):
        trace = Trace(rank, 2)
        for stage in ("EXTEND", "DECODE"):
            trace.events = []
            trace.kernel(stage, 100)
            if stage == "DECODE":
                trace.memset(5)
            trace.write(inbox / "stages" / f"17.5-TP-{rank}-{stage}.trace.json")
            merged += [each | {"pid": f"[TP0{rank}] {each['pid']}"} for each in trace.events]
    write_json(inbox / "merged" / "merged-17.5.trace.json", trace.header | {"traceEvents": merged})
    query = """SELECT rank || details['stage'] || kernel_name
        FROM dispatches JOIN captures USING (capture_id) ORDER BY 1"""
    expected = ["0decodeDECODE", "0prefillEXTEND", "1decodeDECODE", "1prefillEXTEND"]
    for folder in order:
        assert roclake.ingest(inbox / folder)["quarantined"] == 0
    assert roclake.column(query) == expected
    assert roclake("reingest").exit_code == 0
    assert roclake.column(query) == expected
