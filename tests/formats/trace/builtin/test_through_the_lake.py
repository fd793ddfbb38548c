import json
import shutil

from roclake import Lake
from tests.support import raw_twins
from tests.support.att_tokens import launched
from tests.support.code_objects import KERNEL, assemble

BUILTIN = {"ROCLAKE_DECODER": "builtin"}
WAVE = "dispatch_id, shader_engine, cu, simd, slot, begin_cycle"
OF_WAVES = "JOIN waves w USING (capture_id, wave_id) JOIN traces USING (capture_id)"
COMPARED = {
    "waves": f"SELECT {WAVE}, end_cycle, instructions FROM waves JOIN traces USING (capture_id)",
    "occupancy": "SELECT dispatch_id, shader_engine, cu, simd, slot, cycle, is_start "
    "FROM occupancy JOIN traces USING (capture_id)",
    "instructions": f"SELECT {WAVE}, i.* EXCLUDE (capture_id, wave_id) "
    f"FROM wave_instructions i {OF_WAVES}",
    "states": f"SELECT {WAVE}, s.* EXCLUDE (capture_id, wave_id) "
    f"FROM wave_states s {OF_WAVES} WHERE s.duration_cycles > 0",
    "statistics": "SELECT dispatch_id, code_object_id, address, instruction, source, hitcount, "
    "latency, stall, idle FROM instruction_stats JOIN traces USING (capture_id)",
}


def test_nightly_gives_the_same_lake_from_raw_traces_as_from_their_folders(
    roclake, lake, inbox, shared, prefect_home, tmp_path
):
    for name in raw_twins.NAMES:
        raw_twins.write_raw_twin(shared, name, inbox / name)
    decoded = Lake(tmp_path / "decoded")
    decoded.ingest(*(raw_twins.decoded_twin(shared, name) for name in raw_twins.NAMES), workers=0)

    env = BUILTIN | {"PREFECT_HOME": str(prefect_home())}
    result = roclake.run("nightly", inbox, "--settle", 0, "--workers", 0, env=env)

    assert result.returncode == 0, result.stderr
    assert roclake.column("SELECT decoder FROM traces") == ["builtin"] * 3
    rows = {}
    for subject, query in COMPARED.items():
        ours, theirs = (side.sql(f"{query} ORDER BY ALL") for side in (lake, decoded))
        assert ours.equals(theirs), subject
        rows[subject] = len(ours)
    expected = json.loads((shared / "captures/att-raw/expected.json").read_text())
    assert [rows["waves"], rows["instructions"], rows["occupancy"]] == [
        sum(expected[name][figure] for name in raw_twins.NAMES)
        for figure in ("waves", "wave_instructions", "occupancy_events")
    ]


def test_rdna_traces_give_occupancy_and_say_what_is_missing(roclake, shared):
    roclake.ingest(*(shared / "captures/att-raw").glob("gfx1*"), env=BUILTIN)

    assert roclake.column("SELECT count(*) FROM occupancy GROUP BY capture_id") == [2048, 2048]
    evidence = roclake.rows("SELECT collected, note FROM evidence WHERE kind = 'wave_instructions'")
    assert [row["collected"] for row in evidence] == [False, False]
    assert all("instructions were not decoded" in row["note"].lower() for row in evidence)


def test_a_capture_gains_its_addresses_when_a_disassembler_appears(roclake, inbox, tmp_path):
    steps = ["smem", "immediate", "valu", "taken", "valu"]
    (inbox / "7_1_shader_engine_0_1.att").write_bytes(bytes(launched().wave(100, steps)))
    assemble(KERNEL, inbox / "7_gfx90a_code_object_id_1.out")
    objdump, config = tmp_path / "llvm-objdump", tmp_path / "settings.toml"
    config.write_text(f'[traces]\nobjdump = "{objdump}"\n')
    addresses = "SELECT address FROM wave_instructions ORDER BY position"

    roclake.ingest(inbox, "--config", config, env=BUILTIN)

    assert roclake.column(addresses) == [None] * 5
    assert "llvm-objdump was not found" in str(roclake.value("SELECT warnings FROM captures"))

    objdump.symlink_to(shutil.which("llvm-objdump"))
    roclake.ingest(inbox, "--config", config, env=BUILTIN)

    assert roclake.column(addresses) == [0x1000, 0x1008, 0x100C, 0x1014, 0x100C]
    assert roclake.column("SELECT kernel_name FROM traces") == ["axpy(float*)"]
