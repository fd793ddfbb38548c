"""rocprof, rocprofv2, rocprof-compute, rpd and Kineto, from the command line to SQL."""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.kernel_names import canonical_name
from roclake.formats.registry import readers
from tests.fuzz import fuzz_others
from tests.fuzz.driver import fuzz
from tests.support.other_profilers import GPU, KERNELS, WRITERS, span
from tests.support.reading import read_folder

FUZZED = ("json", "kineto", "rpd", "rocprof-v1", "rocprof-v2", "rocprof-compute")
REAL = {
    "kineto": ("ddp-4rank-fused", "mi300x-vllm-graph", "mi350x-sdk"),
    "rpd": ("llm-graphs", "matmul", "two-processes-no-ops"),
    "rocprof-v1": ("laplacian-two-runs", "matmult-hip-hsa", "vecadd-hip-only"),
    "rocprof-v2": ("mi300a-kernel-trace", "mi300x-counters"),
    "rocprof-compute": ("mi100-mixbench", "mi300a-openmp", "mi300x-vcopy"),
}


@pytest.mark.parametrize(("format", "sample"), [(f, s) for f in REAL for s in REAL[f]])
def test_a_real_capture_gives_its_expected_figures(roclake, shared, format, sample):
    folder = shared / "captures" / format
    samples = json.loads((folder / "expected.json").read_text())
    assert set(samples) == set(REAL[format])
    expected = samples[sample]

    report = roclake.ingest(folder / sample)

    assert (report["ingested"], report["quarantined"]) == (expected["captures"], 0)
    [found] = roclake.rows(
        f"""SELECT (SELECT count(*) FROM captures WHERE format = '{format}') AS captures,
            count(*) AS dispatches, sum(duration_ns)::BIGINT AS dispatch_total_ns,
            count(DISTINCT recorded_name) AS distinct_kernels,
            (SELECT sum(rows)::BIGINT FROM evidence WHERE kind = 'api_calls' AND collected)
                AS api_calls,
            (SELECT sum(rows)::BIGINT FROM evidence WHERE kind = 'memory_copies' AND collected)
                AS memory_copies
        FROM dispatches"""
    )
    assert found == {figure: expected[figure] for figure in found}
    rows = roclake.rows("SELECT counter_name, sum(value) AS total FROM counters GROUP BY 1")
    totals = {row["counter_name"]: row["total"] for row in rows}
    wanted = expected["counter_totals"] or {}
    assert bool(totals) == bool(wanted)
    assert {name: totals[name] for name in wanted} == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_dispatches_though_packed(roclake, inbox, form):
    WRITERS[form](inbox, KERNELS)
    for path in [path for path in inbox.rglob("*") if path.is_file()]:
        path.with_name(f"{path.name.upper()}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()

    assert roclake.ingest(inbox)["ingested"] == 1

    rows = roclake.rows(
        "SELECT kernel_name, start_ns, end_ns, agent, grid_size, workgroup_size, lds_bytes "
        "FROM dispatches ORDER BY start_ns"
    )
    expected = [(name, *span(n), GPU, 2048, 256, 512) for n, name in enumerate(KERNELS)]
    assert [tuple(row.values()) for row in rows] == expected


@pytest.mark.parametrize("packing", ["tar", "zip"])
def test_a_bundle_of_every_format_is_not_taken_for_its_first_member(
    roclake, inbox, tmp_path, packing
):
    for number, write in enumerate(reversed(WRITERS.values())):
        write(tmp_path / "runs" / str(number), [f"kernel_{number}"])
    shutil.make_archive(inbox / "runs", packing, tmp_path / "runs")

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (len(WRITERS), 0)


@pytest.mark.parametrize("form", WRITERS)
def test_a_capture_over_the_record_cap_is_refused_whole(roclake, inbox, form):
    WRITERS[form](inbox, KERNELS)
    report = roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "2"})
    [capture] = report["captures"]
    assert capture["status"] == "quarantined"
    assert "ROCPROF_MAX_RECORDS" in capture["reason"]


names = st.text("ab_<>(),;:'\" \\é#{}", max_size=12).map(lambda text: f"k{text}k")


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=20)
@given(kernels=st.lists(names, min_size=1, max_size=5))
def test_r15_any_kernel_names_come_back_with_their_times(form, kernels):
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[form](Path(folder), kernels)
        [capture] = read_folder(folder, readers().values())
    rows = [
        (canonical_name(r["kernel_name"]), r["start_ns"], r["end_ns"])
        for r in capture.rows("dispatches")
    ]
    assert rows == [(canonical_name(name), *span(n)) for n, name in enumerate(kernels)]


@pytest.mark.parametrize("target", FUZZED)
def test_a_mutated_file_loads_or_is_refused_with_a_cause(tmp_path, target):
    outcomes = fuzz(fuzz_others.targets()[target], range(60), keep=tmp_path)
    assert outcomes["failed"] == 0
    assert min(outcomes["loaded"], outcomes["refused"]) > 0
