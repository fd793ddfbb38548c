import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import roclake

PROGRAM = """
import numpy as np
import roclake.analysis.changes.scan
import roclake.formats.toolkit.sqlite.cells
import roclake.formats.trace.builtin.stream
from roclake.export.perfetto.lanes import Lanes
from roclake.formats.toolkit.json import compiling

assert compiling._compiled()
starts, ends = np.array([0, 5, 20]), np.array([10, 15, 30])
print(Lanes().assign(np.zeros(3, np.int64), starts, ends, np.ones(3, bool)).tolist())
"""


@pytest.mark.parametrize("writable", [True, False])
def test_compiled_code_runs_with_or_without_a_cache_folder(tmp_path, writable):
    package = tmp_path / "roclake"
    shutil.copytree(
        Path(roclake.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    home = tmp_path / "home"
    if not writable:
        # A file in place of each cache folder stops root too, which permissions would not.
        home.touch()
        for module in list(package.rglob("__init__.py")):
            (module.parent / "__pycache__").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(tmp_path)}

    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
    )

    assert printed == "[0, 1, 0]\n"
    assert any(tmp_path.rglob("*.nbi")) == writable
