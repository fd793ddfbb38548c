import pytest

from roclake.settings.load import load_settings
from roclake.support.errors import UsageError
from tests.support.needs import ROOT


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "c.toml"
    config.write_text(
        'lake = "file"\nworkers = 1\nscratch = "/s"\n[caps]\nmax_records = 5\nmax_file_mib = 6\n'
    )
    monkeypatch.setenv("ROCLAKE_LAKE", "environment")
    monkeypatch.setenv("ROCLAKE_WORKERS", "2")
    monkeypatch.setenv("ROCPROF_MAX_RECORDS", "50")
    monkeypatch.setenv("ROCLAKE_CAPS__MAX_NESTING", "9")

    settings = load_settings(config, lake="flag", workers=None)

    assert (settings.lake, settings.workers, settings.scratch) == ("flag", 2, "/s")
    caps = settings.caps
    assert (caps.max_records, caps.max_file_mib, caps.max_nesting) == (50, 6, 9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text", ['lake = "données"\r\nworkers = 3\r\n', "lake = “données”\nworkers=3"]
)
def test_settings_read_alike_however_they_were_saved(tmp_path, encoding, text):
    (tmp_path / "c.toml").write_bytes(text.encode(encoding))
    settings = load_settings(tmp_path / "c.toml")
    assert (settings.lake, settings.workers) == ("données", 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wrokers = 2", "wrokers is not a setting. Write workers"),
        ("max_records = 2", "Write caps.max_records"),
        ("[caps]\nmax_records = 0", "caps.max_records: Input should be greater than 0"),
        ("\nlake = /data", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, expected):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=r"c\.toml") as raised:
        load_settings(tmp_path / "c.toml")
    assert expected in str(raised.value)


def test_every_example_file_is_valid():
    examples = sorted((ROOT / "configs").glob("*.toml"))
    assert examples
    assert all(load_settings(example).sources for example in examples)
