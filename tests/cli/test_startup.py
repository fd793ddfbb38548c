"""What a command loads and compiles. The times are in the benchmark `startup`."""

import json
import re

from tests.support.rocprofv3 import Process, write_kernel_trace
from tests.support.rocprofv3_json import write_results

SLOW = {"pandas", "numba", "prefect", "distributed", "pyiceberg", "pydantic_settings", "httpx"}
NOTICE = "Compiling the code that this input needs"

PLUG_IN = """
import pandas, pyarrow
from roclake.plugins import Capture, Match, Reader

class FrameReader(Reader):
    format = "frame"

    def recognize(self, probe):
        return Match(self.format)

    def read(self, source):
        ends = pyarrow.array(pandas.Series([30.0, float("nan")]), pyarrow.int64())
        rows = {"kernel_name": ["a", "b"], "start_ns": [10, 40], "end_ns": ends}
        yield Capture(rows=[("dispatches", pyarrow.record_batch(rows))])
"""


def loaded(roclake, *args):
    result = roclake.run(*args, env={"PYTHONVERBOSE": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    modules = set(re.findall(r"^import '([\w.]+)'", result.stderr, re.M))
    assert "roclake.cli.app" in modules
    return modules


def test_commands_on_a_small_lake_load_only_what_they_need(roclake, inbox):
    write_kernel_trace(inbox)

    assert not loaded(roclake, "ingest", inbox) & SLOW
    assert not loaded(roclake, "explain", inbox) & SLOW
    assert not loaded(roclake, "status") & (SLOW | {"fsspec", "roclake.ingest"})
    unused = {"fsspec", "roclake.formats", "roclake.analysis", "roclake.cli.archive"}
    assert not loaded(roclake, "sql", "FROM captures") & (SLOW | unused)
    assert not loaded(roclake, "--help") & (SLOW | {"duckdb", "pyarrow"})


def test_nanoseconds_are_still_printed(roclake, inbox):
    write_kernel_trace(inbox)
    roclake.ingest(inbox)
    result = roclake.run("sql", "SELECT make_timestamp_ns(1000000123) AS t", "--format", "csv")
    assert result.stdout == "t\n1970-01-01 00:00:01.000000123\n"


def test_a_plug_in_can_still_convert_from_pandas(roclake, inbox, tmp_path):
    (inbox / "any").write_text("text")
    (info := tmp_path / "frames-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: frames\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[roclake.readers]\nframe = frames:FrameReader\n")
    (tmp_path / "frames.py").write_text(PLUG_IN)

    result = roclake.run("ingest", inbox, cwd=tmp_path)

    assert result.returncode == 0, result.stdout
    assert roclake.column("SELECT end_ns FROM dispatches ORDER BY start_ns") == [30, None]


def test_the_first_command_says_that_it_compiles_and_only_what_it_needs(roclake, inbox, tmp_path):
    cache = tmp_path / "numba"

    def validate():
        result = roclake.run("validate", inbox, "--json", env={"NUMBA_CACHE_DIR": str(cache)})
        assert json.loads(result.stdout)["valid"] == 1
        return result.stderr.count(NOTICE), {file.parent.name for file in cache.rglob("*.nbc")}

    kernels = ["gemm"] * 4000
    write_results(Process(inbox), kernels=kernels[:2])
    assert validate() == (0, set())

    write_results(Process(inbox), kernels=kernels)
    notices, [folder] = validate()
    assert notices == 1
    assert folder.startswith("json_")

    assert validate()[0] == 0
