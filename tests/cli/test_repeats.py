"""An option that is given twice never loses a value silently."""

import pytest
import typer.main

from roclake.cli.app import app
from tests.docs.generate import is_argument, leaves
from tests.support.rocprofv3 import write_kernel_trace

COMMANDS = dict(leaves(typer.main.get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_two_values_for_a_single_option_are_wrong_usage(roclake, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    options = [p for p in COMMANDS[name].params if not is_argument(p)]
    flags = [p.opts[0] for p in options if not (p.is_flag or p.multiple)]
    assert "--lake" in flags

    for flag in flags:
        result = roclake(*name.split(), flag, "1", f"{flag}=2")
        assert (result.exit_code, result.stdout) == (2, "")
        assert f"{flag}: it takes one value, and was given '1' and '2'" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", [("ingest", "in", "--label"), ("relabel", "--set"), ("source", "ab", "--map")]
)
def test_two_values_for_one_key_are_wrong_usage(roclake, command):
    flag = command[-1]
    result = roclake(*command, "a=1", flag, "b=1", flag, "a=2")
    assert result.exit_code == 2
    assert f"{flag} a: it takes one value" in result.stderr


def test_the_same_value_twice_and_other_keys_pass(roclake, inbox):
    write_kernel_trace(inbox)
    labels = ("--label", "a=1", "--label", "b=2", "--label", "a=1")

    roclake.ingest(inbox, "--workers", 0, "--json", *labels)

    assert roclake.value("SELECT labels['a'] || labels['b'] FROM captures") == "12"


def test_a_value_that_looks_like_an_option_is_no_repeat(roclake, inbox):
    roclake.ingest(inbox)
    result = roclake("sql", "--format", "csv", "--", "--format=json\nSELECT 1 AS one")
    assert (result.exit_code, result.stdout) == (0, "one\n1\n")


@pytest.mark.parametrize("command", ["sql", "counters"])
def test_json_does_not_silently_win_over_csv(roclake, command):
    result = roclake(command, "x", "--format", "csv", "--json")
    assert result.exit_code == 2
    assert "--json: it cannot go with --format csv" in result.stderr
