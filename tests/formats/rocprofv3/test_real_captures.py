import csv
import json

import pytest

FOLDERS = [
    *(
        f"rocprofv3-csv/{name}"
        for name in (
            "decode-resaved",
            "docs-markers",
            "docs-pc-sampling",
            "docs-rocpd-convert",
            "gfx90a-multipass",
            "gfx950-counters",
            "gfx950-stats",
            "gfx950-two-processes",
            "sys-trace",
        )
    ),
    *(f"rocprofv3-json/gfx950-{name}" for name in ("json-and-csv", "no-events", "training")),
]
FIGURES = """
    SELECT
        (SELECT count(*) FROM captures) AS captures,
        (SELECT nullif(count(*), 0) FROM dispatches) AS dispatches,
        (SELECT sum(duration_ns)::BIGINT FROM dispatches) AS dispatch_total_ns,
        (SELECT nullif(count(DISTINCT recorded_name), 0) FROM dispatches) AS distinct_kernels,
        (SELECT nullif(count(*), 0) FROM api_calls) AS api_calls,
        (SELECT nullif(count(*), 0) FROM markers) AS markers,
        (SELECT nullif(count(*), 0) FROM memory_copies) AS memory_copies,
        (SELECT list(DISTINCT kind) FROM evidence WHERE collected) AS collected,
        (SELECT count(*) FROM pc_samples) AS pc_samples,
        (SELECT count(*) FROM memory_allocations) AS allocations
"""


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_real_capture_gives_its_expected_figures(roclake, shared, folder):
    source = shared / "captures" / folder
    expected = json.loads((source.parent / "expected.json").read_text())[source.name]
    del expected["oracle"]

    assert roclake("ingest", source, "--workers", "0").exit_code == 0

    [found] = roclake.rows(FIGURES)
    totals = roclake.rows("SELECT counter_name, sum(value) AS total FROM counters GROUP BY 1")
    assert {row["counter_name"]: row["total"] for row in totals} == pytest.approx(
        expected.pop("counter_totals") or {}, rel=1e-9
    )
    assert {name: found[name] for name in expected} == expected
    for view in ("dispatches", "api_calls", "markers", "memory_copies"):
        assert (view in found["collected"]) == (expected[view] is not None)
    assert found["pc_samples"] == (97 if source.name == "docs-pc-sampling" else 0)
    assert found["allocations"] == (18 if source.name == "sys-trace" else 0)


def test_every_real_folder_is_covered(shared):
    folders = (shared / "captures").glob("rocprofv3-*/*/")
    assert {f"{path.parent.name}/{path.name}" for path in folders if path.is_dir()} == set(FOLDERS)


def test_kernel_totals_equal_the_profilers_own_statistics(roclake, shared):
    source = shared / "captures/rocprofv3-csv/gfx950-stats"
    expected = {}
    for row in csv.DictReader((source / "discover_kernel_stats.csv").read_text().splitlines()):
        expected[row["Name"]] = (int(row["Calls"]), int(row["TotalDurationNs"]))

    roclake.ingest(source)

    rows = roclake.rows(
        "SELECT recorded_name, count(*) AS calls, sum(duration_ns)::BIGINT AS ns "
        "FROM dispatches GROUP BY 1"
    )
    assert {row["recorded_name"]: (row["calls"], row["ns"]) for row in rows} == expected
    assert roclake.rows("SELECT verdict FROM coverage") == [{"verdict": "consistent"}]
