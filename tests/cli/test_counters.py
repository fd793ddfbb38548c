import csv
import json
import pickle

import pytest

from roclake.api import archive
from roclake.settings.load import load_settings
from tests.support import traces
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Kernel, Process, write_kernel_trace
from tests.support.rocprofv3_json import add_streamed_counters, tool_json, write_results

RATE = "Rate := 100 * HIT / Requests  # percent, as µ-benchmarks say\nRequests := HIT + MISS\n"
KERNELS = [
    Kernel("gemm", counters={"HIT": 30, "MISS": 10}),
    Kernel("gemm", counters={"HIT": 10, "MISS": 30}),
    Kernel("=copy", counters={"HIT": 0, "MISS": 0}),
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counters")
    Process(folder / "in/pmc").counters(KERNELS)
    write_kernel_trace(folder / "in/plain")
    traces.write_sidecars(traces.write_folder(folder / "in/att"))
    process = Process(folder / "in/spm")
    add_streamed_counters(tool := tool_json(process, kernels=["a", "b"]), collections=2)
    write_results(process, [tool])
    roclake = Roclake(folder / "lake")
    roclake.ingest(folder / "in")
    query = "SELECT regexp_extract(source, '/in/(\\w+)', 1) AS folder, capture_id FROM captures"
    return roclake, {row["folder"]: row["capture_id"] for row in roclake.rows(query)}


@pytest.fixture
def counters(filled, tmp_path):
    """Runs the command on one of the captures; `define` is the content of a file."""
    roclake, ids = filled

    def run(folder, *args, define=None):
        if define is not None:
            path = tmp_path / "my.counters"
            path.write_bytes(define if isinstance(define, bytes) else define.encode())
            args += ("--define", path)
        return roclake("counters", ids[folder][:8], *args)

    return run


def rows(result, *names):
    assert result.exit_code == 0, result.output
    return [tuple(row[name] for name in names) for row in json.loads(result.stdout)]


JSON = ("--format", "json")


def test_the_listing_numbers_the_series_that_expressions_use(counters):
    listed = counters("pmc", *JSON)
    derived = counters("pmc", "--expr", "C0 / max(C1, 1)", "--expr", "All := HIT + MISS", *JSON)

    assert rows(listed, "series", "name", "points") == [("C0", "HIT", 3), ("C1", "MISS", 3)]
    assert rows(derived, "counter_name", "value") == [
        *(("C0 / max(C1, 1)", value) for value in (3, 1 / 3, 0)),
        *(("All", value) for value in (40, 40, 0)),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        RATE.encode(),
        RATE.replace("\n", "\r\n").encode("utf-8-sig"),
        RATE.replace(" ", "\u00a0").encode("utf-16"),
        RATE.replace("\n", "\r").encode("cp1252") + b"\x1a",
        json.dumps(
            {
                "version": 1,
                "selected": "b",
                "files": [
                    {"id": "a", "name": "a", "text": "?"},
                    {"id": "b", "name": "b", "text": RATE},
                ],
            }
        ).encode(),
    ],
    ids=["plain", "windows", "utf-16", "legacy", "library"],
)
def test_a_definition_file_is_evaluated_for_each_dispatch_however_it_was_saved(counters, saved):
    assert rows(counters("pmc", *JSON, define=saved), "counter_name", "dispatch_id", "value") == [
        *[("Rate", 1, 75), ("Rate", 2, 25), ("Rate", 3, None)],
        *[("Requests", 1, 40), ("Requests", 2, 40), ("Requests", 3, 0)],
    ]


def test_a_table_and_csv_show_the_same_rows(counters):
    table = counters("pmc", define=RATE).stdout.splitlines()
    sheet = counters("pmc", "--format", "csv", define=RATE).stdout.splitlines()

    assert table[4].split() == ["Rate", "3", "=copy", "1", "NULL"]
    assert sheet[3] == "Rate,3,'=copy,1,,"


def test_a_thread_traces_counters_are_named_by_engine_and_compute_unit(counters):
    result = counters("att", *JSON, define="Busy := sum[SQ_BUSY_CU_CYCLES, axis=Time]")

    assert rows(result, "shader_engine", "cu", "cycle", "value") == [
        (0, 0, None, None),
        (0, 1, None, 16),
    ]


def test_one_domain_is_evaluated_at_a_time(counters):
    unchosen = counters("spm", define="X := sum[SQ_CYCLES]")
    chosen = counters(
        "spm", "--domain", "streamed agent 1 dispatch 2", *JSON, define="X := sum[SQ_CYCLES]"
    )

    assert unchosen.exit_code == 2
    assert "4 domains fit. Name one, such as 'streamed · agent 1 · dispatch 1'" in unchosen.stderr
    assert rows(chosen, "value") == [(10,)]


def library(*files, selected="a"):
    listed = [{"id": id, "name": name, "text": "A := HIT"} for id, name in files]
    return json.dumps({"version": 1, "selected": selected, "files": listed})


@pytest.mark.parametrize(
    ("folder", "args", "define", "status", "message"),
    [
        ("pmc", (), "A := HIT\nB := (HIT +", 2, "my.counters, line 2, column 12: expected a"),
        ("pmc", (), "A := 1", 2, "it uses no counter"),
        ("pmc", (), library(("a", "x"), ("a", "y")), 2, "same id or name"),
        ("pmc", (), library(("a", "x"), ("b", "x")), 2, "same id or name"),
        ("pmc", (), library(("a", "x/y")), 2, "has a slash"),
        ("pmc", (), library(), 2, "none of its files"),
        ("pmc", (), '{"version": 2}', 2, "version: "),
        ("pmc", ("--define", "absent.txt"), None, 2, "absent.txt: it cannot be read"),
        ("pmc", ("--expr", "C0"), RATE, 2, "cannot be combined"),
        ("pmc", ("--domain", "x"), RATE, 2, "no domain 'x'. Name one, such as 'dispatches'"),
        ("pmc", (), "A := HIT * linear(3e6)", 1, "Raise counters.max_tensor_cells"),
        ("plain", (), None, 1, "it has no counters"),
    ],
)
def test_a_fault_prints_one_message_and_no_rows(counters, folder, args, define, status, message):
    result = counters(folder, *args, define=define)

    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_the_view_follows_the_definitions_in_the_settings(roclake, inbox, tmp_path):
    Process(inbox / "both").counters(KERNELS)
    Process(inbox / "one").counters([Kernel("other", counters={"HIT": 5})])
    file, config = tmp_path / "rate.txt", tmp_path / "settings.toml"
    file.write_text(RATE)
    settings = f'[counters]\nfiles = ["{file}"]\ndefinitions.Twice = "2 * HIT"\n'

    def published(text):
        config.write_text(text)
        assert roclake("publish", "--config", config).exit_code == 0
        query = (
            "SELECT counter_name, list(value ORDER BY value) AS v FROM derived_counters GROUP BY 1"
        )
        return {row["counter_name"]: row["v"] for row in roclake.rows(query)}

    config.write_text(settings)
    roclake.ingest(inbox, "--config", config)
    first = {"Rate": [25, 75, None], "Requests": [0, 40, 40], "Twice": [0, 10, 20, 60]}
    assert published(settings) == first
    assert roclake.value("SELECT max(revision) FROM captures") == 1
    [rate] = roclake.rows("FROM kernel_counters WHERE counter_name = 'Rate'")
    assert [rate[key] for key in ("derived", "dispatches", "median", "min")] == [True, 2, 50, 25]
    lacking = roclake.value("SELECT capture_id FROM captures WHERE workload = 'one'")
    listing = roclake("counters", lacking, "--config", config)
    assert "Rate is not derived for its dispatches, which lack MISS." in listing.stderr

    file.write_text("Rate := HIT / 10")
    assert published(settings) == {"Rate": [0, 0.5, 1, 3], "Twice": first["Twice"]}

    assert published(f"{settings}max_input_points = 2") == {"Rate": [0.5], "Twice": [10]}
    note = roclake.value("SELECT note FROM evidence WHERE kind = 'derived_counters'")
    assert "3 points are over the limit of 2. Raise counters.max_input_points" in note

    assert published("[counters]\nfiles = []") == {}
    assert roclake.column("SELECT DISTINCT derived FROM kernel_counters") == [False]
    assert published(settings) != {}
    assert published("[counters.definitions]") == {}


def test_a_writer_without_definitions_inherits_them(roclake, inbox):
    nightly = {"ROCLAKE_COUNTERS__DEFINITIONS": '{"Twice": "2 * HIT"}'}
    process = Process(inbox / "both")
    process.kernels(KERNELS)
    process.counters(KERNELS)
    roclake.ingest(inbox, env=nightly)

    def shown():
        values = roclake.column("SELECT value FROM derived_counters ORDER BY 1")
        return values, roclake.column("SELECT max FROM kernel_counters WHERE derived ORDER BY 1")

    before = shown()
    assert before[0] == [0, 20, 60]
    for command in (
        ["publish"],
        ["publish", "--rebuild"],
        ["relabel", "--where=true", "--set=a=b"],
    ):
        assert (roclake(*command).exit_code, shown()) == (0, before)
    (roclake.lake / "catalog.duckdb").unlink()
    assert (roclake("publish").exit_code, shown()) == (0, before)
    records = roclake.lake / "state/settings"
    records.rename(records.with_name("aside"))  # as in a lake of the first release
    assert (roclake("publish").exit_code, shown()) == (0, before)
    records.with_name("aside").joinpath("00000001.json").replace(records / "00000001.json")
    # An earlier rollup that is computed again takes the later ones with it.
    other = roclake("publish", "--json", env={"ROCLAKE_ANALYSIS__COPY_KERNELS": "copy"})
    assert (json.loads(other.stdout)["backfilled"], shown()) == (1, before)

    Process(inbox / "later").counters([Kernel("other", counters={"HIT": 5})])
    roclake.ingest(inbox)
    assert shown()[0] == [0, 10, 20, 60]
    roclake("publish", env={"ROCLAKE_COUNTERS__FILES": "[]"})
    assert shown() == ([], [])


def test_faulty_definitions_stop_an_ingest_before_it_writes(roclake, inbox, tmp_path):
    Process(inbox).counters(KERNELS)
    (config := tmp_path / "c.toml").write_text('[counters.definitions]\nRate = "HIT / )"')

    result = roclake("ingest", inbox, "--config", config)

    assert result.exit_code == 2
    assert "counters.definitions.Rate, line 1, column 7: expected" in result.stderr
    assert not roclake.lake.exists()


def test_a_worker_needs_no_definition_file(tmp_path):
    (file := tmp_path / "rate.txt").write_text(RATE)
    sent = pickle.dumps(load_settings(counters={"files": [str(file)]}))
    file.unlink()

    assert [one.name for one in pickle.loads(sent).counters.parsed] == ["Requests", "Rate"]


def test_a_real_hit_rate_agrees_with_the_profilers_own_file(roclake, shared, tmp_path):
    folder = shared / "captures/rocprof-compute/mi300x-vcopy"
    [capture] = roclake.ingest(folder)["captures"]
    (file := tmp_path / "l2.txt").write_text("L2 := sum[TCC_HIT] / sum[TCC_HIT + TCC_MISS]")

    result = roclake("counters", capture["capture_id"], "--define", file, *JSON)

    expected = []
    for row in csv.DictReader((folder / "pmc_perf.csv").read_text().splitlines()):
        hits, misses = (
            sum(float(cell) for key, cell in row.items() if key.startswith(f"{counter}["))
            for counter in ("TCC_HIT", "TCC_MISS")
        )
        expected.append((int(row["Dispatch_ID"]), hits / (hits + misses)))
    assert len(expected) == 3
    assert rows(result, "dispatch_id", "value") == expected


def test_an_archived_capture_keeps_its_summary_and_says_where_its_events_are(
    roclake, inbox, tmp_path
):
    Process(inbox).counters(KERNELS)
    [capture] = roclake.ingest(inbox, "--label", "captured_at=2020-01-01")["captures"]
    settings, cold = load_settings(lake=str(roclake.lake)), str(tmp_path / "cold")
    archive.retire_batch(
        settings, cold, *archive.plan_retirement(settings, cold, 90), archive.Retired()
    )
    assert roclake("publish").exit_code == 0

    for command, *more in (["counters"], ["timeline", "--out", tmp_path / "t.html"]):
        result = roclake(command, capture["capture_id"], *more)
        assert result.exit_code == 1
        assert f"roclake archive restore {cold}" in result.stderr
    assert roclake.value("SELECT max(max) FROM kernel_counters") == 30
