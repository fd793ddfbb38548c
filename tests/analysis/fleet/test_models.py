import json
import random

import pytest

from roclake.analysis.gpu_models import model_name
from tests.support import other_profilers
from tests.support.fleet import Fleet, night_of, write_capture

MI300X, MI325X, MI250X = (f"AMD Instinct {name}" for name in ("MI300X", "MI325X", "MI250X"))
GPUS = {
    "x": {"model": MI300X, "arch": "gfx942"},
    "y": {"model": MI325X, "arch": "gfx942"},
    "o": {"model": MI250X, "arch": "gfx90a"},
    "a": {"model": "gfx942", "arch": "gfx942"},
    "-": {"model": None},
    "l": {"model": None, "labels": {"gpu_model": "mi250x"}},
    "b": {"model": MI250X, "arch": "gfx90a", "labels": {"baseline": "false"}},
    "f": {"model": None, "labels": {"gpu_model": "MI300"}},
    "w": {"model": MI300X, "arch": "gfx942", "labels": {"gpu_model": "MI325X"}},
}


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("AMD Instinct MI300X", MI300X),
        ("MI300X_A1", MI300X),
        (" Instinct MI300X", MI300X),
        ("MI300A_A1", "AMD Instinct MI300A"),
        ("mi100", "AMD Instinct MI100"),
        ("AMD Instinct MI300X VF", "AMD Instinct MI300X VF"),
        ("AMD Radeon RX 7900 XTX", "AMD Radeon RX 7900 XTX"),
        ("AMD Radeon Graphics", "the architecture"),
        ("MI200", "the architecture"),
        (None, "the architecture"),
    ],
)
def test_a_model_is_normalize_model(product, model):
    assert model_name(product, "the architecture") == model


def models_of(nights):
    """Each word of `nights` is one night, with a run for each of its letters."""
    fleet = Fleet()
    fleet.add("another", 0, {"gemm": 1000}, model="AMD Instinct MI100", arch="gfx908")
    fleet.add("train", 0, {"gemm": 1000}, model="Made up", arch="gfx942", synthetic=True, run="s")
    for night, letters in enumerate(nights.split()):
        for hours, letter in enumerate(letters.strip(".")):
            run = f"{night}-{hours}"
            fleet.add("train", night, {"gemm": 1000}, hours=hours, run=run, **GPUS[letter])
    query = "FROM runs WHERE workload = 'train' AND NOT synthetic ORDER BY captured_at"
    letter_of = {MI300X: "x", MI325X: "y", MI250X: "o", "gfx942": "a", "AMD Instinct MI300": "f"}
    runs = fleet.publish().rows(query)
    return "".join(letter_of[run["gpu_models"][0]] if run["gpu_models"] else "-" for run in runs)


@pytest.mark.parametrize(
    ("nights", "counted_as"),
    [
        ("- - a x", "xxxx"),
        ("x a - -", "xxxx"),
        ("- a", "aa"),
        ("- -", "--"),
        ("o a -", "oa-"),
        ("o a", "oa"),
        ("xy a -", "xya-"),
        ("- xy", "-xy"),
        ("xo a", "xox"),
        ("- x y", "xxy"),
        ("x . . . . . y -", "xy-"),
        ("x . . . . . . y -", "xyy"),
        ("l l x", "oox"),
        ("l a", "oa"),
        ("w a", "yy"),
        ("f l", "fo"),
        ("b - x", "oxx"),
        ("x- - o- - -", "xxxoxxx"),
        ("x- . . . . . . o o -", "xxoox"),
        ("x- . . . . . . o o o -", "xxoooo"),
    ],
)
def test_a_capture_without_a_model_takes_the_only_one_that_fits(nights, counted_as):
    assert models_of(nights) == counted_as


@pytest.mark.parametrize("seed", range(5))
def test_later_nights_do_not_move_a_capture_once_its_workload_has_named_a_model(seed):
    rng = random.Random(seed)
    nights = ["-", "a", "x", *rng.choices([*"xyoa-....", "xy"], k=24)]
    whole = models_of(" ".join(nights))
    assert whole.startswith(models_of(" ".join(nights[: rng.randrange(3, len(nights))])))


def write_v2_nights(folder, monkeypatch, durations):
    for night, ns in enumerate(durations):
        monkeypatch.setattr(other_profilers, "ORIGIN_NS", 10**13 * (night + 1) + 1)
        monkeypatch.setattr(other_profilers, "duration_ns", lambda _, ns=ns + 101 * night: ns)
        other_profilers.write_v2_results(folder / f"{night_of(night):%F}/results.csv", ["gemm"] * 3)


def test_an_accepted_level_holds_for_the_first_capture_to_name_the_gpu(roclake, inbox, monkeypatch):
    write_v2_nights(inbox / "old", monkeypatch, [100_000] * 8 + [150_000])
    roclake.ingest(inbox, "--label", "workload=train")
    write_capture(inbox / "new", {"gemm": 150_000}, 9).agents()
    assert roclake("check", inbox / "new", "--workload", "train").exit_code == 3

    roclake("triage", roclake.value("SELECT regression_id FROM regressions"), "accept")

    assert roclake("check", inbox / "new", "--workload", "train").exit_code == 0


def test_a_slowdown_that_comes_with_a_new_profiler_is_found(roclake, inbox, monkeypatch):
    write_v2_nights(inbox, monkeypatch, [100_000] * 7)
    roclake.ingest(inbox, "--label", "workload=train")
    for night in range(7, 10):
        write_capture(inbox / f"new/{night}", {"gemm": 150_000}, night, workload="train").agents()

    assert roclake("check", inbox / "new/7", "--workload", "train").exit_code == 3
    roclake.ingest(inbox)
    [found] = json.loads(roclake("regressions", "--json").stdout)
    assert (found["kernel_name"], found["state"], found["gpu_model"]) == (
        "gemm",
        "confirmed",
        MI300X,
    )
    assert found["ratio"] == pytest.approx(1.5, abs=0.01)
    change = {"what": "capture format", "before": "rocprof-v2", "after": "rocprofv3-csv"}
    assert change in found["what_changed"]


def test_a_workload_that_moved_to_another_gpu_is_said_to_start_afresh(roclake, inbox):
    for night in range(9):
        model = "MI250X" if night < 7 else "MI300X"
        write_capture(inbox / str(night), {"gemm": 1000}, night, workload="w", gpu_model=model)
    roclake.ingest(inbox)
    assert "w: not judged yet; baseline: 2 of 5 runs" in roclake("regressions").stdout


def test_the_real_profilers_agree_on_an_mi300x(roclake, shared):
    captures = shared / "captures"
    roclake.ingest(*captures.glob("rocprof-compute/mi300x*"), min(captures.glob("rocpd/*gemm*")))
    query = "SELECT DISTINCT format, gpu_model FROM captures JOIN gpu_time USING (capture_id)"
    assert {tuple(row.values()) for row in roclake.rows(query)} == {
        ("rocpd", MI300X),
        ("rocprof-compute", MI300X),
    }
