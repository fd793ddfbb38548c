"""Raw traces with no manifest: their names, their headers, and their disassembly."""

import gzip
import struct

import pytest

from roclake.formats.trace import READERS, names
from roclake.formats.trace.amd.locate import find_library
from roclake.formats.trace.decoder import gfxip_of
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused
from tests.support.att_tokens import RdnaTrace
from tests.support.code_objects import KERNEL, assemble
from tests.support.reading import read_folder
from tests.support.stand_in import stand_in, using
from tests.support.traces import (
    GFX9_HEADER,
    stand_in_trace,
    write_code,
    write_folder,
    write_raw,
    write_sidecars,
)


def read(folder):
    return read_folder(folder, READERS, Settings(decoder_lib=str(stand_in())))


@pytest.mark.parametrize(
    ("head", "gfxip"),
    [
        (GFX9_HEADER, 9),
        (struct.pack("<Q", 0x1FA000), 9),
        (struct.pack("<Q", 0x68900191), 11),
        (struct.pack("<Q", 0x0913100868700211), 12),
        (struct.pack("<Q", 0x1F8011 | 1 << 33), None),
        (b'{"code":[]}', None),
        (bytes(8), None),
        (GFX9_HEADER[:7], None),
    ],
)
def test_a_header_gives_the_generation_or_shows_that_it_is_no_trace(head, gfxip):
    assert gfxip_of(head) == gfxip


def test_names_are_parsed_from_the_right():
    name = names.raw_name("run_2_shader_engine_1_1_26423_shader_engine_3_40.att")
    assert name == names.RawName("run_2_shader_engine_1_1", "26423", 3, 40)
    loaded = names.code_object_name("gfx942_run_7_gfx90a_code_object_id_12.out")
    assert loaded == names.CodeObjectName("gfx942_run_7", "gfx90a", 12)


def test_files_are_grouped_by_process_and_dispatch(inbox):
    for prefix, dispatch, engine in (("1", 1, 0), ("1", 1, 3), ("1", 2, 0), ("2", 1, 1)):
        write_raw(inbox, prefix=prefix, dispatch=dispatch, engine=engine)

    found = [
        (
            r.capture.facts.pid,
            r.capture.facts.details["dispatch_id"],
            r.column("waves", "shader_engine"),
        )
        for r in read(inbox)
    ]

    assert found == [(1, "1", [0, 3]), (1, "2", [0]), (2, "1", [1])]


def test_text_named_like_a_trace_never_reaches_a_decoder(inbox):
    write_raw(inbox, b'{"this": "passes as gfx12"}')
    with pytest.raises(CaptureRefused, match="does not start with the header of a thread trace"):
        read(inbox)


def test_an_engine_with_a_bare_header_is_a_warning_unless_all_are(inbox):
    write_raw(inbox, GFX9_HEADER)
    with pytest.raises(CaptureRefused, match="too short to hold a trace"):
        read(inbox)
    write_raw(inbox, engine=1)
    [found] = read(inbox)
    assert "engine_0_1.att is too short" in found.capture.warnings[0]


def test_a_folder_stripped_of_its_waves_is_the_raw_files_disassembly(inbox):
    write_raw(inbox / "host")
    (write_folder(inbox) / "se0_sm0_sl0_wv0.json").unlink()

    [found] = read(inbox)

    assert found.capture.facts.details["decoder"] == "amd"
    assert found.column("wave_instructions", "address") == [0x100, 0x104, 0x108, 0x10C, 0x110]
    assert not found.capture.provisional


def test_a_trace_with_no_disassembly_is_upgraded_when_one_appears(roclake, inbox):
    write_raw(inbox)
    [first] = roclake.ingest(inbox, env=using())["captures"]
    assert roclake.value("SELECT count(*) - count(address) FROM wave_instructions") == 5
    assert "known address" in roclake("hotspots", first["capture_id"]).stderr

    write_code(inbox)
    roclake.ingest(inbox, env=using())

    expected = {"capture_id": first["capture_id"], "revision": 2}
    assert roclake.rows("SELECT capture_id, revision FROM captures") == [expected]
    assert roclake.value("SELECT sum(hitcount) FROM instruction_stats") == 5


def test_with_no_decoder_a_trace_is_deferred_until_there_is_one(roclake, inbox):
    write_raw(inbox)
    library = inbox.parent / "librocprof-trace-decoder.so"
    env = {"ROCLAKE_DECODER": "amd", "ROCLAKE_DECODER_LIB": str(library)}

    [missing] = roclake.ingest(inbox, env=env)["captures"]
    library.write_text("not a library")
    [broken] = roclake.ingest(inbox, env=env)["captures"]
    library.write_bytes(stand_in().read_bytes())
    [loaded] = roclake.ingest(inbox, env=env)["captures"]

    assert [c["status"] for c in (missing, broken, loaded)] == ["deferred", "deferred", "ingested"]
    assert "Install ROCm 7.13 or later" in missing["reason"]
    assert "does not load" in broken["reason"]


def test_the_library_is_looked_for_in_amds_order(tmp_path, monkeypatch):
    variables = ("ROCPROF_TRACE_DECODER_LIB", "LD_LIBRARY_PATH", "ROCM_HOME", "ROCM_PATH")
    files = [tmp_path / name / "lib" / "librocprof-trace-decoder.so.0.1" for name in variables]
    files.append(tmp_path / "_rocm_sdk_core" / "lib" / "librocprof-trace-decoder.so")
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    (tmp_path / "_rocm_sdk_core" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    values = (files[0], f"{tmp_path}:{files[1].parent}", *(file.parents[1] for file in files[2:4]))
    for variable, value in zip(variables, values, strict=True):
        monkeypatch.setenv(variable, str(value))

    assert find_library(Settings(decoder_lib=str(files[3]))) == files[3]
    for variable, file in zip(variables, files, strict=False):
        assert find_library(Settings()) == file
        monkeypatch.delenv(variable)
    assert find_library(Settings()) == files[-1]


def test_amds_decoder_reads_a_code_object_once_a_disassembler_appears(roclake, inbox, tmp_path):
    write_raw(inbox, stand_in_trace("enter", 0x1000))
    assemble(KERNEL, inbox / "382_gfx90a_code_object_id_3.out")
    config = tmp_path / "settings.toml"
    config.write_text('[traces]\nobjdump = "/none/llvm-objdump"\n')
    ran = "SELECT instruction FROM instruction_stats WHERE hitcount > 0 ORDER BY address"

    roclake.ingest(inbox, "--config", config, env=using())
    assert "llvm-objdump was not found" in roclake.value("SELECT warnings[1] FROM captures")
    roclake.ingest(inbox, env=using())

    assert roclake.column(ran)[2:4] == ["v_add_f32_e32 v0, 0x3dcccccd, v2", "s_cbranch_scc1 65533"]
    query = "SELECT kernel_name, arch, revision FROM traces JOIN captures USING (capture_id)"
    assert roclake.rows(query) == [{"kernel_name": "axpy(float*)", "arch": "gfx90a", "revision": 2}]


def test_auto_gives_a_library_that_it_finds_only_what_the_built_in_decoder_cannot_read(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in().parent))
    write_raw(tmp_path / "gfx9", GFX9_HEADER + bytes(8))
    write_raw(tmp_path / "gfx12", bytes(RdnaTrace(12))[:8] + stand_in_trace()[8:])

    def decoder(folder, **settings):
        [found] = read_folder(tmp_path / folder, READERS, Settings(**settings))
        return found.capture.facts.details["decoder"]

    assert (decoder("gfx9"), decoder("gfx12")) == ("builtin", "amd")
    write_raw(tmp_path / "chosen")
    assert decoder("chosen", decoder="amd") == "amd"


def test_auto_falls_back_when_the_library_that_it_finds_does_not_load(tmp_path, inbox, monkeypatch):
    (tmp_path / "librocprof-trace-decoder.so").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    write_raw(inbox, bytes(RdnaTrace(12).start(1, 4).end(9, 4)))

    [found] = read_folder(inbox, READERS)

    assert found.capture.facts.details["decoder"] == "builtin"
    assert "does not load" in found.capture.warnings[0]


@pytest.mark.parametrize("ending", ["", ".ATT", ".bin", ".att.bin"])
def test_a_trace_keeps_its_place_under_another_ending(inbox, ending):
    trace = write_raw(inbox, engine=3)
    trace.rename(trace.with_suffix(ending))
    (inbox / "weights.bin").write_bytes(stand_in_trace())

    [found] = read(inbox)

    assert (found.capture.facts.pid, found.column("waves", "shader_engine")) == (382, [3])


def test_a_listing_in_upper_case_is_used(roclake, inbox):
    write_raw(inbox)
    write_code(inbox)
    (inbox / "CODE.JSON.gz").write_bytes(gzip.compress((inbox / "code.json").read_bytes()))
    (inbox / "code.json").unlink()
    roclake.ingest(inbox, env=using())
    assert roclake.value("SELECT count(address) FROM wave_instructions") == 5


def test_a_decoded_folder_in_upper_case_is_the_same_capture(inbox):
    write_raw(inbox)
    folder = write_folder(inbox)
    write_sidecars(folder)
    [lower, _] = read(inbox)
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.upper()))

    [upper, _] = read(inbox)

    assert upper.capture.warnings == lower.capture.warnings
    assert upper.batches == lower.batches
