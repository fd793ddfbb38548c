"""Random orders of operations on one lake, against a model of what the lake was told.

No label, setting or decision may change unless the step was meant to change it, and the warehouse
must follow. To search longer:
STATEFUL_EXAMPLES=100 pytest tests/test_stateful.py --hypothesis-seed=1
"""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from roclake.api import archive, regressions, stored_settings, upkeep
from roclake.api.catalog import connect
from roclake.api.ingest import ingest, publish
from roclake.archive.selection import Selection
from roclake.lake.layout import open_lake
from roclake.lake.warehouse import commit
from roclake.settings import Settings
from tests.support.fleet import night_of
from tests.support.rocprofv3 import Kernel, Process
from tests.support.warehouse import by_pyiceberg, locations_of, require_same_rows, rows_of

FAST, SLOW, LATE = range(8), range(11, 17), (10, 9, 8)
ENOUGH_SLOW = 4
KERNELS = ("gemm", "softmax")
WATCHED = ("workload", "run", "captured_at", "owner", "commit", "baseline")

COMPARED = ("captures", "kernel_summary", "idle_gaps", "regressions")

picks = st.integers(0, 1000)
owners = st.sampled_from(["ml", "hpc", "infra"])
# Most commands are given no settings, as when run by hand without the nightly's file.
analysis_keys = st.sampled_from(
    [{}] * 6
    + [{"min_change_percent": 3}, {"min_change_percent": 10}]
    + [{"warmup_steps": 1}, {"copy_kernels": "memcpy"}]
)


@dataclass
class Capture:
    night: int
    labels: dict
    from_file: dict
    """The values that its own label file last gave it."""
    removed: bool = False


@dataclass
class Folder:
    night: int
    file: dict = field(default_factory=dict)
    has_source: bool = False
    capture_id: str | None = None
    """None until the source that is there now has been ingested."""


def write_labels(folder, labels):
    lines = (f'{key} = "{value}"' for key, value in labels.items())
    (folder / "roclake.toml").write_text("\n".join(["[labels]", *lines]))


def one_of(choices, pick):
    choices = list(choices)
    return choices[pick % len(choices)] if choices else None


class LakeMachine(RuleBasedStateMachine):
    """Two kernels slow down together. Each night has a folder, and all share one `commit` file."""

    def __init__(self, s3=None):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(prefix="roclake-stateful-"))
        self.s3, self.lake = s3, s3.url() if s3 else str(self.top / "lake")
        self.inbox = self.top / "inbox"
        self.folders, self.captures, self.shared_file = {}, {}, {}
        self.stored, self.archives, self.serial = {}, {}, 0
        self.decisions = dict.fromkeys(KERNELS)
        """By kernel: the action, the note, and whether it was made on the group."""
        for night in (*FAST, *SLOW):
            self.add_folder(night)
        self.ingest({})
        self.triage("gemm", "accepted", "from the start", on_group=False)
        self.publish({}, rebuild=False)
        self.open_readers()

    def open_readers(self):
        """They stay open until a vacuum, which here has no grace period."""
        self.reader, self.table = connect(self.given()), locations_of(self.lake)["kernel_summary"]
        self.read_at_first = self.read_again()

    def read_again(self):
        dispatches = self.reader.sql("SELECT count(*), sum(start_ns) FROM dispatches").fetchall()
        return dispatches, rows_of(by_pyiceberg(self.table, self.s3))

    def teardown(self):
        self.reader.close()
        shutil.rmtree(self.top)

    def given(self, analysis=None, **others):
        return Settings(lake=self.lake, workers=0, analysis=analysis or {}, **others)

    def writing(self, analysis):
        self.stored |= analysis
        return self.given(analysis)

    def query(self, sql):
        with connect(self.given()) as catalog:
            return catalog.sql(sql).fetchall()

    def path(self, folder):
        return self.inbox / f"n{folder.night}"

    def live(self):
        return [id for id, capture in self.captures.items() if not capture.removed]

    def spare_slow(self):
        """Captures of slow nights, as long as enough of those remain to show the regression."""
        slow = {
            id: self.captures[id].night
            for id in self.live()
            if self.captures[id].night not in FAST and "baseline" not in self.captures[id].labels
        }
        return sorted(slow, key=slow.get) if len(set(slow.values())) > ENOUGH_SLOW else []

    def is_settled(self):
        """Captures that wait for new rollups have series of their own, which may show nothing."""
        return not self.query("FROM _manifests WHERE superseded")

    def add_folder(self, night):
        folder = self.folders[night] = Folder(night)
        self.write_source(folder)
        self.write_file(folder, "ml")

    def write_source(self, folder):
        factor = 100 if folder.night in FAST else 130
        self.serial += 1
        kernels = [Kernel(name, duration=factor * 1000 + self.serial) for name in KERNELS]
        Process(self.path(folder)).kernels(kernels * 3)
        folder.has_source, folder.capture_id = True, None

    def write_file(self, folder, owner):
        date = night_of(folder.night).strftime("%Y-%m-%dT%H:%M:%SZ")
        folder.file = {"workload": "train", "run": f"night-{folder.night}", "captured_at": date}
        folder.file["owner"] = owner
        write_labels(self.path(folder), folder.file)

    @rule(analysis=analysis_keys)
    def ingest(self, analysis):
        report = ingest([self.inbox], self.writing(analysis))
        assert not report.problems
        ids = {Path(outcome.source).parts: outcome.capture_id for outcome in report.captures}
        for folder in self.folders.values():
            if folder.has_source and not folder.capture_id:
                [folder.capture_id] = (id for at, id in ids.items() if f"n{folder.night}" in at)
                labels = self.shared_file | folder.file
                self.captures[folder.capture_id] = Capture(folder.night, labels, dict(folder.file))
            elif folder.has_source:
                capture = self.captures[folder.capture_id]
                edits = dict(folder.file.items() - capture.from_file.items())
                capture.labels |= edits
                capture.from_file |= edits

    @rule(is_late=st.booleans())
    def run_a_night_that_rewrites_the_shared_file(self, is_late):
        late = [night for night in LATE if night not in self.folders] if is_late else []
        night = late[0] if late else max(self.folders) + 1
        self.add_folder(night)
        self.shared_file = {"commit": f"c{night}"}
        write_labels(self.inbox, self.shared_file)
        self.ingest({})

    @rule()
    def delete_the_shared_file(self):
        (self.inbox / "roclake.toml").unlink(missing_ok=True)
        self.shared_file = {}

    @rule(pick=picks, owner=owners)
    def replace_a_source(self, pick, owner):
        folder = one_of(self.folders.values(), pick)
        self.write_source(folder)
        self.write_file(folder, owner)

    @rule(pick=picks)
    def delete_a_source(self, pick):
        folder = one_of(self.folders.values(), pick)
        for path in self.path(folder).glob("*.csv"):
            path.unlink()
        folder.has_source = False

    @rule(pick=picks, owner=owners)
    def edit_a_label_file(self, pick, owner):
        if folder := one_of(
            (f for f in self.folders.values() if f.capture_id in self.live()), pick
        ):
            self.write_file(folder, owner)

    @rule(pick=picks, only_a_key=st.booleans())
    def delete_a_label_file(self, pick, only_a_key):
        if folder := one_of((f for f in self.folders.values() if f.capture_id), pick):
            folder.file = {k: v for k, v in folder.file.items() if only_a_key and k != "owner"}
            write_labels(self.path(folder), folder.file)
            if not only_a_key:
                (self.path(folder) / "roclake.toml").unlink()

    @rule(pick=picks, key=st.sampled_from(["owner", "commit"]), analysis=analysis_keys)
    def relabel(self, pick, key, analysis):
        id = one_of(self.live(), pick)
        upkeep.relabel(self.writing(analysis), Selection([id]), {key: f"set-{pick}"})
        self.captures[id].labels[key] = f"set-{pick}"

    @precondition(spare_slow)
    @rule()
    def take_the_first_slow_run_out_of_the_baseline(self):
        id = self.spare_slow()[0]
        upkeep.relabel(self.given(), Selection([id]), {"baseline": "false"})
        self.captures[id].labels["baseline"] = "false"

    @precondition(spare_slow)
    @rule(pick=st.integers(0, 2))
    def remove(self, pick):
        id = one_of(self.spare_slow(), pick)
        upkeep.remove(self.given(), [id])
        self.captures[id].removed = True
        # Whether a pending edit applies after a restore is left open, so withdraw it.
        folder = self.folders[self.captures[id].night]
        if folder.capture_id == id:
            self.write_file(folder, self.captures[id].from_file["owner"])

    @rule(
        kernel=st.sampled_from(KERNELS),
        action=st.sampled_from(["accepted", "muted", "false_alarm", "reopened"]),
        note=st.sampled_from([None, "why", "because"]),
        on_group=st.booleans(),
    )
    def triage(self, kernel, action, note, on_group):
        if not self.is_settled():
            return
        [row] = (row for row in regressions.regressions(self.given()) if row["name"] == kernel)
        regressions.triage(
            self.given(), row["group_id" if on_group else "regression_id"], action, note
        )
        members = [kernel]
        if on_group:
            members = [k for k, decision in self.decisions.items() if not decision or decision[2]]
            if action == "reopened" and not any(self.decisions[k] for k in members):
                members = KERNELS
        for member in members:
            earlier = self.decisions[member]
            kept = earlier[1] if earlier and earlier[0] == action else None
            decision = (action, note or kept, on_group)
            self.decisions[member] = None if action == "reopened" else decision

    @rule(analysis=analysis_keys, rebuild=st.booleans())
    def publish(self, analysis, rebuild):
        publish(self.writing(analysis), rebuild=rebuild)

    @precondition(lambda self: self.stored)
    @rule(pick=picks)
    def unset_a_setting(self, pick):
        key = one_of(self.stored, pick)
        stored_settings.unset(self.given(), [f"analysis.{key}"])
        del self.stored[key]

    @rule()
    def read_with_other_settings_and_no_catalog(self):
        open_lake(self.given()).delete("catalog.duckdb")
        regressions.regressions(self.given({"min_change_percent": 90}))

    @rule(pick=picks, analysis=analysis_keys, only_outdated=st.booleans())
    def rederive(self, pick, analysis, only_outdated):
        selection = Selection([] if only_outdated else [one_of(self.live(), pick)])
        outcomes = upkeep.reingest(self.writing(analysis), selection, only_outdated=only_outdated)
        assert not [outcome for outcome in outcomes if outcome.status == "failed"]

    @rule()
    def vacuum(self):
        self.reader.close()
        upkeep.vacuum(self.given(grace_hours=1e-9), delete=True)
        self.open_readers()
        assert not upkeep.verify(self.given()).damage

    @rule(pick=picks, step=st.sampled_from(["swap_index", "write_hints"]))
    def crash_in_the_warehouse_and_publish(self, pick, step):
        id, owner = one_of(self.live(), pick), f"crash-{self.serial}"
        self.serial += 1
        with patch.object(commit, step, side_effect=SystemExit), pytest.raises(SystemExit):
            upkeep.relabel(self.given(), Selection([id]), {"owner": owner})
        self.captures[id].labels["owner"] = owner
        publish(self.given(), rederive_minutes=0)

    @rule()
    def create_an_archive(self):
        location = str(self.top / f"{len(self.archives)}.tar")
        archive.create(self.given(), location)
        self.archives[location] = self.live()

    @rule(pick=picks)
    def retire(self, pick):
        cold, report = str(self.top / "cold"), archive.Retired()
        for batch in archive.plan_retirement(self.given(), cold, 0):
            archive.retire_batch(self.given(), cold, batch[pick % len(batch) :][:3], report)
        publish(self.given())
        assert not report.problems
        self.archives |= report.archives

    @precondition(lambda self: self.archives)
    @rule(pick=picks)
    def restore(self, pick):
        location = one_of(self.archives, pick)
        archive.restore(self.given(), location)
        for id in self.archives[location]:
            self.captures[id].removed = False

    @invariant()
    def the_warehouse_agrees_with_the_lake(self):
        require_same_rows(self.lake, [by_pyiceberg], self.s3, only=COMPARED)
        assert self.read_again() == self.read_at_first

    @invariant()
    def the_lake_agrees_with_the_model(self):
        with connect(self.given()) as catalog:
            labels = catalog.sql("SELECT capture_id, labels FROM captures").fetchall()
            found = catalog.sql("SELECT name, triage, triage_note FROM regressions").fetchall()
        watched = {id: {k: v for k, v in own.items() if k in WATCHED} for id, own in labels}
        assert watched == {id: self.captures[id].labels for id in self.live()}
        stored = {row["key"]: row["value"] for row in stored_settings.stored_settings(self.given())}
        assert stored == {f"analysis.{key}": value for key, value in self.stored.items()}
        expected = [(k, *(decision or (None, None))[:2]) for k, decision in self.decisions.items()]
        assert sorted(found) == expected or not self.is_settled()


@pytest.mark.timeout(0 if "STATEFUL_EXAMPLES" in os.environ else 1800)
@pytest.mark.parametrize(("place", "examples", "steps"), [("local", 3, 40), ("s3", 2, 12)])
def test_random_orders_of_operations(request, place, examples, steps):
    s3 = request.getfixturevalue("s3") if place == "s3" else None
    search = settings(
        max_examples=int(os.environ.get("STATEFUL_EXAMPLES", examples)),
        derandomize="STATEFUL_EXAMPLES" not in os.environ,
        stateful_step_count=steps,
        phases=[Phase.generate],  # shrinking would take hours
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: LakeMachine(s3), settings=search)
