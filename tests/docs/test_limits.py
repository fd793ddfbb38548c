"""The table of limits against the settings."""

import re

import pytest

from roclake.settings import Settings
from roclake.settings.caps import VARIABLES
from roclake.settings.load import load_settings
from tests.support.needs import ROOT

LINES = re.findall(r"^\| [^*].*", (ROOT / "docs" / "limits.md").read_text(), flags=re.M)[1:]
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in LINES]
WITH_A_SETTING = [(value, *re.findall("`(.+?)`", names)) for _, value, _, names, _ in ROWS if names]

SECTIONS = ("caps", "traces", "archive", "counters", "timeline", "paging", "source_code", "mcp")
UNITS = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
ENDINGS = {"seconds": "s", "kib": "KiB", "mib": "MiB", "gib": "GiB"}


@pytest.mark.parametrize("row", WITH_A_SETTING, ids=lambda row: row[1])
def test_a_value_is_the_default_of_its_setting(row, monkeypatch):
    value, setting, *variables = row
    number, _, unit = value.partition(" ")
    section, name = setting.split(".")
    own_unit = ENDINGS.get(name.rpartition("_")[2], "")

    default = getattr(getattr(Settings(), section), name)

    assert int(number.replace(",", "")) * UNITS[unit] == default * UNITS[own_unit]
    assert bool(unit) == bool(own_unit)
    for variable in variables:
        monkeypatch.setenv(variable, "7")
        assert getattr(load_settings().caps, name) == 7


def test_every_limit_among_the_settings_has_a_row():
    limits = {
        f"{section}.{name}"
        for section in SECTIONS
        for name, _ in getattr(Settings(), section)
        if re.search("^max_|(seconds|_mib)$", name)
    }
    assert limits | set(VARIABLES.values()) == {name for row in WITH_A_SETTING for name in row[1:]}
