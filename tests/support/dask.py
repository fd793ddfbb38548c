"""A Dask scheduler and workers as processes of their own, on loopback and with TLS.

They share neither a working folder nor any variable with the test.
"""

import os
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client, Security

from tests.support.needs import ROOT
from tests.support.processes import free_ports, running, wait_until


class RemoteCluster:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.log, self._pem = folder / "log", write_certificate(folder / "tls.pem")
        [port] = free_ports(1)
        self.address = f"tls://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", port)
        security = Security(tls_ca_file=self._pem, tls_client_cert=self._pem)
        self.client = Client(self.address, security=security, timeout=180, set_as_default=False)

    @property
    def env(self):
        """What a submitter needs."""
        return {
            "ROCLAKE_SCHEDULER": self.address,
            "ROCLAKE_CLUSTER__TLS_CA_FILE": self._pem,
            "ROCLAKE_CLUSTER__TLS_CERT": self._pem,
        }

    def add_worker(self, *options, path=()):
        """It follows the cues of tests/support/cued_worker.py. `path` comes first on its path."""
        cued = ("--preload", "tests.support.cued_worker")
        return self._start("worker", self.address, "--nthreads", 1, *cued, *options, path=path)

    def wait_for_workers(self, count):
        wait_until(lambda: len(self.client.nthreads()) == count, f"{count} workers")

    def _start(self, role, *options, path=()):
        command = [
            *(sys.executable, "-m", f"distributed.cli.dask_{role}", *options),
            *("--host", "127.0.0.1", "--protocol", "tls"),
            *("--tls-ca-file", self._pem, "--tls-cert", self._pem),
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        ]
        env = {
            "PYTHONPATH": os.pathsep.join(map(str, (*path, ROOT))),
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            # Should the submitter's endpoint get lost, requests still stay on this machine.
            "AWS_ENDPOINT_URL": self.address.replace("tls", "http"),
            # The worst case: one death fails every task that the worker held.
            "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        return self._stack.enter_context(running(command, self.log, cwd=self.folder, env=env))


@contextmanager
def remote_cluster(folder):
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        cluster = RemoteCluster(folder, stack)
        with cluster.client:
            yield cluster


def write_certificate(path):
    """A self-signed certificate and its key in one file, which is its own authority."""
    made = Security.temporary()
    path.write_text(made.tls_client_cert + made.tls_client_key)
    return str(path)
