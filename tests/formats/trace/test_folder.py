"""Decoded folders: their optional files, their caps, and the ways in which they get damaged."""

import gzip
import json
import shutil
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.trace import READERS, decoder
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder
from tests.support.rocprofv3 import Kernel, Process
from tests.support.traces import (
    BEGIN,
    ENTRY,
    SALU,
    Wave,
    edit_json,
    run,
    write_folder,
    write_json,
    write_raw,
    write_sidecars,
)

WAVE = "se0_sm0_sl0_wv0.json"
ISSUED = ("start_cycle", "stall_cycles", "duration_cycles", "idle_cycles", "address")


def read(folder, **settings):
    [found] = read_folder(folder, READERS, Settings(**settings))
    return found


def issued(found):
    return [tuple(row[name] for name in ISSUED) for row in found.rows("wave_instructions")]


def test_every_optional_file_is_read(inbox):
    waves = [Wave(run(), timeline=[[2, 8], [4, 12]])]
    found = read(write_sidecars(write_folder(inbox, waves)))

    def values(view):
        return [tuple(row.values()) for row in found.rows(view)]

    assert values("wave_states") == [(0, BEGIN, 8, "executing"), (0, BEGIN + 8, 12, "stalled")]
    assert values("trace_clocks") == [(0, 100, 5000, 10**8), (0, 2100, 5100, 10**8)]
    assert values("trace_counters") == [
        (0, 1, 64, "SQ_BUSY_CU_CYCLES", 0, 16),
        (0, 1, 64, "SQ_ACTIVE_INST_VALU:0xf", 0, 3),
    ]
    assert values("other_simd_instructions") == [(0, 1, 2000, 8, "vmem")]
    assert values("shader_data") == [(0, 1, 0, 2, 1004, 2**64 - 1, 0)]
    assert found.column("source_files", "path") == ["/src/axpy.hip"]
    assert found.capture.warnings == []


def test_an_unknown_address_is_charged_to_nothing_and_leaves_idle_alone(inbox):
    tokens = [[1004, SALU, 0, 4, 1], [1010, SALU, 0, 50, 0], [1020, SALU, 0, 4, 2]]
    found = read(write_folder(inbox, [Wave(tokens)]))

    expected = [(1004, 0, 4, 4, ENTRY), (1010, 0, 50, None, None), (1020, 0, 4, 12, ENTRY + 4)]
    assert issued(found) == expected
    assert any("1 of 3 traced instructions have no known" in w for w in found.capture.warnings)
    assert any("1 of 1 traced waves do not end in s_endpgm" in w for w in found.capture.warnings)


_TOKENS = st.lists(
    st.tuples(st.integers(-4, 60), st.integers(0, 9), st.integers(0, 40), st.integers(0, 6)),
    max_size=6,
)


@given(st.lists(_TOKENS, min_size=1, max_size=5), st.sampled_from([None, 1]), st.integers(1, 9))
def test_any_waves_come_back_with_rocprofv3s_idle_rule(drawn, indent, batch):
    waves, expected = [], []
    for slot, steps in enumerate(drawn):
        time = latest = begin = BEGIN * (len(drawn) - slot)
        waves.append(Wave([], begin, slot=slot))
        for gap, stall, length, line in steps:
            time += gap
            waves[-1].tokens.append([time, SALU, stall, stall + length, line])
            known = 1 <= line <= 5
            place = (max(time - latest, 0), ENTRY + 4 * (line - 1)) if known else (None, None)
            expected.append((time, stall, stall + length, *place))
            latest = max(latest, time + stall + length) if known else latest
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder, "BATCH_INSTRUCTIONS", batch)
        folder = write_folder(scratch, waves)
        for path in folder.iterdir():
            path.write_text(json.dumps(json.loads(path.read_text()), indent=indent))
        assert issued(read(folder)) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_folder_saved_by_an_editor_reads_the_same(inbox, encoding):
    folder = write_sidecars(write_folder(inbox))
    before = read(folder)
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent="\t", sort_keys=True)
        path.write_text(text, encoding, newline="\r\n")
    after = read(folder)

    assert {view: after.rows(view) for view in after.batches} == {
        view: before.rows(view) for view in before.batches
    }
    assert after.capture.facts == before.capture.facts


def test_the_newer_layout_with_more_columns_and_keys_reads(inbox):
    folder = write_folder(inbox)
    events = {"0": [{"kind": "dispatch", "time": 3, "kernel_name": 'a"0":[[1]]'}]}
    rows = [[10, 1, 2, 3, 1, 1, 0, 0, 1, 7, 0], [90, 1, 2, 3, 0, 1, 0, 0, 1, 7, 0]]
    edit_json(folder / "occupancy.json", **{"0": rows, "1": None}, events=events)
    write_json(folder / "snapshots.json", None)

    assert [tuple(row.values()) for row in read(folder).rows("occupancy")] == [
        (0, 1, 2, 3, 10, True, "axpy"),
        (0, 1, 2, 3, 90, False, "axpy"),
    ]


def test_the_newer_layouts_labels_and_unknown_address_row_are_no_instructions(inbox):
    path = write_folder(inbox, [Wave([*run(1, 2), [1008, SALU, 0, 4, 9]])]) / "code.json"
    code = json.loads(path.read_text())["code"]
    label, unknown = ["label_0104:", 0, 2, "", *code[2][4:]], ["", 0, 9, "", 0, 0, 0, 0, 0, 0]
    edit_json(path, code=[*code[:2], label, *code[2:], unknown])

    found = read(inbox)

    assert found.column("instruction_listing", "instruction") == [row[0] for row in code[1:]]
    assert found.column("wave_instructions", "address") == [ENTRY, ENTRY + 4, None]


def test_a_launch_that_missed_the_traced_cu_has_zero_waves(roclake, inbox):
    edit_json(write_folder(inbox, []) / "code.json", code=None)
    roclake.ingest(inbox)

    [trace] = roclake.rows("FROM traces")
    assert (trace["waves_traced"], trace["waves_seen"], trace["stall_share"]) == (0, 1, None)
    assert (
        "no wave ran on the traced compute unit" in roclake("hotspots", trace["capture_id"]).stderr
    )


def test_a_renamed_compressed_or_zipped_copy_is_a_duplicate(roclake, inbox):
    folder = write_sidecars(write_folder(inbox / "first"))
    shutil.make_archive(inbox / "zipped", "zip", inbox / "first")
    for path in shutil.copytree(folder, inbox / "renamed").iterdir():
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    write_folder(inbox / "another run")

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["duplicate"], report["quarantined"]) == (2, 2, 0)


def test_files_that_only_share_a_name_with_a_folders_are_ignored(inbox):
    write_json(inbox / "a" / "filenames.json", ["notes.txt"])
    write_json(inbox / "b" / "code.json", {"code": 200})
    write_json(inbox / "b" / "occupancy.json", {"rooms": 3})
    assert read_folder(inbox, READERS) == []


def listing_wave(name):
    return lambda f: edit_json(f / "filenames.json", wave_filenames={0: {0: {0: {0: [name]}}}})


def replacing(name, old, new):
    return lambda f: (f / name).write_text((f / name).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "named", "cause"),
    [
        (lambda f: (f / WAVE).unlink(), "dispatch_1", f"'{WAVE}' is missing"),
        (lambda f: (f / "code.json").unlink(), "dispatch_1", "'code.json' is missing"),
        (lambda f: (f / "filenames.json").unlink(), "dispatch_1", "'filenames.json' is missing"),
        (lambda f: (f / WAVE).write_bytes((f / WAVE).read_bytes()[:90]), WAVE, "stops at byte 90"),
        (lambda f: (f / "filenames.json").write_text(""), "filenames.json", "stops at byte 0"),
        (listing_wave(f"../{WAVE}"), "filenames.json", "does not name a file inside the folder"),
        (listing_wave("/etc/hostname"), "filenames.json", "does not name a file inside the folder"),
        (replacing(WAVE, "[1004,4,0,4,2]", "[1004,4,0,4]"), WAVE, "instructions are not rows"),
        (replacing(WAVE, "[1004,4,0,4,2]", "[10 04,4,0,4,2]"), WAVE, "instructions are not rows"),
        (replacing(WAVE, "[1004,4,0,4,2]", "[1004.5,4,0,4,2]"), WAVE, "instructions are not rows"),
        (replacing(WAVE, "[1004,4,0,4,2]", "[]"), WAVE, "instructions are not rows"),
        (replacing(WAVE, "[1004,4,0,", f"[1004,4,{2**31},"), WAVE, "out of range"),
        (replacing(WAVE, "[1004,4,0,", "[1004,4,-1,"), "dispatch_1", "negative stall"),
        (replacing(WAVE, "[1004,", f"[{2**62},"), "dispatch_1", "a time is out of range"),
        (replacing(WAVE, '"end":1020', '"end":9'), WAVE, "before it begins"),
        (replacing("code.json", ",3,260,", ",3,null,"), "code.json", "its rows are not"),
        (replacing("occupancy.json", "[0,9,", "[0,256,"), "occupancy.json", "out of range"),
    ],
)
def test_damage_is_refused_with_its_file_and_cause(inbox, damage, named, cause):
    damage(write_folder(inbox, [Wave(run()), Wave(run(), simd=1)]))
    with pytest.raises(CaptureRefused) as refusal:
        read(inbox)
    assert refusal.value.source.endswith(named)
    assert cause in refusal.value.cause


def test_the_record_cap_counts_the_tokens_of_each_wave_alone(roclake, inbox):
    write_folder(inbox / "at", [Wave(run(*[1] * 9, 5), simd=simd) for simd in range(2)])
    write_folder(inbox / "past", [Wave(run(*[1] * 10, 5))])

    roclake.ingest(inbox, env={"ROCPROF_MAX_RECORDS": "10"})

    assert roclake.value("SELECT count(*) FROM wave_instructions") == 20
    reason = roclake.value("SELECT reason FROM quarantine")
    assert "11 tokens in one wave are over the 10 record limit" in reason
    assert "ROCPROF_MAX_RECORDS" in reason


@pytest.mark.parametrize(("extra", "status"), [(0, "ingested"), (1, "quarantined")])
def test_the_file_cap_covers_each_wave_file(roclake, inbox, extra, status):
    path = write_folder(inbox) / WAVE
    path.write_bytes(path.read_bytes().ljust(2**20 + extra))
    [capture] = roclake.ingest(inbox, env={"ROCPROF_MAX_FILE_MIB": "1"})["captures"]
    assert capture["status"] == status


def test_clock_pairs_past_their_limit_are_left_out_with_a_warning(inbox):
    folder = write_sidecars(write_folder(inbox))
    assert len(read(folder, traces={"max_clock_pairs": 2}).rows("trace_clocks")) == 2
    past = read(folder, traces={"max_clock_pairs": 1})
    assert "trace_clocks" not in past.batches
    assert "2 clock pairs are over" in past.capture.warnings[0]


def test_snapshots_are_capped_in_number_and_size_and_stay_inside_the_folder(inbox):
    folder = write_folder(inbox)
    copies = {"at": "source_0_at", "past": "source_1_past", "out": "../source_2_out"}
    write_json(folder / "snapshots.json", {"/": {"..": copies}})
    for name, size in zip(copies.values(), (2**21, 2**21 + 1, 1), strict=True):
        (folder / name).write_text("x" * size)

    found = read(inbox, traces={"max_snapshots": 3})

    kept = {row["path"]: row["text"] and len(row["text"]) for row in found.rows("source_files")}
    assert kept == {"/../at": 2**21, "/../past": None, "/../out": None}
    with pytest.raises(CaptureRefused, match="3 source snapshots are over the 2 limit"):
        read(inbox, traces={"max_snapshots": 2})


def test_a_trace_links_to_its_own_processs_dispatch_whichever_comes_first(roclake, inbox):
    write_folder(inbox / "job", dispatch=2)
    write_folder(inbox / "job without a kernel trace", dispatch=2)
    roclake.ingest(inbox)
    Process(inbox / "job" / "host", "382").kernels(["fill", Kernel("axpy", duration=777)])
    Process(inbox / "job" / "host", "383").kernels(["axpy", "fill"])
    Process(inbox / "other job").kernels(["fill", "axpy"])
    roclake.ingest(inbox)

    links = roclake.rows(
        "SELECT parse_filename(source) AS name, dispatch_duration_ns FROM traces "
        "LEFT JOIN captures ON captures.capture_id = dispatch_capture_id ORDER BY 2"
    )
    assert [tuple(link.values()) for link in links] == [("382_kernel_trace.csv", 777), (None, None)]


def test_of_ranks_that_ran_the_same_kernel_only_the_raw_files_tell_which_was_traced(roclake, inbox):
    for job in ("with", "without"):
        write_folder(inbox / job)
        for pid in (382, 383):
            Process(inbox / job / "host", str(pid)).kernels([Kernel("axpy", duration=pid)])
    write_raw(inbox / "with" / "host", prefix="383")
    roclake.ingest(inbox)
    assert roclake.column("SELECT dispatch_duration_ns FROM traces ORDER BY 1") == [383, None]
