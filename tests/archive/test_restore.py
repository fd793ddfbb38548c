import json
import shutil

from tests.support.archives import files_under, flip_bit, views_of
from tests.support.rocprofv3 import ORIGIN_NS, Process


def restore(roclake, *args):
    result = roclake("archive", "restore", *args, "--json")
    assert result.exit_code in (0, 3), result.output
    return json.loads(result.stdout)


def test_a_restored_lake_equals_the_first_and_a_second_restore_changes_nothing(model, other):
    first = restore(other, model.tar)
    before = files_under(other.lake)
    again = restore(other, model.bag)

    assert (first["restored"], first["decisions"]) == (3, 1)
    assert (again["restored"], again["present"], again["decisions"]) == (0, 3, 0)
    assert files_under(other.lake) == before
    assert views_of(other.lake) == model.views
    assert other.ingest(model.sources)["duplicate"] == 3


def test_a_relabelled_capture_keeps_its_labels_and_revision(filled, other, tmp_path):
    filled("relabel", "--where", "run = 'n1'", "--set", "owner=ml")
    filled("archive", "create", "--out", tmp_path / "a.tar")

    restore(other, tmp_path / "a.tar")

    assert views_of(other.lake, ["captures"]) == views_of(filled.lake, ["captures"])


def test_restoring_repairs_damage_and_undoes_a_removal(filled, model):
    filled("remove", model.ids["t1"])
    flip_bit(next(filled.lake.glob(f"tables/dispatches/*/*/*{model.ids['n1']}/*")))
    shutil.rmtree(filled.lake / "raw")

    assert restore(filled, model.tar)["restored"] == 3

    assert filled("verify").exit_code == 0
    events = ["dispatches", "waves", "kernel_summary"]
    assert views_of(filled.lake, events) == {view: model.views[view] for view in events}


def test_captures_that_are_intact_can_be_saved_from_a_damaged_archive(bag, model, other):
    flip_bit(next(bag.glob(f"data/tables/dispatches/*{model.ids['n1']}/*")))

    assert other("archive", "restore", bag, "--workload", "train").exit_code == 1
    assert restore(other, bag, "--run", "n2")["restored"] == 1
    assert other.column("SELECT run FROM captures") == ["n2"]


def test_the_longer_of_two_copies_wins_either_way(model, other, inbox, roclake, tmp_path):
    Process(inbox, origin_ns=ORIGIN_NS + 10**12).kernels(["gemm", "softmax", "norm"])
    roclake.ingest(inbox)
    roclake("archive", "create", "--out", tmp_path / "longer")
    restore(other, model.tar, "--run", "n2")

    assert restore(roclake, model.tar, "--run", "n2")["present"] == 1
    assert restore(other, tmp_path / "longer")["restored"] == 1

    assert roclake.value("SELECT count(*) FROM dispatches") == 3
    assert other.rows(
        "SELECT run, count(*) AS n FROM dispatches JOIN captures USING (capture_id) GROUP BY 1"
    ) == [{"run": "n2", "n": 3}]


def test_other_events_under_the_same_id_are_a_conflict_and_stay(model, inbox, roclake):
    Process(inbox, origin_ns=ORIGIN_NS + 10**12).kernels(["gemm", "edited"])
    roclake.ingest(inbox)

    result = roclake("archive", "restore", model.tar, "--run", "n2")

    assert result.exit_code == 3
    assert roclake.column("SELECT kernel_name FROM dispatches") == ["gemm", "edited"]


def test_a_capture_keeps_an_id_that_came_from_an_earlier_form_of_it(
    inbox, roclake, other, tmp_path
):
    process = Process(inbox)
    process.api_calls(["hipLaunchKernel"])
    [first] = roclake.ingest(inbox)["captures"]
    process.kernels(["gemm"])
    roclake.ingest(inbox)
    roclake("archive", "create", "--out", tmp_path / "a")

    restore(other, tmp_path / "a")

    [again] = other.ingest(inbox)["captures"]
    assert (again["status"], again["capture_id"]) == ("duplicate", first["capture_id"])
