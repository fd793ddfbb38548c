"""Requests to a real S3 server for the same night, in a small lake and in a larger one."""

import os
from unittest import mock

from tests.benchmarks.harness import Row
from tests.support.s3 import seaweedfs
from tests.support.s3_nights import requests_of_a_night
from tests.support.s3_proxy import proxy_to

SMALL, LARGE, NEW = 10, 200, 10


def run(work):
    with (
        seaweedfs() as s3,
        proxy_to(s3) as proxy,
        mock.patch.dict(os.environ, s3.env | {"AWS_ENDPOINT_URL": proxy.endpoint}),
    ):
        small, large = (
            requests_of_a_night(s3, proxy, work / str(old), old=old, new=NEW)
            for old in (SMALL, LARGE)
        )
    for kind in small:
        (few, few_pages), (many, many_pages) = _split(small[kind]), _split(large[kind])
        yield Row(
            f"{NEW} {kind}" if kind == "new captures" else kind.capitalize(),
            f"{many}+{many_pages} ({few}+{few_pages})",
            "only listings grow with the lake",
            many <= few,
        )


def _split(requests):
    return requests.total() - requests["LIST"], requests["LIST"]
