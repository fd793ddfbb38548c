import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from pipeline.api.ingest import validate
from pipeline.model.settings import Settings
from tests.support.rocprofv3 import write_kernel_trace


def as_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, data in members.items():
            bundle.writestr(name, data)
    return buffer.getvalue()


def as_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as bundle:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            bundle.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


NAME = "run/out_kernel_trace.csv"
PACKINGS = {
    "out_kernel_trace.csv.gz": gzip.compress,
    "OUT_KERNEL_TRACE.CSV.ZST": zstandard.compress,
    "out_kernel_trace.csv.xz": lzma.compress,
    "trace": bz2.compress,
    "run.ZIP": lambda data: as_zip({NAME: data, "__MACOSX/run/._out_kernel_trace.csv": b"x"}),
    "run.tar": lambda data: as_tar({f"./{NAME}": data, "run/latest": "out_kernel_trace.csv"}),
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
    gib = (len(trace) + 2) / 2**30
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
