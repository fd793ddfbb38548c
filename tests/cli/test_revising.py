"""How `relabel` chooses, and what it, `remove` and `publish` tell a script."""

import json
import shutil

import pytest

from tests.support.rocprofv3 import write_kernel_trace


@pytest.fixture
def ids(roclake, inbox):
    """Of three captures, by workload."""
    for day, name in enumerate("abc", 1):
        write_kernel_trace(inbox / name)
        (inbox / name / "roclake.toml").write_text(f'run = "n{day}"\ncaptured_at = 2025-03-0{day}')
    roclake.ingest(inbox)
    return {row["workload"]: row["capture_id"] for row in roclake.rows("FROM captures")}


def owned(roclake):
    return roclake.column("SELECT workload FROM captures WHERE labels['owner'] = 'ml' ORDER BY 1")


def result_of(roclake, *args, status=0):
    result = roclake(*args, "--json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def row(capture_id, status):
    return {"capture_id": capture_id, "status": status, "reason": None}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (("--workload", "a", "--workload", "c"), ["a", "c"]),
        (("--run", "n2"), ["b"]),
        (("--since", "2025-03-02", "--before", "2025-03-03"), ["b"]),
        (("--where", "workload > 'a'", "--run", "n1", "--run", "n3"), ["c"]),
        (("--where", "capture_id IN (SELECT capture_id FROM kernel_summary)"), ["a", "b", "c"]),
    ],
)
def test_relabel_chooses_as_its_siblings_do(roclake, ids, choice, expected):
    assert roclake("relabel", *choice, "--set", "owner=ml").exit_code == 0
    assert owned(roclake) == expected


def test_relabel_changes_nothing_when_the_choice_is_missing_or_mistaken(roclake, ids):
    for choice, cause in (
        ((), "none was chosen"),
        (("--where", "workload = 'absent'"), "matches no capture"),
        (("--where", "false", "--dry-run"), "matches no capture"),
        (("--workload", "a", "--workload", "absent"), "--workload absent: it matches no capture"),
    ):
        result = roclake("relabel", *choice, "--set", "owner=ml")
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr
    assert owned(roclake) == []


def test_relabel_says_which_captures_changed(roclake, ids):
    roclake("relabel", ids["a"][:8], "--set", "owner=ml")
    command = ("relabel", ids["a"], ids["b"], "--set", "owner=ml")
    captures = [row(ids["a"], "unchanged"), row(ids["b"], "relabelled")]
    expected = {"relabelled": 1, "unchanged": 1, "captures": captures}

    assert result_of(roclake, *command, "--dry-run") == expected | {"dry_run": True}
    assert owned(roclake) == ["a"]
    assert result_of(roclake, *command) == expected | {"dry_run": False}
    assert owned(roclake) == ["a", "b"]
    assert result_of(roclake, *command)["unchanged"] == 2


def test_remove_and_its_undoing_say_which_captures_they_took(roclake, ids):
    command = ("remove", "--workload", "b")
    removed = {"removed": 1, "captures": [row(ids["b"], "removed")]}
    restored = {"restored": 1, "failed": 0, "captures": [row(ids["b"], "restored")]}
    unconfirmed = roclake(*command, "--json")
    assert (unconfirmed.exit_code, unconfirmed.stdout) == (2, "")

    for flags, expected, left in (
        (("--dry-run",), removed, 3),
        (("--yes",), removed, 2),
        (("--undo", "--dry-run"), restored, 2),
        (("--undo",), restored, 3),
    ):
        assert result_of(roclake, *command, *flags) == expected | {"dry_run": "--dry-run" in flags}
        assert roclake.value("SELECT count(*) FROM captures") == left


def test_an_undoing_that_fails_gives_its_reason(roclake, ids, inbox):
    roclake("remove", ids["a"])
    shutil.rmtree(inbox)
    shutil.rmtree(roclake.lake / "raw")

    result = result_of(roclake, "remove", "--undo", ids["a"], status=3)

    [capture] = result["captures"]
    assert (result["restored"], result["failed"], capture["status"]) == (0, 1, "failed")
    assert "raw cop" in capture["reason"]


def test_publish_counts_what_it_brought_in(roclake, ids):
    assert result_of(roclake, "publish") == {
        "captures": 3,
        "revisions": 0,
        "backfilled": 0,
        "outdated": 0,
    }
    assert result_of(roclake, "publish", "--rebuild")["revisions"] == 3
