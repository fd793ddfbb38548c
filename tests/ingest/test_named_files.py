"""A file that is named as a source and is not read always gets a reason."""

import zipfile

import pytest

from tests.support.other_profilers import write_tables
from tests.support.rocprofv3 import Process


def _zip(path):
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.writestr("notes.txt", "text")
        bundle.writestr("more.txt", "text")


FILES = {
    "train.log": (lambda path: path.write_text("loss 0.5\n"), "it is text that no reader"),
    "config.json": (lambda path: path.write_text('{"a": 1}'), "it is JSON that no reader"),
    "model.pb": (lambda path: path.write_bytes(b"\x08\x01\0\0"), "a binary file"),
    "nothing": (lambda path: path.touch(), "it is empty"),
    "notes.db": (lambda path: write_tables(path, {"notes": (["a"], [])}), "the tables notes,"),
    "docs.zip": (_zip, "holds no capture"),
    "._out_kernel_trace.csv": (lambda path: path.write_bytes(b"\0\5"), "macOS metadata"),
    "7_agent_info.csv": (lambda path: Process(path.parent, "7").agents(), "only describes"),
}


@pytest.mark.parametrize("command", ["validate", "ingest"])
def test_with_no_capture_each_is_refused(roclake, inbox, command):
    for name, (write, _) in FILES.items():
        write(inbox / name)

    for _ in range(2):  # the second time from the cache
        result = roclake(command, *(inbox / name for name in FILES), "--workers", 0)
        lines = result.stdout.splitlines()
        assert result.exit_code == 3
        for name, (_, words) in FILES.items():
            assert [line for line in lines if f"{name}: " in line and words in line], name


def test_among_captures_each_gets_a_note(roclake, inbox):
    Process(inbox).kernels(["gemm"])
    for name, (write, _) in FILES.items():
        write(inbox / name)

    report = roclake.ingest(*inbox.iterdir())

    assert (report["ingested"], report["quarantined"]) == (1, 0)
    notes = dict(note.split(": ", 1) for note in report["notes"])
    assert notes.keys() == {str(inbox / name) for name in FILES}
    assert all(words in notes[str(inbox / name)] for name, (_, words) in FILES.items())


def test_one_inside_a_named_folder_gets_a_reason_and_a_later_scan_forgets_it(roclake, inbox):
    (inbox / "train.log").write_text("loss 0.5\n")
    assert roclake.ingest(inbox, inbox / "train.log")["quarantined"] == 1

    report = roclake.ingest(inbox)

    assert (report["captures"], report["notes"], report["ignored"]) == ([], [], 1)
    assert roclake.rows("FROM quarantine") == []
