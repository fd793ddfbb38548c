"""Real decoded folders, against rocprofv3's own figures."""

import csv
import json
import shutil

import pytest

from tests.support.cli import Roclake

HIDDEN = {
    "gfx950-torch-d1": (212480, 2275948, 126968),
    "gfx950-torch-d2": (17688, 461956, 321660),
    "gfx950-torch-d6": (0, 0, 0),
    "gfx950-flydsl-hgemm": (0, 32, 0),
    "gfx950-flydsl-rope": (0, 4, 0),
}
RECOUNT = """
SELECT code_object_id, address, count(*), sum(duration_cycles), sum(stall_cycles), sum(idle_cycles)
FROM wave_instructions WHERE {} GROUP BY ALL ORDER BY ALL
"""


@pytest.fixture(scope="module")
def decoded(shared):
    return shared / "captures" / "att-decoded"


@pytest.fixture(scope="module")
def real(decoded, tmp_path_factory):
    roclake = Roclake(tmp_path_factory.mktemp("real") / "lake")
    assert roclake.ingest(decoded)["ingested"] == 6
    return roclake


def of(name):
    return f"capture_id = (SELECT capture_id FROM captures WHERE workload = '{name}')"


def tuples(roclake, query):
    return [tuple(row.values()) for row in roclake.rows(query)]


def test_every_folder_gives_its_expected_figures(real, decoded):
    expected = json.loads((decoded / "expected.json").read_text())
    counts = {"waves": "waves", "wave_instructions": "wave_instructions"}
    counts["occupancy_events"] = "occupancy"
    columns = [
        *(
            f"(SELECT count(*) FROM {v} WHERE capture_id = c.capture_id) {k}"
            for k, v in counts.items()
        ),
        *(f"sum({name}) total_{name}" for name in ("hitcount", "latency", "stall")),
    ]
    found = real.rows(
        f"SELECT workload, {', '.join(columns)} FROM captures c JOIN instruction_stats "
        "USING (capture_id) GROUP BY workload, c.capture_id"
    )
    for figures in expected.values():
        del figures["oracle"]
    assert {row.pop("workload"): row for row in found} == expected


@pytest.mark.parametrize("name", ["gfx950-torch-d1", "gfx950-torch-d2", "gfx950-torch-d6"])
def test_statistics_equal_rocprofv3s_csv_row_for_row(real, decoded, name):
    [path] = (decoded / name).glob("stats_*.csv")
    with path.open(newline="") as file:
        rows = [row for row in list(csv.reader(file))[1:] if not row[2].startswith(";")]
    expected = [(int(r[0]), int(r[1]), r[2], *map(int, r[3:7]), r[7] or None) for r in rows]

    stats = "code_object_id, address, instruction, hitcount, latency, stall, idle, source"
    query = f"SELECT {stats} FROM instruction_stats WHERE {of(name)} ORDER BY ALL"
    assert tuples(real, query) == expected
    assert tuples(real, RECOUNT.format(of(name))) == [(*r[:2], *r[3:7]) for r in expected if r[3]]


@pytest.mark.parametrize("name", ["gfx950-flydsl-hgemm", "gfx950-flydsl-rope"])
def test_statistics_equal_code_json_where_there_is_no_csv(real, decoded, name):
    [path] = (decoded / name).rglob("code.json")
    rows = json.loads(path.read_text())["code"]
    assert tuples(real, RECOUNT.format(of(name))) == [tuple(r[4:10]) for r in rows if r[6]]


def test_hidden_latency_equals_the_viewers(real):
    sums = ", ".join(f"sum(hidden_{part}_cycles)" for part in ("idle", "stall", "issue"))
    query = (
        f"SELECT workload, {sums} FROM hidden_latency JOIN captures USING (capture_id) GROUP BY 1"
    )
    assert {name: tuple(rest) for name, *rest in tuples(real, query)} == HIDDEN


@pytest.mark.parametrize("state", ["executing", "stalled"])
def test_wave_states_rebuild_rocprofv3s_state_counts(real, decoded, state):
    number = {"executing": 2, "stalled": 4}[state]
    [path] = (decoded / "gfx950-torch-d2").rglob(f"wstates{number}.json")
    recorded = json.loads(path.read_text())
    steps = tuples(
        real,
        f"""SELECT cycle, sum(sum(step)) OVER (ORDER BY cycle) FROM (
            SELECT unnest([start_cycle, start_cycle + duration_cycles]) AS cycle,
                unnest([1, -1]) AS step
            FROM wave_states WHERE state = '{state}' AND {of("gfx950-torch-d2")}
        ) GROUP BY cycle HAVING sum(step) <> 0 ORDER BY cycle""",
    )
    levels = dict(zip(recorded["time"], recorded["state"], strict=True))
    assert len(steps) > 1000
    assert {cycle: levels.get(cycle) for cycle, _ in steps} == dict(steps)


def test_a_trace_says_what_it_covers_and_that_its_times_are_cycles(real):
    [trace] = real.rows(f"FROM traces WHERE {of('gfx950-flydsl-hgemm')}")
    assert trace["kernel_name"].startswith("hgemm_bf16_32x64x256")
    covered = ("waves_traced", "waves_seen", "shader_engines", "cus_traced", "dispatch_id")
    assert [trace[name] for name in covered] == [8, 44, 4, 2, 319]
    assert trace["clock_hz"] == pytest.approx(2.19e9, rel=0.001)
    assert real.column("SELECT DISTINCT time_unit FROM captures") == ["cycles"]


def test_a_kernel_entered_past_its_symbol_is_named(real):
    query = f"SELECT DISTINCT kernel_name FROM occupancy WHERE {of('gfx950-torch-d6')}"
    assert real.column(query) == ["__amd_rocclr_fillBufferAligned"]


def test_the_pc_sampling_form_has_samples_and_no_waves(real):
    sampled = of("gfx9-pc-sampling")
    reasons = "sum(list_sum(map_values(stall_reasons)))"
    query = f"SELECT sum(samples_issued), sum(samples_stalled), {reasons} FROM instruction_stats"
    assert tuples(real, f"{query} WHERE {sampled}") == [(1306, 3384, 3384)]
    assert real.value(f"SELECT collected FROM evidence WHERE kind = 'waves' AND {sampled}") is False
    assert real.value(f"SELECT waves_traced FROM traces WHERE {sampled}") is None


def test_hotspots_shows_a_real_kernels_top_stalls(real, decoded):
    [path] = (decoded / "gfx950-flydsl-hgemm").rglob("code.json")
    worst = max(json.loads(path.read_text())["code"], key=lambda row: row[8])
    capture_id = real.value("SELECT capture_id FROM traces WHERE kernel_name LIKE 'hgemm%'")

    lines = real("hotspots", capture_id[:6], "--by", "stall").stdout.splitlines()

    first = next(line for line in lines if "%" in line)
    assert all(part in first for part in (worst[0], hex(worst[5]), f"{worst[8] / 8:,.0f}"))
    assert "8 waves traced of 44 seen" in lines[1]


def test_hotspots_ranks_pc_samples(real):
    capture_id = real.value(f"SELECT capture_id FROM traces WHERE {of('gfx9-pc-sampling')}")
    [top] = json.loads(real("hotspots", capture_id, "--top", 1, "--json").stdout)["instructions"]
    assert (top["instruction"], top["samples"], top["stall_reason"]) == (
        "s_barrier",
        153,
        "barrier",
    )
    assert "only thread traces" in real("hotspots", capture_id, "--against", capture_id).stderr


def test_a_raw_trace_and_its_folder_are_one_capture_read_from_the_folder(roclake, inbox, shared):
    for form in ("att-raw", "att-decoded"):
        source = shared / "captures" / form / "gfx950-torch-d6"
        shutil.copytree(source, inbox, dirs_exist_ok=True, copy_function=shutil.copyfile)
        inbox.chmod(0o755)

    report = roclake.ingest(inbox, env={"ROCLAKE_DECODER": "amd"})

    assert [capture["status"] for capture in report["captures"]] == ["ingested"]
    size = sum(path.stat().st_size for path in inbox.rglob("*") if path.is_file())
    query = "SELECT format, pid, source_bytes FROM captures"
    assert tuples(roclake, query) == [("att-decoded", 382, size)]


@pytest.mark.parametrize("forms", [("att-raw", "att-decoded"), ("att-decoded", "att-raw")])
def test_a_raw_trace_and_its_folder_from_two_places_are_one_capture(roclake, shared, forms):
    for form in forms:
        source = shared / "captures" / form / "gfx950-torch-d6"
        roclake.ingest(
            source, "--label", "captured_at=2026-01-05", env={"ROCLAKE_DECODER": "builtin"}
        )

    assert tuples(roclake, "SELECT format, warnings FROM captures") == [("att-decoded", [])]
    assert roclake.value("SELECT sum(latency) FROM instruction_stats") == 27000
