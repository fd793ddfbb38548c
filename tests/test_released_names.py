"""A program written against the first release runs unedited."""

import ast
import importlib
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.rocprofv3 import write_kernel_trace

# Those that its manual names, for plug-ins and for Prefect.
PUBLIC = (
    *(f"pipeline.formats.{name}" for name in ("listing", "probe", "reader", "records.spool")),
    *(f"pipeline.formats.{name}" for name in ("text", "json_stream", "sqlite")),
    *(f"pipeline.model.{name}" for name in ("errors", "facts", "tables.table")),
)


def module_files(release):
    files = (path.relative_to(release.folder) for path in release.folder.rglob("*.py"))
    return {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in files}


def python_examples(release, page):
    return re.findall(r"^```python\n(.*?)^```", (release.folder / page).read_text(), re.S | re.M)


def test_every_module_imports_as_an_alias(release):
    for name, path in module_files(release).items():
        holds_code = len(ast.parse((release.folder / path).read_text()).body) > 1
        if holds_code and name not in ("pipeline", "flows.__main__"):
            module = importlib.import_module(name)
            assert module.__name__.startswith("roclake"), name
            assert module is sys.modules[module.__name__]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_documented_modules_keep_their_names(release, name):
    tree = ast.parse((release.folder / module_files(release)[name]).read_text())
    names = {node.name for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    for node in (node for node in tree.body if isinstance(node, ast.Assign)):
        target = ast.unparse(node.targets[0])
        names |= set(ast.literal_eval(node.value)) if target == "__all__" else {target}
    module = importlib.import_module(name)
    assert names
    assert [n for n in names if not n.startswith("_") and not hasattr(module, n)] == []


def test_the_old_names_are_the_same_objects():
    from pipeline.formats import text
    from pipeline.formats.reader import Reader

    import pipeline
    import roclake
    from roclake import plugins

    assert (pipeline.Lake, pipeline.RoclakeError) == (roclake.Lake, roclake.RoclakeError)
    assert (Reader, text.CsvFile) == (plugins.Reader, plugins.CsvFile)
    with pytest.raises(ModuleNotFoundError, match=r"pipeline\.formats\.nothing"):
        importlib.import_module("pipeline.formats.nothing")


def test_its_prefect_entry_points_are_todays_flows(release):
    from prefect.flows import load_flow_from_entrypoint

    from roclake_flows.archive import archive
    from roclake_flows.nightly import nightly

    deployments = yaml.safe_load((release.folder / "deploy/prefect.yaml").read_text())[
        "deployments"
    ]
    assert [load_flow_from_entrypoint(one["entrypoint"]) for one in deployments] == [
        nightly,
        archive,
    ]


def test_the_examples_and_the_plug_in_of_its_manual_run(release, tmp_path):
    write_kernel_trace(tmp_path / "captures", ["gemm", "gemm", "softmax"])
    (tmp_path / "captures/acme.csv").write_text("acme_kernel,began,ended\nacme_k,100,250\n")
    [plug_in] = python_examples(release, "docs/formats.md")
    (tmp_path / "acme.py").write_text(plug_in)
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[roclake.readers]\nacme = acme:AcmeReader\n")
    [example] = python_examples(release, "docs/python.md")
    (tmp_path / "example.py").write_text(example)
    (tmp_path / "session.txt").write_text(python_examples(release, "docs/regressions.md")[0])

    def run(*args):
        return subprocess.check_output([sys.executable, *args], cwd=tmp_path, text=True)

    assert "'kernel_name': 'gemm'" in run("example.py")
    assert run("-m", "doctest", "session.txt") == ""
    query = "SELECT kernel_name, total_ns FROM kernel_summary WHERE kernel_name = 'acme_k'"
    assert "acme_k,150" in run("-m", "flows", "sql", query, "--format", "csv")
