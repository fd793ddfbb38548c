"""Whether anyone still waits for the Dask task that this thread runs."""

import sys


def task_is_cancelled() -> bool:
    """Dask cannot interrupt a running task. It only marks it, so long work has to look."""
    workers = sys.modules.get("distributed.worker")
    thread = getattr(workers, "thread_state", None)
    key = getattr(thread, "key", None)
    if thread is None or key is None:
        return False
    task = thread.execution_state["worker"].state.tasks.get(key)
    return task is None or task.state == "cancelled"
