"""Kernel replay: passes are repeats of one dispatch, in CSV, JSON and rocpd."""

import itertools
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.reader import Capture
from roclake.formats.registry import readers
from roclake.formats.rocprofv3.replay import Replay
from tests.support import rocpd
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Kernel, Process
from tests.support.rocprofv3_json import tool_json, write_results

VALUES = {"SQ_WAVES": 256, "SQ_INSTS_VALU": 4000, "GRBM_COUNT": 9000}
GROUPS = [["SQ_INSTS_VALU", "SQ_WAVES"], ["SQ_WAVES", "GRBM_COUNT"], ["SQ_WAVES"]]
PASSES = [
    Kernel("scale", duration=1000 + 100 * number, counters={name: VALUES[name] for name in group})
    for _ in range(2)
    for number, group in enumerate(GROUPS)
]
ONCE = {(dispatch, name): value for dispatch in (1, 2) for name, value in VALUES.items()}


def dispatch_of(run):
    return (int(run) - 1) // len(GROUPS) + 1


def write_csv(folder):
    process = Process(folder)
    process.stats(PASSES)
    for path, column in ((process.counters(PASSES), 1), (process.kernels(PASSES), 5)):
        header, *rows = (line.split(",") for line in path.read_text().splitlines())
        for row in rows:
            row[column] = str(dispatch_of(row[column]))
        path.write_text("".join(",".join(row) + "\n" for row in (header, *rows)))


def write_counter_csv(folder):
    write_csv(folder)
    for path in folder.glob("*_kernel_*"):
        path.unlink()


def write_json(folder):
    process = Process(folder)
    tool = tool_json(process, kernels=PASSES, counters=PASSES)
    counted = (each["dispatch_data"] for each in tool["callback_records"]["counter_collection"])
    for record in (*counted, *tool["buffer_records"]["kernel_dispatch"]):
        record["dispatch_info"]["dispatch_id"] = dispatch_of(record["dispatch_info"]["dispatch_id"])
    write_results(process, [tool])


def write_rocpd(folder, groups=GROUPS, *, ran=None, listed=True, row_per_pass=False, replay="1"):
    """Each counter has six instances, which the number of passes divides."""
    environment = {"ROCPROF_KERNEL_REPLAY": replay}
    if listed:
        environment["ROCPROF_COUNTER_GROUPS"] = "\n".join(f"pmc: {' '.join(g)}" for g in groups)
    process = rocpd.Process(environment=environment)
    for dispatch in (1, 2):
        for number, group in enumerate(ran or groups):
            if row_per_pass or not number:
                start = 10_000 * dispatch + 2000 * number
                event = process.kernel("scale", start, start + 1000 + 100 * number)
                process.tables["kernel_dispatch"][-1]["dispatch_id"] = dispatch
            for name, share in itertools.product(group, (1, 1, 1, 1, 2, 2)):
                process.counter(name, event, VALUES[name] * share / 8)
    process.save(folder / "out_results.db")


def totals(read, view="counters"):
    found = Counter()
    for row in read.rows(view):
        found[row["dispatch_id"], row["counter_name"]] += row["value"]
    return dict(found)


def read_one(folder):
    [read] = read_folder(folder, readers().values())
    return read


@pytest.mark.parametrize(
    "write",
    [
        write_csv,
        write_counter_csv,
        write_json,
        write_rocpd,
        lambda folder: write_rocpd(folder, listed=False),
        lambda folder: write_rocpd(folder, listed=False, row_per_pass=True),
    ],
    ids=["csv", "counter csv", "json", "rocpd", "rocpd without groups", "rocpd, a row a pass"],
)
def test_a_dispatch_and_its_counters_count_once(tmp_path, write):
    write(tmp_path)
    read = read_one(tmp_path)
    assert totals(read) == ONCE
    assert totals(read, "counter_repeats") == {(1, "SQ_WAVES"): 512, (2, "SQ_WAVES"): 512}
    assert [row["end_ns"] - row["start_ns"] for row in read.rows("dispatches")] == [1000, 1000]
    assert "counter_repeats" in read.capture.warnings[0]


def test_rocpd_passes_that_follow_each_other_are_told_by_the_groups(tmp_path):
    write_rocpd(tmp_path, [["SQ_INSTS_VALU", "SQ_WAVES"], ["SQ_WAVES", "GRBM_COUNT"]])
    read = read_one(tmp_path)
    assert totals(read) == ONCE
    assert read.column("counter_repeats", "instance") == [*range(6)] * 2


@pytest.mark.parametrize("replay", ["0", "1"])
def test_rocpd_instances_of_a_dispatch_that_ran_once_are_all_kept(tmp_path, replay):
    write_rocpd(tmp_path, ran=GROUPS[:1], replay=replay)
    read = read_one(tmp_path)
    assert totals(read) == {key: value for key, value in ONCE.items() if key[1] in GROUPS[0]}
    assert read.capture.warnings == []


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.lists(st.tuples(st.none() | st.integers(1, 6), st.sampled_from("abc")))))
def test_repeats_are_found_across_batches(batches):
    replay, seen = Replay(Capture()), set()
    for batch in batches:
        expected = []
        for reading in batch:
            expected.append(reading in seen and reading[0] is not None)
            seen.add(reading)
        ids = pa.array([id for id, _ in batch], pa.int64())
        names = pa.array([name for _, name in batch], pa.string())
        assert replay.repeated(ids, names).tolist() == expected


def test_summaries_and_derived_counters_have_one_pass(roclake, inbox):
    write_csv(inbox / "csv")
    write_json(inbox / "json")
    write_rocpd(inbox / "rocpd")
    definitions = '{"PER_WAVE": "sum[SQ_INSTS_VALU] / sum[SQ_WAVES]"}'
    roclake.ingest(inbox, env={"ROCLAKE_COUNTERS__DEFINITIONS": definitions})

    for name, median in (("SQ_WAVES", 256), ("PER_WAVE", 4000 / 256)):
        query = f"SELECT dispatches, median FROM kernel_counters WHERE counter_name = '{name}'"
        assert roclake.rows(query) == [{"dispatches": 2, "median": median}] * 3
    assert roclake.value("SELECT sum(duration_ns)::INT FROM dispatches") == 3 * 2000
    assert roclake.value("SELECT count(*) FROM coverage WHERE verdict = 'gap'") == 0


def test_an_export_is_not_split_into_passes_again(roclake, inbox, tmp_path):
    write_rocpd(inbox)
    roclake.ingest(inbox)
    capture = roclake.value("SELECT capture_id FROM captures")
    roclake("export", capture, "--format", "rocpd3", "--out", tmp_path / "copy" / "a.db")
    assert totals(read_one(tmp_path / "copy")) == ONCE
