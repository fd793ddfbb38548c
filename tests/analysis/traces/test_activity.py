"""The activity summary and occupancy over time, on figures worked out by hand."""

from tests.support.traces import edit_json, write_folder, write_json

NAMES = ["SQ_BUSY_CU_CYCLES", "SQ_VALU_MFMA_BUSY_CYCLES", "SQ_ACTIVE_INST_VALU:0xf"]
NAMES += ["SQ_ACTIVE_INST_LDS", "SQ_ACTIVE_INST_SCA"]
# Compute unit 1 is silent at cycle 200, which means zeros, and reports 2 cycles after unit 0.
SAMPLES = [
    [100, 10, 8, 1, 1, 0, 0],
    [200, 10, 40, 9, 1, 0, 0],
    [300, 10, 0, 2, 1, 0, 0],
    [102, 10, 0, 7, 2, 1, 0],
    [302, 10, 12, 1, 0, 1, 0],
    [104, 6, 0, 0, 0, 0, 1],
]


def with_counters(folder, names=NAMES):
    edit_json(write_folder(folder) / "filenames.json", counter_names=names)
    write_json(next(folder.iterdir()) / "se0_perfcounter.json", {"data": SAMPLES})


def test_each_unit_is_scaled_and_set_against_busy_cycles(roclake, inbox):
    with_counters(inbox)
    roclake.ingest(inbox)

    rows = roclake.rows("SELECT unit, cu, mean_percent, peak_percent FROM activity_summary")

    found = {(row["unit"], row["cu"]): (row["mean_percent"], row["peak_percent"]) for row in rows}
    assert found == {
        ("MFMA", None): (30, 50),
        ("VALU", None): (40, 45),
        ("LDS", None): (20, 30),
        ("SCA", None): (None, None),  # it covers fewer compute units than the busy counter
        ("MFMA", 0): (40, None),
        ("VALU", 0): (40, None),
        ("LDS", 0): (20, None),
        ("SCA", 0): (20, None),
        ("MFMA", 1): (15, None),
        ("VALU", 1): (40, None),
        ("LDS", 1): (20, None),
    }


def test_the_summary_is_refused_past_its_cap_or_without_its_baseline(roclake, inbox, tmp_path):
    with_counters(inbox / "whole")
    with_counters(inbox / "no baseline", NAMES[1:])
    notes = "SELECT note FROM evidence WHERE kind = 'activity_summary' ORDER BY note"
    config = tmp_path / "settings.toml"

    config.write_text("[traces]\nmax_activity_samples = 20\n")
    roclake.ingest(inbox, "--config", config)
    over, without = roclake.column(notes)
    assert "21 counter values are over the activity summary's limit of 20" in over
    assert "SQ_BUSY_CU_CYCLES" in without

    config.write_text("[traces]\nmax_activity_samples = 21\n")
    roclake("publish", "--config", config)
    assert roclake.value("SELECT count(*) FROM activity_summary") == 11


def test_occupancy_over_time_counts_resident_waves_per_engine(roclake, inbox):
    whole = [[10, 0, 0, 0, 1, 1], [10, 1, 0, 0, 1, 1], [30, 0, 0, 0, 0, 1], [50, 1, 0, 0, 0, 1]]
    begun_late = [[5, 0, 0, 1, 1, 1], [20, 0, 0, 0, 0, 1], [40, 0, 0, 1, 0, 1]]
    edit_json(write_folder(inbox) / "occupancy.json", **{"0": whole, "1": begun_late})
    roclake.ingest(inbox)

    rows = roclake.rows("SELECT shader_engine, cycle, waves FROM occupancy_timeline ORDER BY ALL")

    steps = [(0, 10, 2), (0, 30, 1), (0, 50, 0), (1, 5, 2), (1, 20, 1), (1, 40, 0)]
    assert [tuple(row.values()) for row in rows] == steps
    assert "1 wave starts or ends have no partner" in roclake.value(
        "SELECT warnings[1] FROM captures"
    )
