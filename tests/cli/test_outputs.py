"""One rule for every command that writes a file or a folder."""

import pytest
import typer.main

from roclake.api.demo import write_captures
from roclake.cli.app import app
from roclake.settings import Settings
from tests.docs.generate import leaves
from tests.support.archives import files_under
from tests.support.cli import Roclake
from tests.support.rocprofv3 import write_kernel_trace

FILES = ("timeline", "export", "att-manifest", "archive create")
FOLDERS = ("dashboard", "archive retire", "demo")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A lake, and what each command needs besides --out."""
    top = tmp_path_factory.mktemp("outputs")
    write_kernel_trace(top / "in")
    roclake = Roclake(top / "lake")
    [capture] = roclake.ingest(top / "in")["captures"]
    (top / "att").mkdir()
    (top / "att/382_77_shader_engine_0_1.att").write_bytes(b"trace")
    return roclake, {
        "timeline": [capture["capture_id"]],
        "export": [capture["capture_id"], "--format", "perfetto"],
        "att-manifest": [top / "att"],
    }


@pytest.fixture
def write(model, tmp_path, monkeypatch):
    roclake, needs = model
    monkeypatch.chdir(tmp_path)
    return lambda name, out, *more: roclake(
        *name.split(), *needs.get(name, ()), "--out", out, *more
    )


def test_these_are_all_the_commands_with_an_output():
    commands = leaves(typer.main.get_command(app))
    named = {name for name, c in commands if any("--out" in p.opts for p in c.params)}
    assert named == {*FILES, *FOLDERS}


@pytest.mark.parametrize("name", [*FILES, *FOLDERS])
def test_a_place_that_cannot_be_used_is_wrong_usage_even_by_force(write, model, tmp_path, name):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "folder.tar").mkdir()
    lake = model[0].lake
    before = files_under(tmp_path), files_under(lake)
    causes = {
        "": "the path is empty",
        "-": "standard output",
        "file/below": "it is a file, where a folder is needed",
        "folder.tar" if name in FILES else "file": "is needed",
        lake / "catalog.duckdb": "the lake's own files",
        lake / "manifests/new": "the lake's own files",
    }
    if not name.startswith(("archive", "export")):
        causes["memory://pages/out"] = "must be a local path"
    force = [] if name.startswith(("archive", "demo")) else ["--force"]

    for out, cause in causes.items():
        result = write(name, out, *force)
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr
    assert (files_under(tmp_path), files_under(lake)) == before


@pytest.mark.parametrize(
    ("name", "out", "victim"),
    [
        ("timeline", "x.html", "x.html"),
        ("export", "x.json", "x.json"),
        ("att-manifest", "x.rocprof-att", "x.rocprof-att"),
        ("dashboard", ".", "index.html"),
        ("dashboard", ".", "metrics.prom"),
    ],
)
def test_only_force_replaces_a_file_of_the_users(write, tmp_path, name, out, victim):
    (tmp_path / victim).write_text("mine")

    refused = write(name, out)

    assert (refused.exit_code, files_under(tmp_path)) == (2, {victim: b"mine"})
    assert "--force" in refused.stderr
    assert write(name, out, "--force").exit_code == 0
    assert (tmp_path / victim).stat().st_size > len("mine")


@pytest.mark.parametrize(
    ("name", "again"),
    [("timeline", 0), ("dashboard", 0), ("export", 2), ("att-manifest", 2), ("archive create", 2)],
)
def test_missing_folders_are_made_and_only_a_page_is_written_again(write, name, again):
    assert [write(name, "new/folder/out").exit_code for _ in range(2)] == [0, again]


def test_a_timeline_replaces_an_empty_file_and_its_like_but_no_dashboard(write, tmp_path):
    (page := tmp_path / "page").touch()
    for pages in (1, 3):
        assert write("timeline", page, "--pages", pages).exit_code == 0
        assert page.read_text().count("<section") == pages
    write("dashboard", "site")
    assert "is not a roclake timeline" in write("timeline", "site/index.html").stderr


def test_the_demo_writes_over_its_own_captures_only(write, tmp_path):
    write_kernel_trace(tmp_path / "captures/llm-pretrain")
    (tmp_path / "captures/llm-pretrain/roclake.toml").write_text('owner = "me"')
    mine = files_under(tmp_path)

    result = write("demo", ".")

    assert (result.exit_code, files_under(tmp_path)) == (2, mine)
    assert "is not a roclake demo" in result.stderr
    assert {write_captures(Settings(), "d") for _ in range(2)} == {tmp_path / "d/captures"}
