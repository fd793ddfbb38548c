"""The Iceberg tables, as other engines read them."""

import json
import math
import os
import re
import shutil
import tarfile
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyiceberg.table import StaticTable

from roclake import Lake
from roclake.lake.warehouse import commit
from roclake.publish.warehouse import batches, update
from roclake.publish.warehouse.batches import Piece, merge
from tests.support import traces
from tests.support.archives import FROZEN
from tests.support.cli import Roclake
from tests.support.fleet import write_capture
from tests.support.needs import ROOT
from tests.support.rocpd import training_step
from tests.support.warehouse import (
    by_polars,
    by_pyiceberg,
    locations_of,
    require_same_rows,
    rows_of,
    with_plain_duckdb,
)

EVENTS = {"ROCLAKE_WAREHOUSE__EVENTS": "true"}
NO_GRACE = {"ROCLAKE_GRACE_HOURS": "1e-9"}
SOME = ("captures", "kernel_summary", "idle_gaps", "series_points")
COUNT = "SELECT count(*) FROM dispatches"


def succeed(roclake, *args, env=None):
    result = roclake(*args, env=env)
    assert result.exit_code == 0, result.output
    return result.stdout


def add_night(roclake, inbox, night, kernels=None, env=None):
    write_capture(inbox / f"n{night}", kernels or {"gemm": 1000, "norm": 50}, night, workload="w")
    report = roclake.ingest(inbox, env=env)
    [new] = (one for one in report["captures"] if one["status"] == "ingested")
    return new["capture_id"]


def data_files(lake, name):
    table = StaticTable.from_metadata(f"{lake}/warehouse/{name}")
    return [task.file for task in table.scan().plan_files()]


@pytest.mark.parametrize("place", ["local", "s3"])
def test_other_engines_give_the_views_rows_after_every_kind_of_change(
    place, request, tmp_path, inbox, monkeypatch
):
    s3 = request.getfixturevalue("s3") if place == "s3" else None
    roclake = Roclake(s3.url() if s3 else tmp_path / "a lake [1]")
    for night in range(14):
        write_capture(inbox / f"n{night}", {"gemm": 1000 + 500 * (night > 8)}, night, workload="w")
    traces.write_sidecars(traces.write_folder(inbox / "trace"))
    training_step().save(inbox / "step.db")
    (inbox / "cut_kernel_trace.csv").write_text('"Kind","Agent_Id"\n"KERNEL_DISP')
    roclake.ingest(inbox, env=EVENTS)
    first = locations_of(roclake.lake)["kernel_summary"]
    at_first = rows_of(by_pyiceberg(first, s3))
    ids = roclake.column(
        "SELECT capture_id FROM captures WHERE workload = 'w' ORDER BY captured_at"
    )

    with Lake(roclake.lake).connect() as reader:
        [(dispatches,)] = reader.sql(COUNT).fetchall()
        succeed(roclake, "relabel", ids[0], "--set", "owner=ml", "--set", "captured_at=2024-12-31")
        succeed(roclake, "reingest", ids[1], "--workers", 0)
        succeed(roclake, "remove", ids[2], "--yes")
        [regression] = roclake.column("SELECT regression_id FROM regressions")
        succeed(roclake, "triage", regression, "accept", "--note", "known")
        with monkeypatch.context() as patch:
            patch.setattr(commit, "swap_index", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                add_night(roclake, inbox, 40, {"gemm": 1500})
        assert by_polars(f"{roclake.lake}/warehouse/captures", s3).num_rows == 15
        roclake.ingest(inbox)
        assert reader.sql(COUNT).fetchall() == [(dispatches,)]

    counts = require_same_rows(roclake.lake, s3=s3)
    assert len(counts) == 76
    assert (counts["captures"], counts["regressions"], counts["triage_history"]) == (16, 1, 1)
    assert min(counts[name] for name in ("api_args", "wave_instructions", "quarantine")) > 0
    assert rows_of(by_pyiceberg(first, s3)) == at_first


def test_a_small_lake_gets_its_warehouse_from_publish_and_then_keeps_it_current(roclake, inbox):
    add_night(roclake, inbox, 0)
    missing = roclake("warehouse")
    assert missing.exit_code == 1
    assert "it has no warehouse. Run `roclake publish`" in " ".join(missing.stderr.split())

    succeed(roclake, "publish")
    add_night(roclake, inbox, 1)

    location = succeed(roclake, "warehouse", "kernel_summary").strip()
    assert sorted(by_pyiceberg(location)["total_ns"].to_pylist()) == [150, 150, 3000, 3000]
    assert json.loads(succeed(roclake, "warehouse", "--json"))["kernel_summary"] == location
    assert re.search(
        rf"^kernel_summary +{re.escape(location)}$", succeed(roclake, "warehouse"), re.M
    )
    assert "warehouse.events" in roclake("warehouse", "dispatches").stderr

    before = sorted((roclake.lake / "warehouse").rglob("*"))
    succeed(roclake, "publish")
    assert sorted((roclake.lake / "warehouse").rglob("*")) == before


def test_the_manuals_examples_run(roclake, inbox, monkeypatch, capsys):
    add_night(roclake, inbox, 0)
    add_night(roclake, inbox, -100)
    succeed(roclake, "publish")
    monkeypatch.chdir(roclake.lake.parent)
    text = (ROOT / "docs/warehouse.md").read_text()

    exec("".join(re.findall(r"^```python\n(.*?)^```", text, flags=re.S | re.M)), {})

    polars, pyiceberg, dask = map(eval, capsys.readouterr().out.splitlines())
    assert polars == [("w", 6300)]
    assert (sorted(pyiceberg), dask) == (["gemm", "norm"], {"gemm": 3, "norm": 3})


def test_a_released_lake_gains_a_warehouse_at_its_next_publish(roclake):
    with tarfile.open(FROZEN / "1/lake.tar.xz") as lake:
        lake.extractall(roclake.lake, filter="data")
    expected = Lake(roclake.lake).sql(COUNT)[0][0].as_py()

    succeed(roclake, "publish", env=EVENTS)

    assert require_same_rows(roclake.lake, [by_pyiceberg])["dispatches"] == expected > 0


def test_a_large_lakes_views_read_the_warehouse_and_survive_its_loss(roclake, inbox, monkeypatch):
    monkeypatch.setattr(update, "LARGE_LAKE", 2)
    add_night(roclake, inbox, 0, env=EVENTS)
    second = add_night(roclake, inbox, 1)
    everything = roclake.rows("FROM dispatches ORDER BY ALL")
    own_files = roclake.lake / "tables/dispatches"

    own_files.rename(own_files.with_name("hidden"))
    assert roclake.rows("FROM dispatches ORDER BY ALL") == everything
    assert with_plain_duckdb(roclake.lake, COUNT) == 12
    own_files.with_name("hidden").rename(own_files)

    shutil.rmtree(roclake.lake / "warehouse")
    assert roclake.rows("FROM dispatches ORDER BY ALL") == everything

    succeed(roclake, "remove", second, "--yes")
    assert with_plain_duckdb(roclake.lake, COUNT) == 6
    assert by_polars(f"{roclake.lake}/warehouse/dispatches").num_rows == 6

    succeed(roclake, "settings", "--unset", "warehouse.events")
    assert "dispatches" not in locations_of(roclake.lake)
    succeed(roclake, "vacuum", "--delete", env=NO_GRACE)
    assert not list((roclake.lake / "warehouse/dispatches").rglob("*.*"))
    assert with_plain_duckdb(roclake.lake, COUNT) == 6


def test_publish_mends_lost_and_damaged_files_and_a_move(roclake, other, inbox):
    add_night(roclake, inbox, 0)
    succeed(roclake, "publish")
    warehouse = roclake.lake / "warehouse"
    shutil.rmtree(warehouse / "series_points")
    next(warehouse.glob("idle_gaps/data/*")).write_bytes(b"cut short")
    (warehouse / "runs/metadata/version-hint.text").unlink()
    succeed(roclake, "publish")
    require_same_rows(roclake.lake, [by_pyiceberg], only=[*SOME, "runs"])

    for manifest in warehouse.glob("captures/metadata/*.avro"):
        manifest.write_bytes(b"damaged")
    add_night(roclake, inbox, 1)
    assert require_same_rows(roclake.lake, [by_pyiceberg], only=SOME)["captures"] == 2

    roclake.lake.rename(other.lake)
    assert f"written at {roclake.lake}" in other("warehouse").stderr
    succeed(other, "vacuum", "--delete", env=NO_GRACE)
    succeed(other, "publish")
    require_same_rows(other.lake, [by_pyiceberg], only=SOME)

    for file in other.lake.glob("warehouse/*/data/*"):
        file.write_bytes(bytes(file.stat().st_size))
    succeed(other, "publish", "--rebuild")
    require_same_rows(other.lake, [by_pyiceberg], only=SOME)


def test_an_unreadable_file_holds_back_the_warehouse_but_not_the_catalog(roclake, inbox, caplog):
    add_night(roclake, inbox, 0)
    [file] = roclake.lake.glob("tables/idle_gaps/**/*.parquet")
    sound = file.read_bytes()
    file.write_bytes(b"damaged")
    write_capture(inbox / "late", {"gemm": 10}, 1)

    assert roclake.ingest(inbox, env=EVENTS)["ingested"] == 1
    assert "the warehouse was not updated" in caplog.text
    assert file.name in caplog.text
    assert roclake.value(COUNT) == 9

    file.write_bytes(sound)
    succeed(roclake, "publish")
    assert require_same_rows(roclake.lake, only=[*SOME, "dispatches"])["dispatches"] == 9


def test_vacuum_expires_snapshots_only_after_the_grace_period(roclake, inbox):
    add_night(roclake, inbox, 0)
    succeed(roclake, "publish")
    old = locations_of(roclake.lake)["kernel_summary"]
    written = time.time() - 3 * 24 * 3600
    for file in (roclake.lake / "warehouse").rglob("*"):
        os.utime(file, (written, written))
    add_night(roclake, inbox, 1)
    folder = roclake.lake / "warehouse/kernel_summary"

    succeed(roclake, "vacuum", "--delete")
    assert by_pyiceberg(old).num_rows == 2
    assert len(StaticTable.from_metadata(str(folder)).snapshots()) == 2

    succeed(roclake, "vacuum", "--delete", env=NO_GRACE)
    assert len(StaticTable.from_metadata(str(folder)).snapshots()) == 1
    assert len(list(folder.glob("data/*"))) == 1
    assert len(list(folder.glob("metadata/*.avro"))) == 2
    assert require_same_rows(roclake.lake, [by_pyiceberg], only=SOME)["kernel_summary"] == 4


def test_a_night_rewrites_only_its_own_month_and_leaves_much_larger_files(
    roclake, inbox, monkeypatch
):
    monkeypatch.setattr(batches, "ALWAYS_MERGED_BYTES", 0)
    for night in (-20, 0, 1, 2):
        write_capture(inbox / f"n{night}", {"gemm": 1000, "norm": 50}, night, workload="w")
    roclake.ingest(inbox, env=EVENTS)
    before = {name: data_files(roclake.lake, name) for name in ("dispatches", "captures")}
    february = 55 * 12 + 1  # months since 1970

    add_night(roclake, inbox, 3)

    after = {name: data_files(roclake.lake, name) for name in before}
    assert set(before["dispatches"]) < set(after["dispatches"])
    sizes = sorted((file.partition[0], file.record_count) for file in after["dispatches"])
    assert sizes == [(february, 6), (february + 1, 6), (february + 1, 18)]
    kept = set(before["captures"]) & set(after["captures"])
    assert [file.partition[0] for file in kept] == [february]


@given(st.lists(st.integers(1, 40 * 2**20), min_size=1, max_size=200))
def test_merging_keeps_every_capture_in_few_files(nights):
    held, written = [], 0
    for night, size in enumerate(nights):
        [group] = merge([*held, Piece(f"new {night}", "2025-03", size, True)])
        merged = Piece(f"batch {night}", "2025-03", sum(piece.size for piece in group), False)
        held = [piece for piece in held if piece not in group] + [merged]
        written += merged.size

    assert sum(piece.size for piece in held) == sum(nights)
    assert max(piece.size for piece in held) <= batches.MAX_BYTES
    growths = math.log(batches.MAX_BYTES / batches.ALWAYS_MERGED_BYTES, 1.5)
    assert written <= (growths + 2) * sum(nights) + len(nights) * batches.ALWAYS_MERGED_BYTES
    by_magnitude = Counter(piece.size.bit_length() for piece in held if piece.size < 2**26)
    assert max(by_magnitude.values(), default=0) <= 1
