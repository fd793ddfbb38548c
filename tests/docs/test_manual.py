"""The manual against the product: generated pages, links, and the commands that it shows."""

import re

import pytest
import typer.main

from roclake.cli.app import app
from roclake.settings.load import load_settings
from tests.docs import generate
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = dict(generate.leaves(typer.main.get_command(app)))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    """Each target in this repository, with its heading."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, heading = target.partition("#")
            yield (page.parent / path).resolve() if path else page, heading


def headings(page):
    titles = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_generated_pages_are_current():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_every_setting_column_and_flag_is_described():
    for text in generate.pages().values():
        assert not re.findall(r"^\| `.*\| +(?:Default: .*)?\|$", text, flags=re.M)


@each_page
def test_links_lead_somewhere(page):
    broken = [
        (path.name, heading)
        for path, heading in links(page)
        if not path.exists() or (heading and heading not in headings(path))
    ]
    assert not broken


def test_every_page_can_be_reached_from_the_readme():
    listed = {path for path, _ in links(PAGES[0]) if path.suffix == ".md"}
    assert set((ROOT / "docs").glob("*.md")) <= listed
    assert set(PAGES[1:]) <= listed | {path for page in listed for path, _ in links(page)}


def test_pages_that_messages_name_exist():
    sources = [path for top in ("pipeline", "flows") for path in (ROOT / top).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


@each_page
def test_commands_that_are_shown_exist_with_their_flags(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), flags=re.S)
    for line in re.findall(r"^roclake (.*)", "\n".join(blocks).replace("\\\n", " "), flags=re.M):
        words = re.sub(r'"[^"]*"?| [|#] .*', "", line).split()
        command = COMMANDS.get(words[0]) or COMMANDS[" ".join(words[:2])]
        known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_a_lake_and_settings(name):
    assert {flag for p in COMMANDS[name].params for flag in p.opts} >= generate.EVERYWHERE


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_example_settings_load(path):
    assert load_settings(path).sources
