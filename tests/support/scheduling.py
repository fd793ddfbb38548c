"""A pytest plug-in that marks the tests that `make quick` leaves out, and orders the work."""

import pytest

# A test is marked `slow` if it uses one of these fixtures, directly or through another.
SERVER_FIXTURES = {
    "browser",
    "controller",
    "dask_cluster",
    "kubernetes",
    "own_cluster",
    "prefect_home",
    "remote_cluster",
    "s3_server",
    "slurm",
}
# Parameters whose test asks for the S3 server only once it runs.
S3_PARAMETERS = ("s3", "in_s3")

# Each line goes to one worker, which sets up its shared fixtures once. The longest come first, so
# that the workers finish together. Every other file is a group of its own.
GROUPS = [
    ("tests/flows/",),
    ("tests/faults/test_storage_faults.py",),
    ("tests/test_stateful.py",),
    ("tests/archive/test_real_captures.py",),
    ("tests/docs/test_examples.py",),
    ("tests/report/test_demo.py", "tests/mcp/test_server.py"),
    ("tests/analysis/test_real_workloads.py",),
    ("tests/deploy/test_slurm.py",),
    ("tests/formats/trace/builtin/",),
    ("tests/test_packaging.py",),
    ("tests/storage/",),
    ("tests/faults/test_cluster_faults.py",),
]


def needs_server(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    on_s3 = any(isinstance(value, str) and value in S3_PARAMETERS for value in parameters)
    return on_s3 or not SERVER_FIXTURES.isdisjoint(item.fixturenames)


def position(item):
    found = (number for number, paths in enumerate(GROUPS) if item.nodeid.startswith(paths))
    return next(found, len(GROUPS))


@pytest.hookimpl(tryfirst=True)  # before `-m` selects tests and pytest-xdist reads their groups
def pytest_collection_modifyitems(items):
    items.sort(key=position)
    for item in items:
        is_listed = position(item) < len(GROUPS)
        group = position(item) if is_listed else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(str(group)))
        if needs_server(item):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    assert needs_server(item) or SERVER_FIXTURES.isdisjoint(item.fixturenames), (
        "this test asked for a server as it ran: add its parameter to S3_PARAMETERS"
    )
    return result
