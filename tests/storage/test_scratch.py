import os
import subprocess
from pathlib import Path

from roclake.settings import Settings
from roclake.storage.scratch import clear_abandoned, scratch_folder, spill_folder


def test_only_folders_that_a_dead_process_of_this_host_left_are_cleared(tmp_path):
    with scratch_folder(Settings(scratch=str(tmp_path))) as in_use:
        abandoned = Path(f"{in_use}x")
        others = [tmp_path / "roclake-scratch-another-host+abc", tmp_path / "roclake-notes"]
        for folder in (abandoned, *others):
            (folder / "inner").mkdir(parents=True)
        (link := Path(f"{in_use}y")).symlink_to(others[1])

        clear_abandoned(str(tmp_path))

        assert set(tmp_path.iterdir()) == {Path(in_use), link, *others}
        assert (others[1] / "inner").exists()
    assert not Path(in_use).exists()


def test_what_a_dead_process_spilled_is_cleared(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        ours = Path(spill_folder(Settings(scratch=str(tmp_path))))
    theirs = ours.with_name(ours.name.replace(f"+{os.getpid()}-", f"+{ended.pid}-"))
    ours.mkdir()
    theirs.mkdir()

    clear_abandoned(str(tmp_path))

    assert list(tmp_path.iterdir()) == [ours]
