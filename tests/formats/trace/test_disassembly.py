import json
import os

import pytest

from roclake.formats.reader import LocalFile
from roclake.formats.trace.disassembly.code_objects import CodeObjects
from roclake.formats.trace.disassembly.listings import read_listing
from roclake.formats.trace.disassembly.objdump import find_objdump
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused
from tests.support.att_tokens import LOAD_ADDRESS, decode_file, launched, limits
from tests.support.code_objects import KERNEL, assemble


def local(path):
    return LocalFile(str(path), path.name, path, None)


def code_objects(path, objdump="llvm-objdump", **bounds):
    return CodeObjects({1: local(path)}, str(objdump), limits(**bounds))


def script(path, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return assemble(KERNEL, tmp_path_factory.mktemp("code objects") / "-kernel.out")


def test_a_function_comes_with_sizes_offsets_and_source_lines(elf):
    objects = code_objects(elf)

    code = objects.code(1, 0x100C)

    assert code.address.tolist() == [0x1000, 0x1008, 0x100C, 0x1014, 0x1018, 0x101C]
    assert code.size.tolist() == [8, 4, 8, 4, 4, 4]
    assert code.text[3] == "s_cbranch_scc1 65533"
    assert [int(source.rpartition("kernel.s:")[2]) for source in code.source] == [
        6,
        7,
        9,
        10,
        11,
        12,
    ]
    assert set(code.function) == {"axpy(float*)"}
    assert objects.code(1, 0x1000) is code
    assert objects.warnings == []


def test_a_function_with_no_size_runs_to_the_next(elf):
    code = code_objects(elf).code(1, 0x1028)

    assert list(code.text) == ["ds_read_b32 v0, v1", "s_setpc_b64 s[30:31]"]
    assert code.function[0] == "helper"


@pytest.mark.parametrize("place", [(1, 0xFFC), (1, 0x1030), (1, 2**64 - 4), (2, 0x1000)])
def test_a_place_outside_the_code_has_none(elf, place):
    assert code_objects(elf).code(*place) is None


def test_a_stripped_object_still_gives_its_kernels_and_the_code_between(tmp_path):
    objects = code_objects(assemble(KERNEL, tmp_path / "stripped.out", strip=True))

    kernel, between = objects.code(1, 0x1000), objects.code(1, 0x1020)

    assert (kernel.function[0], kernel.source[0]) == ("axpy(float*)", None)
    assert (between.function[0], len(between.text)) == (None, 2)


def test_a_trace_is_stitched_through_a_loop_and_a_call_of_a_real_code_object(elf, tmp_path):
    call = [LOAD_ADDRESS + 0x1020, "lds", LOAD_ADDRESS + 0x101C]
    steps = ["smem", "immediate", "valu", "taken", "valu", "not_taken", *call, "message"]
    (tmp_path / "se0.att").write_bytes(bytes(launched().wave(100, steps)))

    decoded = decode_file(tmp_path / "se0.att", code_objects(elf))

    offsets = [address - 0x1000 for address in decoded.waves[0].addresses]
    assert offsets == [0x0, 0x8, 0xC, 0x14, 0xC, 0x14, 0x18, 0x20, 0x28, 0x1C]
    assert decoded.warnings == ""


def for_an_unknown_gpu(data):
    return data[:48] + b"\xfe" + data[49:]


@pytest.mark.parametrize("damage", [lambda data: data[:300], lambda _: b"text", for_an_unknown_gpu])
def test_an_unreadable_object_gives_one_warning(elf, tmp_path, damage):
    (tmp_path / "bad.out").write_bytes(damage(elf.read_bytes()))
    objects = code_objects(tmp_path / "bad.out")

    assert (objects.code(1, 0x1000), objects.code(1, 0x1020)) == (None, None)
    [warning] = objects.warnings
    assert warning.startswith("bad.out: llvm-objdump cannot read it (")
    assert str(tmp_path) not in warning


def test_words_that_do_not_disassemble_are_reported(tmp_path):
    objects = code_objects(assemble(".text\n.long 0xffffffff\ns_endpgm\n", tmp_path / "new.out"))

    assert objects.code(1, 0x1000).text[1] == "s_endpgm"
    assert "does not know 1 words" in objects.warnings[0]


def test_a_function_is_held_to_the_record_cap(elf):
    assert len(code_objects(elf, max_records=6).code(1, 0x1000).text) == 6
    with pytest.raises(CaptureRefused, match="6 instructions of a function"):
        code_objects(elf, max_records=5).code(1, 0x1000)


@pytest.mark.parametrize(
    ("body", "bounds", "reason"),
    [
        ("", {"seconds": 1.5}, "over the 1.5 s limit"),
        ("printf %02000d 0 >&2", {"log_bytes": 1999}, "logged more than the limit of 1999 bytes"),
    ],
)
def test_a_disassembler_that_hangs_or_floods_is_ended(tmp_path, body, bounds, reason):
    stand_in = script(tmp_path / "objdump", f'echo $$ > "{tmp_path}/pid"\n{body}\nexec sleep 600')

    with pytest.raises(CaptureRefused, match=reason):
        code_objects(tmp_path / "any.out", stand_in, **bounds).code(1, 0)

    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.skipif(os.path.exists("/opt/rocm"), reason="that ROCm's program would come first")
def test_the_setting_comes_before_rocm_and_rocm_before_the_newest_on_the_path(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("ROCM_HOME", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_objdump(Settings()) is None

    (tmp_path / "llvm-objdump").symlink_to(script(tmp_path / "llvm-objdump-9"))
    newest = script(tmp_path / "llvm-objdump-22")
    assert find_objdump(Settings()) == str(newest)

    in_rocm = script(tmp_path / "rocm/llvm/bin/llvm-objdump")
    assert find_objdump(Settings()) == str(in_rocm)
    assert find_objdump(Settings(traces={"objdump": str(newest)})) == str(newest)
    assert find_objdump(Settings(traces={"objdump": "/nowhere"})) is None


STATISTICS = """\
"CodeObj","Vaddr","Instruction","Hitcount","Latency","Stall","Idle","Source"
2,256,"; _Z1kv",0,0,0,0,"k()"
2,256,"s_load_dword s0, s[0:1], 0x0",4,16,0,0,"k.hip:3"
2,264,"s_endpgm",4,80,0,0,""
"""
CODE_JSON = {
    "code": [
        ["; _Z1kv", 0, 0, "k()", 2, 256, 0, 0, 0, 0],
        ["s_load_dword s0, s[0:1], 0x0", 0, 1, "k.hip:3", 2, 256, 4, 16, 0, 0],
        ["s_endpgm", 0, 2, "", 2, 264, 4, 80, 0, 0],
    ]
}
HEADER, *ROWS = STATISTICS.splitlines(keepends=True)


@pytest.mark.parametrize(
    "content",
    [
        STATISTICS.encode(),
        STATISTICS.replace("\n", "\r\n").encode("utf-8-sig"),
        STATISTICS.encode("utf-16"),
        "".join([HEADER, *reversed(ROWS)]).encode(),
        json.dumps(CODE_JSON).encode(),
        ("\n" + json.dumps(CODE_JSON, indent=2)).encode("utf-16"),
    ],
)
def test_a_listing_reads_alike_in_either_form_however_it_was_saved(tmp_path, content):
    (tmp_path / "listing").write_bytes(content)

    [(code_object_id, code)] = read_listing(local(tmp_path / "listing"), Caps()).items()

    assert (code_object_id, code.address.tolist(), code.size.tolist()) == (2, [256, 264], [8, 4])
    assert list(code.text) == ["s_load_dword s0, s[0:1], 0x0", "s_endpgm"]
    assert (list(code.source), list(code.function)) == (["k.hip:3", None], ["k()", "k()"])


def test_a_statistics_row_with_no_address_is_refused(tmp_path):
    (tmp_path / "stats.csv").write_text(STATISTICS.replace("2,264", "2,"))

    with pytest.raises(CaptureRefused, match=r"stats\.csv: a row lacks"):
        read_listing(local(tmp_path / "stats.csv"), Caps())
