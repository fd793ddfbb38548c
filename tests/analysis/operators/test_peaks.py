"""Peaks against published figures, and what overrides them."""

import shutil

import pytest

from roclake.analysis.peaks import peaks_of
from roclake.formats.registry import readers
from roclake.settings import Settings
from tests.support.reading import read_folder


@pytest.mark.parametrize(
    ("device", "tflops", "gbps"),
    [
        (("AMD Instinct MI300X", None, None), 1307.4, 5300),
        (("AMD Instinct MI355X", "gfx950", 256), 2516.6, 8000),
        (("AMD Instinct MI250X/MI250", "gfx90a", 110), 191.5, 1638.4),
        (("gfx90a", "gfx90a", 104), 181.0, 1638.4),
        (("NVIDIA H100 80GB HBM3", "sm_90", 132), 989.4, 3350),
        # Two models fit, and only what they share is known.
        (("gfx942", "gfx942", 304), 1307.4, None),
        (("gfx950", "gfx950", 256), None, 8000),
        # A partition, a model that is not listed, and no model.
        (("AMD Instinct MI300X", "gfx942", 38), None, None),
        (("NVIDIA H200", "sm_90", 132), None, None),
        ((None, None, None), None, None),
    ],
)
def test_datasheet_peaks(device, tflops, gbps):
    peaks = peaks_of(*device, Settings()).datasheet
    found = [
        peaks[r].per_second / unit if r in peaks else None
        for r, unit in [("bf16", 1e12), ("hbm", 1e9)]
    ]
    assert found == pytest.approx([tflops, gbps], abs=0.05)


def read_compute(folder):
    [read] = read_folder(folder, [readers()["rocprof-compute"]])
    return read.capture


def test_a_captures_own_peaks_win_over_the_settings_and_the_table(shared):
    details = read_compute(shared / "workloads/mi200-vcopy-roofline").facts.details
    settings = Settings(analysis={"achievable_peaks": {"gfx90a": {"hbm": 1000, "fp8": 5}}})
    peaks = peaks_of("gfx90a", "gfx90a", 104, settings, details).achievable
    assert peaks["hbm"] == (pytest.approx(1388.7948e9), "roofline.csv")
    assert peaks["bf16"] == (pytest.approx(170487.92e9), "roofline.csv")
    assert peaks["fp8"] == (5e12, "settings")


@pytest.mark.parametrize("text", ["", "device,HBMBw\n0,fast\n", "\0\1\2"])
def test_a_damaged_roofline_file_costs_only_its_peaks(shared, tmp_path, text):
    folder = shutil.copytree(
        shared / "workloads/mi200-vcopy-roofline",
        tmp_path / "run",
        ignore=lambda *_: ["roofline.csv"],
    )
    folder.chmod(0o755)
    (folder / "roofline.csv").write_text(text)
    capture = read_compute(folder)
    assert not any(key.startswith("roofline") for key in capture.facts.details)
    assert any("roofline.csv" in warning for warning in capture.warnings)
