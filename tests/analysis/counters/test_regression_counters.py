from tests.support.fleet import Fleet, night_of
from tests.support.rocprofv3 import Kernel, Process, write_kernel_trace

MOVED = """
SELECT counter_name, before, after, moved, runs_before, runs_after
FROM regression_counters JOIN regressions USING (regression_id)
WHERE regressions.ratio > 1 ORDER BY ALL
"""


def count(fleet, night, values, *, kernel="gemm", workload="train", **facts):
    """A counter pass, an hour after that night's timed run."""
    capture = fleet.add(
        workload,
        night,
        {kernel: 900_000},
        hours=1,
        counters=True,
        run=f"pmc-{night}-{facts}",
        **facts,
    )
    fleet.catalog.executemany(
        "INSERT INTO kernel_counters (capture_id, kernel_name, counter_name, derived, median) "
        "VALUES (?, ?, ?, false, ?)",
        [(capture, kernel, name, value) for name, value in values.items()],
    )


def found(fleet):
    return fleet.publish().catalog.sql(MOVED).fetchall()


def test_only_comparable_passes_between_a_changes_start_and_end_count():
    fleet = Fleet(noise=0)
    for night in range(30):
        slow = 15 <= night < 21
        fleet.add("train", night, {"gemm": 150_000 if slow else 100_000, "other": 50_000})
        wobble = night % 3 * 20
        values = {"Miss": 300 if slow else 100, "Flat": 102 if slow else 100, "New": slow * 7}
        count(
            fleet,
            night,
            values | {"Noisy": 100 + wobble + 10 * slow} | ({"Late": 1} if slow else {}),
        )
        if night in (14, 16):
            for unlike in (
                {"model": "MI250"},
                {"workload": "serve"},
                {"synthetic": True},
                {"world_size": 8},
                {"kernel": "other"},
            ):
                count(fleet, night, {"Miss": 1, "Foreign": night}, **unlike)

    assert found(fleet) == [
        ("Flat", 100, 102, False, 10, 6),
        ("Miss", 100, 300, True, 10, 6),
        ("New", 0, 7, True, 10, 6),
        ("Noisy", 120, 130, False, 10, 6),
    ]


def test_a_pass_that_records_only_the_architecture_counts():
    fleet = Fleet(noise=0)
    for night in range(12):
        fleet.add("train", night, {"gemm": 150_000 if night > 7 else 100_000}, arch="gfx942")
        count(fleet, night, {"Miss": 300 if night > 7 else 100}, model="gfx942", arch="gfx942")
    assert found(fleet) == [("Miss", 100, 300, True, 8, 4)]


def test_a_slow_host_is_set_against_its_peers():
    fleet = Fleet(noise=0)
    for night in range(8):
        for host in "abcd":
            fleet.add(
                "train",
                night,
                {"gemm": 150_000 if host == "d" else 100_000, "other": 100_000},
                host=host,
                run=f"{night}{host}",
            )
            count(fleet, night, {"Stalls": 9 if host == "d" else 3}, host=host)

    assert [row[:4] for row in found(fleet)] == [("Stalls", 3, 9, True)]
    assert fleet.found("scope, host") == [("host", "d")]


def test_raw_and_derived_counters_explain_a_regression_without_its_events(roclake, inbox, tmp_path):
    for night in range(16):
        folder, slow = inbox / str(night), night >= 12
        write_kernel_trace(
            folder / "trace", [Kernel("gemm", duration=150_000 if slow else 100_000)] * 3
        )
        if night % 4 == 1:
            values = {"HIT": 50 if slow else 90, "REQ": 100}
            Process(folder / "pmc").counters([Kernel("gemm", counters=values)])
        labels = (
            f'workload = "train"\nrun = "{night}"\ncaptured_at = "{night_of(night).isoformat()}"'
        )
        (folder / "roclake.toml").write_text(f"[labels]\n{labels}")
    (config := tmp_path / "c.toml").write_text('[counters.definitions]\nMissRate = "1 - HIT / REQ"')
    roclake.ingest(inbox, "--config", config)
    for file in roclake.lake.rglob("*.parquet"):
        file.unlink()

    query = "SELECT counter_name, derived, round(ratio, 3), moved FROM regression_counters"
    assert sorted(tuple(row.values()) for row in roclake.rows(query)) == [
        ("HIT", False, 0.556, True),
        ("MissRate", True, 5, True),
        ("REQ", False, 1, False),
    ]
