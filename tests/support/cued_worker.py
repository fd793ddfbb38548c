"""Preloaded by a Dask worker. Files beside a capture tell it to stop just before the commit.

`poison` kills the worker. `hold` is renamed to `held`, gets the worker's pid, and keeps the worker
waiting for as long as it exists.
"""

import os
import signal
import time
from pathlib import Path


def dask_setup(worker):
    from roclake.ingest import commit

    check = commit.require_within_grace

    def before_commit(source, *args):
        folder = Path(source).parent
        if (folder / "poison").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (folder / "hold").exists():
            (folder / "hold").write_text(str(os.getpid()))
            (folder / "hold").rename(folder / "held")
            while (folder / "held").exists():
                time.sleep(0.02)
        check(source, *args)

    commit.require_within_grace = before_commit
