"""Counts the requests of each kind of work on a lake in S3."""

from collections import Counter

from roclake import Lake
from tests.support.cli import Roclake
from tests.support.rocprofv3 import Process


def requests_of_a_night(s3, proxy, folder, *, old, new):
    """For each kind of work, its requests by method, on a lake that starts with `old` captures."""
    source, roclake = s3.url(), Roclake(s3.url())
    lake, counts = Lake(roclake.lake), {}

    def deliver(day, count):
        for number in range(count):
            process = Process(folder / "inbox" / day / f"job{number}")
            for file in (process.kernels(["gemm", "norm"]), process.api_calls(["hipMalloc"])):
                s3.fs.put_file(str(file), f"{source}/{file.relative_to(folder / 'inbox')}")

    def ingest(expected):
        assert lake.ingest(source, workers=0).ingested == expected

    def dashboard():
        assert roclake("dashboard", "--out", folder / "pages").exit_code == 0

    def count(work, function, *args):
        proxy.requests.clear()
        function(*args)
        counts[work] = Counter(request.method for request in proxy.requests)

    deliver("2026-03-01", old)
    ingest(old)
    dashboard()
    count("nothing new", ingest, 0)
    deliver("2026-03-02", new)
    count("new captures", ingest, new)
    count("the dashboard after them", dashboard)
    one = lake.sql("SELECT min(capture_id) FROM captures")[0][0].as_py()
    count("one kernel's history", lake.sql, "FROM kernel_summary WHERE kernel_name = 'gemm'")
    count("one capture's dispatches", lake.sql, f"FROM dispatches WHERE capture_id = '{one}'")
    return counts
