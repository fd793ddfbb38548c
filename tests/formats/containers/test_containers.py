import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import tracemalloc

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from roclake.api.ingest import validate
from roclake.formats.compression import decompressing
from roclake.settings import Settings
from tests.support.containers import as_tar, as_v7_tar, as_zip
from tests.support.rocprofv3 import Process, write_kernel_trace

NAME = "run/out_kernel_trace.csv"
PACKINGS = {
    "out_kernel_trace.csv.gz": gzip.compress,
    "OUT_KERNEL_TRACE.CSV.ZST": zstandard.compress,
    "out_kernel_trace.csv.xz": lzma.compress,
    "trace": bz2.compress,
    "out_kernel_trace.csv.zip": lambda data: as_zip({"out_kernel_trace.csv": data}),
    "out_kernel_trace.ZIP": lambda data: as_zip(
        {"out_kernel_trace.csv": gzip.compress(data), "__MACOSX/._x": b"x"}
    ),
    "run.tar.zip": lambda data: as_zip({"run.tar": as_tar({NAME: data})}),
    "v7.tgz": lambda data: gzip.compress(as_v7_tar(NAME, data)),
    "run.ZIP": lambda data: as_zip({NAME: data, "__MACOSX/run/._out_kernel_trace.csv": b"x"}),
    "run.tar": lambda data: as_tar({f"./{NAME}": data, "latest": "run"}),
    "run.tgz": lambda data: gzip.compress(as_tar({NAME: data})),
    "run.tar.zst": lambda data: zstandard.compress(as_tar({NAME: data})),
    "nested": lambda data: as_zip({"inner.tar": as_tar({f"{NAME}.gz": gzip.compress(data)})}),
}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write_kernel_trace(tmp_path_factory.mktemp("plain"), ["a", "b", "c"]).read_bytes()


def check(folder, **caps):
    return validate([folder], Settings(workers=0, caps=caps)).captures


@pytest.mark.parametrize("name", PACKINGS)
def test_a_packed_capture_is_the_plain_one(inbox, trace, name):
    (inbox / name).write_bytes(PACKINGS[name](trace))
    (inbox / "plain").mkdir()
    (inbox / "plain" / "out_kernel_trace.csv").write_bytes(trace)

    one, other = check(inbox)

    assert (one.status, one.rows) == (other.status, other.rows) == ("valid", {"dispatches": 3})
    assert one.capture_id == other.capture_id


@pytest.mark.parametrize("name", PACKINGS)
@pytest.mark.parametrize(("extra", "status"), [(0, "valid"), (1, "quarantined")])
def test_the_file_cap_counts_unpacked_bytes(inbox, trace, name, extra, status):
    (inbox / name).write_bytes(PACKINGS[name](trace.ljust(2**20 + extra, b"\n")))
    [outcome] = check(inbox, max_file_mib=1)
    assert outcome.status == status
    assert ("ROCPROF_MAX_FILE_MIB" in (outcome.reason or "")) == bool(extra)


@pytest.mark.parametrize("name", [name for name in PACKINGS if name != "trace"])
def test_r14_a_cut_container_is_refused(inbox, trace, name):
    packed = PACKINGS[name](trace)
    (inbox / name).write_bytes(packed[:1600] if name == "run.tar" else packed[:-6])
    [outcome] = check(inbox)
    assert outcome.status == "quarantined"
    assert "cut short or damaged" in outcome.reason


def test_a_bundle_holds_several_captures_and_their_labels(roclake, inbox, tmp_path, trace):
    other = write_kernel_trace(tmp_path / "other").read_bytes()
    members = {"a/k.csv": trace, "a/roclake.toml": b'workload = "inner"', "b/k.csv": other}
    (inbox / "night.zip").write_bytes(as_zip(members | {"c/k.csv": other[:-9]}))
    (inbox / "roclake.toml").write_text('workload = "outer"')
    (inbox / "code.tar").write_bytes(as_tar({"main.py": b"print()"}))

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"], report["ignored"]) == (2, 1, 1)
    assert roclake.column("SELECT workload FROM captures ORDER BY source") == ["inner", "outer"]
    [raw] = (roclake.lake / "raw").iterdir()
    assert zstandard.open(raw).read() == (inbox / "night.zip").read_bytes()


@pytest.mark.parametrize("pack", [as_zip, as_tar])
@pytest.mark.parametrize("name", ["../x.csv", "/abs/x.csv", "a/../../x.csv", "..\\x.csv"])
def test_a_member_that_escapes_refuses_the_bundle(inbox, trace, pack, name):
    (inbox / "bundle").write_bytes(pack({NAME: trace, name: trace}))
    [outcome] = check(inbox)
    assert "escapes its folder" in outcome.reason


def test_a_link_that_escapes_refuses_the_bundle(inbox, trace):
    (inbox / "bundle").write_bytes(as_tar({NAME: trace, "run/x.csv": "../../x.csv"}))
    assert "link that escapes" in check(inbox)[0].reason


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_member_count_and_total_size_are_capped_inclusively(inbox, trace, pack):
    (inbox / "bundle").write_bytes(pack({NAME: trace, "a.log": b"1", "b.log": b"2"}))
    gib = len(trace) / 2**30  # the logs stay packed
    assert check(inbox, max_source_files=3, max_source_gib=gib)[0].status == "valid"
    assert "3 files are over the limit of 2" in check(inbox, max_source_files=2)[0].reason
    assert "max_source_gib" in check(inbox, max_source_gib=gib - 2**-30)[0].reason


def test_nesting_is_capped_inclusively(inbox, trace):
    (inbox / "nested").write_bytes(PACKINGS["nested"](trace))
    assert check(inbox, max_nesting=3)[0].status == "valid"
    assert "3 layers of packing are over the limit of 2" in check(inbox, max_nesting=2)[0].reason


@given(st.sampled_from(sorted(set(PACKINGS) - {"run.tar"})), st.integers(0), st.integers(0, 7))
def test_a_flipped_bit_never_defers_or_shortens_a_capture(tmp_path_factory, trace, name, at, bit):
    folder, packed = tmp_path_factory.mktemp("flipped"), bytearray(PACKINGS[name](trace))
    packed[at % len(packed)] ^= 1 << bit
    (folder / name).write_bytes(packed)
    for outcome in check(folder):
        assert outcome.status == "quarantined" or outcome.rows == {"dispatches": 3}


@pytest.mark.parametrize("name", ["run.ZIP", "out_kernel_trace.csv.zip"])
def test_a_zip_that_lost_bytes_in_the_middle_is_refused_and_not_deferred(inbox, trace, name):
    packed = PACKINGS[name](trace)
    (inbox / name).write_bytes(packed[:80] + packed[100:])
    [outcome] = check(inbox)
    assert outcome.status == "quarantined"
    assert "its directory points outside the file" in outcome.reason


@pytest.mark.parametrize(
    ("size", "reason"),
    [(512, "extended header is malformed"), (2**32, "header of 4294967296 bytes")],
)
def test_a_damaged_extended_header_of_a_tar_is_damage(inbox, trace, size, reason):
    header = tarfile.TarInfo("PaxHeader")
    header.type, header.size = tarfile.XHDTYPE, size
    record = (b"%d path=x\n" % 2**63).ljust(512, b"\0")
    (inbox / "run.tar").write_bytes(header.tobuf() + record + as_tar({NAME: trace}))
    [outcome] = check(inbox)
    assert "packing is cut short or damaged" in outcome.reason
    assert reason in outcome.reason


def test_a_zip_member_with_no_name_is_damage(inbox, trace):
    packed = as_zip({NAME: trace})
    (inbox / "run.zip").write_bytes(packed.replace(NAME.encode(), bytes(len(NAME))))
    [outcome] = check(inbox)
    assert "a member has no name" in outcome.reason


@pytest.mark.parametrize("content", [b"", b"<html>403 Forbidden</html>"])
def test_a_failed_download_of_a_zip_or_tar_is_refused_and_nothing_else(inbox, content):
    for name in ("a.zip", "b.tar.gz", "c.tgz"):
        (inbox / name).write_bytes(content)
    (inbox / "checkpoint.tar").write_bytes(pickle.dumps({"epoch": 3}, protocol=2))
    (inbox / "nothing.zip").write_bytes(as_zip({}))
    (inbox / "nothing.tar.gz").write_bytes(gzip.compress(as_tar({})))
    reasons = [outcome.reason for outcome in check(inbox)]
    assert len(reasons) == 3
    assert all("named like a zip or tar" in reason for reason in reasons)


def test_damaged_zstd_leaves_no_buffer_behind(trace):
    cut = zstandard.compress(trace)[:-6]
    tracemalloc.start()
    try:
        with pytest.raises(OSError, match="Truncated"):
            decompressing(io.BytesIO(cut), cut).read(2**20)
        assert tracemalloc.get_traced_memory()[0] < 2**19
    finally:
        tracemalloc.stop()


def two_processes(folder):
    """Their files by name, less the second's agents, which are the same as the first's."""
    Process(folder, "1").agents()
    Process(folder, "1").kernels(["a"])
    Process(folder, "2").kernels(["b"])
    return {f"run/{path.name}": path.read_bytes() for path in folder.iterdir()}


LINKED = {
    "hard": lambda files: as_tar(
        files | {"run/2_agent_info.csv": "./run/1_agent_info.csv"}, tarfile.LNKTYPE
    ),
    "before its file": lambda files: as_tar({"run/2_agent_info.csv": "1_agent_info.csv"} | files),
    "in a zip": lambda files: as_zip({"run/2_agent_info.csv": "1_agent_info.csv"} | files),
    "through others": lambda files: as_tar(
        files | {"run/2_agent_info.csv": "../a", "a": "latest/1_agent_info.csv", "latest": "run"}
    ),
}


@pytest.mark.parametrize("link", LINKED)
def test_a_link_in_a_bundle_is_its_file(inbox, tmp_path, link):
    (inbox / "bundle").write_bytes(LINKED[link](two_processes(tmp_path / "plain")))
    assert [outcome.rows for outcome in check(inbox)] == [{"agents": 3, "dispatches": 1}] * 2


def test_a_link_counts_against_the_caps_like_its_file(inbox, tmp_path):
    files = two_processes(tmp_path / "plain")
    (inbox / "bundle").write_bytes(LINKED["hard"](files))
    gib = (sum(map(len, files.values())) + len(files["run/1_agent_info.csv"])) / 2**30
    assert check(inbox, max_source_files=4, max_source_gib=gib)[0].status == "valid"
    assert "4 files are over" in check(inbox, max_source_files=3)[0].reason
    assert "max_source_gib" in check(inbox, max_source_gib=gib - 2**-30)[0].reason


def test_a_second_name_for_a_packed_capture_is_a_duplicate(roclake, inbox, trace):
    (inbox / "bundle").write_bytes(as_tar({NAME: trace, "run/latest": "out_kernel_trace.csv"}))
    report = roclake.ingest(inbox)
    assert (report["ingested"], report["duplicate"], report["quarantined"]) == (1, 1, 0)


def test_a_link_that_leads_nowhere_is_refused_only_if_it_could_be_a_capture(inbox, trace):
    harmless = {
        "compile_commands.json": "build/compile_commands.json",
        "log": "gone.log",
        "a": "b",
        "b": "a",
    }
    lost = {"run/x.db": "gone.db", "run/loop_kernel_trace.csv": "../a"}
    (inbox / "bundle").write_bytes(as_tar({NAME: trace} | harmless | lost))

    loop, sound, dangling = check(inbox)

    assert sound.status == "valid"
    assert "run/x.db: it is a link to a file that was not packed" in dangling.reason
    assert "tar -h" in loop.reason


@pytest.mark.parametrize("target", ["/scratch/node-b", "../../node-b"])
@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda files: as_tar(files, tarfile.LNKTYPE)])
def test_a_link_out_of_its_bundle_is_refused_since_it_may_stand_for_a_folder(
    inbox, trace, pack, target
):
    (inbox / "bundle").write_bytes(pack({NAME: trace, "run/node-b": target}))
    [outcome] = check(inbox)
    assert "'run/node-b' is a link that escapes" in outcome.reason


@pytest.mark.parametrize("ending", [".csv.zip", ".zip"])
def test_files_zipped_one_by_one_are_still_one_process(roclake, inbox, tmp_path, ending):
    process = Process(tmp_path / "plain")
    for path in (process.agents(), process.kernels(["a"]), process.api_calls(["hipFree"])):
        members = {path.name: path.read_bytes(), f"__MACOSX/._{path.name}": b"x"}
        (inbox / f"{path.stem}{ending}").write_bytes(as_zip(members))
    [plain] = check(tmp_path / "plain")

    [zipped], [again] = (roclake.ingest(inbox)["captures"] for _ in range(2))

    assert zipped["capture_id"] == plain.capture_id
    assert again["reason"] == "unchanged since it was read"
    assert roclake("reingest", plain.capture_id).exit_code == 0
    counts = "(SELECT count(*) FROM agents) AS agents, (SELECT count(*) FROM api_calls) AS calls"
    assert roclake.rows(f"SELECT workload, {counts} FROM captures") == [
        {"workload": "inbox", "agents": 3, "calls": 1}
    ]


def test_zips_that_are_not_named_after_their_file_stay_apart(inbox, tmp_path):
    for day in ("monday", "tuesday"):
        trace = write_kernel_trace(tmp_path / day)
        (inbox / f"{day}.zip").write_bytes(as_zip({trace.name: trace.read_bytes()}))
    assert len({outcome.capture_id for outcome in check(inbox)}) == 2
