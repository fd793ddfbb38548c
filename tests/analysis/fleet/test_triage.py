"""A decision follows its regression when the runs around it change, and goes to no other."""

import json

import pytest

from roclake.api import archive, upkeep
from roclake.api.ingest import ingest, publish
from roclake.api.regressions import connect, regressions, triage
from roclake.archive.selection import Selection
from roclake.settings import Settings
from tests.support.fleet import write_capture

MI300X = {"gpu_model": "MI300X"}
RELEASED = (
    "action",
    "regression_id",
    "capture_ids",
    "name",
    "host",
    "slower",
    "note",
    "decided_at",
)


class Nights:
    def __init__(self, inbox, lake):
        self.inbox, self.lake = inbox, lake
        self.settings = Settings(lake=str(lake), workers=0)

    def add(self, nights, gemm, softmax=500, **labels):
        for night in nights:
            folder = self.inbox / f"n{night}"
            kernels = {"gemm": gemm * 100 + night * 10, "softmax": softmax * 100}
            write_capture(folder, kernels, night, **{"workload": "train"} | labels)
        ingest([self.inbox], self.settings)

    def found(self, name="gemm"):
        rows = [row for row in regressions(self.settings) if row["name"] == name]
        return sorted((r for r in rows if r["ratio"] > 1), key=lambda row: row["started_at"])

    def decide(self, action, *, released=False):
        triage(self.settings, self.found()[0]["regression_id"], action, "known")
        for path in (self.lake / "state/triage").iterdir() if released else ():
            record = json.loads(path.read_text())
            path.write_text(json.dumps({key: record[key] for key in RELEASED}))
        publish(self.settings, rebuild=True)

    def remove(self, *nights):
        chosen = archive.chosen(self.settings, Selection(runs=[f"night-{n}" for n in nights]))
        upkeep.remove(self.settings, [manifest.capture_id for manifest in chosen])

    def states(self):
        return [(row["run"], row["triage"], row["triage_note"]) for row in self.found()]


@pytest.fixture
def nights(inbox, tmp_path):
    nights = Nights(inbox, tmp_path / "lake")
    nights.add(range(10), 1000)
    return nights


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("action", ["accepted", "muted"])
def test_a_decision_survives_changes_to_the_start(nights, action, released):
    nights.add(range(14, 21), 1300)
    nights.decide(action, released=released)
    nights.remove(14)
    assert nights.states() == [("night-15", action, "known")]
    upkeep.relabel(nights.settings, Selection(runs=["night-15"]), {"baseline": "false"})
    assert nights.states() == [("night-16", action, "known")]
    nights.add([15.2, 15.4, 15.6], 1000)
    assert nights.states() == [("night-16", action, "known")]
    nights.remove(15.2, 15.4, 15.6)
    nights.add(range(10, 14), 1300)
    assert nights.states() == [("night-10", action, "known")]


@pytest.mark.parametrize("released", [False, True])
def test_a_decision_does_not_pass_to_a_later_regression(nights, released):
    nights.add(range(10, 15), 1300)
    nights.decide("accepted", released=released)
    nights.add(range(15, 21), 1000)
    nights.add(range(21, 26), 1300)
    assert nights.states() == [("night-10", "accepted", "known"), ("night-21", None, None)]
    nights.remove(*range(10, 15))
    assert nights.states() == [("night-21", None, None)]


def test_a_decision_does_not_pass_to_a_larger_step_or_to_another_gpu_model(nights):
    nights.add([n + 0.5 for n in range(10)], 1000, gpu_model="MI250")
    upkeep.relabel(nights.settings, Selection(runs=[f"night-{n}" for n in range(10)]), MI300X)
    nights.add(range(10, 15), 1300, **MI300X)
    nights.add([n + 0.5 for n in range(10, 15)], 1300, gpu_model="MI250")
    nights.decide("accepted")
    nights.add(range(15, 20), 2600, **MI300X)
    nights.remove(*range(10, 15))
    assert nights.states() == [("night-10.5", None, None), ("night-15", None, None)]


def test_a_decision_is_archived_without_its_first_run(nights, tmp_path):
    nights.add(range(10, 16), 1300)
    nights.decide("accepted")
    nights.remove(10)
    archive.create(nights.settings, str(tmp_path / "a.tar"))
    restored = Nights(nights.inbox, tmp_path / "restored")
    archive.restore(restored.settings, str(tmp_path / "a.tar"))
    assert restored.states() == [("night-11", "accepted", "known")]


def test_group_triage_keeps_a_members_decision_and_the_history_has_all(nights, roclake):
    nights.add(range(10, 15), 1300, softmax=700)
    [gemm], [softmax] = nights.found(), nights.found("softmax")

    def both():
        return [(r["triage"], r["triage_note"]) for r in nights.found() + nights.found("softmax")]

    own = ("false_alarm", "noisy")
    roclake("triage", gemm["regression_id"], "false-alarm", "--note", "noisy")
    said = roclake("triage", gemm["group_id"], "accept", "--note", "new model").stdout
    assert f"Keeps its own decision (false alarm): {gemm['regression_id']}" in said
    roclake("triage", gemm["group_id"], "accept")
    roclake("triage", gemm["regression_id"], "false-alarm")
    assert both() == [own, ("accepted", "new model")]
    roclake("triage", gemm["group_id"], "reopen")
    assert both() == [own, (None, None)]
    with connect(nights.settings) as catalog:
        history = "SELECT regression_id, action, standing FROM triage_history ORDER BY decided_at"
        assert catalog.sql(history).fetchall() == [
            (gemm["regression_id"], "false_alarm", False),
            (softmax["regression_id"], "accepted", False),
            (softmax["regression_id"], "accepted", False),
            (gemm["regression_id"], "false_alarm", True),
            (softmax["regression_id"], "reopened", False),
        ]
