"""Dask workers as Slurm jobs: as many as the remaining work needs, and none afterwards."""

import math
import os
import shlex
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Client, Security

from roclake.cluster.client import Cluster, ClusterError, own_scheduler
from roclake.settings import Settings
from roclake.settings.cluster import SLURM
from roclake.support.errors import UsageError

_ASK_SLURM_EVERY_SECONDS = 10
_COMMAND_SECONDS = 120
_MAX_FAILED_STARTS = 3


@contextmanager
def slurm_cluster(settings: Settings) -> Iterator[Cluster]:
    check_slurm(settings)
    # Whoever can reach a scheduler can run code through it, so each run gets a key of its own.
    security = Security.temporary()
    host, _, port = (settings.cluster.slurm.host or socket.gethostname()).partition(":")
    with ExitStack() as stack:
        try:
            own = own_scheduler(
                n_workers=0, host=host, scheduler_port=int(port or 0), security=security
            )
            client = stack.enter_context(own)
        except (RuntimeError, ValueError) as error:
            raise ClusterError(
                SLURM,
                f"no scheduler can listen on {host} ({error.__cause__ or error})",
                "Set cluster.slurm.host to an address of this machine that the nodes can reach",
            ) from None
        cluster = _SlurmCluster(client, settings, security)
        stack.callback(cluster.cancel_all)
        yield cluster


def check_slurm(settings: Settings) -> str:
    """Check a worker's job script with `sbatch --test-only`."""
    script = job_script(settings, "roclake-check", "tls://scheduler:8786", Security())
    _slurm("sbatch", "--test-only", script=script)
    slurm = settings.cluster.slurm
    return f"Slurm accepts the workers' jobs: up to {slurm.max_jobs}, of {slurm.cores} cores each"


def job_script(settings: Settings, name: str, scheduler: str, security: Security) -> str:
    """The TLS key is inside the script, which Slurm shows only to its owner."""
    try:
        from dask_jobqueue.slurm import SLURMJob
    except ImportError:
        remedy = "Install roclake with its slurm extra"
        raise UsageError(SLURM, "dask-jobqueue is not installed", remedy) from None
    slurm = settings.cluster.slurm
    pem = security.get_tls_config_for_role("worker")
    tls = {"CA_FILE": pem["ca_file"], "WORKER__CERT": pem["cert"], "WORKER__KEY": pem["key"]}
    variables = {f"COMM__TLS__{key}": value or "" for key, value in tls.items()}
    variables |= {f"WORKER__MEMORY__{key}": "False" for key in ("TARGET", "SPILL", "PAUSE")}
    logs = slurm.log_dir and os.path.abspath(os.path.expanduser(slurm.log_dir))
    if logs:
        os.makedirs(logs, exist_ok=True)
    output = shlex.quote(f"{logs}/roclake-%j.log") if logs else os.devnull
    job = SLURMJob(
        scheduler,
        name=name,
        job_name="roclake-worker",
        queue=slurm.partition,
        account=slurm.account,
        walltime=slurm.walltime,
        cores=slurm.cores,
        processes=slurm.cores,
        memory=f"{slurm.memory_gib}GiB",
        python=shlex.quote(slurm.python or sys.executable),
        protocol="tls",
        death_timeout=60,
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        job_extra_directives=[
            "--chdir=/",
            f"--output={output}",
            *slurm.directives,
        ],
        job_script_prologue=[
            *slurm.prologue,
            "set +x",
            *(f"export DASK_DISTRIBUTED__{k}={shlex.quote(v)}" for k, v in variables.items()),
        ],
    )
    return str(job.job_script())


class _SlurmCluster(Cluster):
    """Dask's own scaling never learns that a job failed, or that one of several workers ended."""

    def __init__(self, client: Client, settings: Settings, security: Security) -> None:
        super().__init__(client, SLURM)
        self._settings, self._security = settings, security
        self._jobs: dict[str, str] = {}
        """Slurm's id of each job, by the name that its workers' names start with."""
        self._connected: set[str] = set()
        self._failed_starts = 0
        self._asked = float("-inf")

    def scale(self, remaining: int) -> None:
        workers = self._workers()
        self._connected |= workers.keys()
        if time.monotonic() - self._asked < _ASK_SLURM_EVERY_SECONDS:
            return
        self._asked = time.monotonic()
        slurm = self._settings.cluster.slurm
        wanted = min(slurm.max_jobs, math.ceil(remaining / slurm.cores))
        try:
            self._forget_ended()
            while len(self._jobs) < wanted:
                self._start_job()
            self._shrink(len(self._jobs) - wanted, workers)
        except ClusterError:
            # A busy controller or a full quota is no reason to stop while there are jobs.
            if not self._jobs:
                raise
        if self._failed_starts >= _MAX_FAILED_STARTS and not workers:
            raise ClusterError(
                SLURM,
                f"{self._failed_starts} jobs ended before a worker of theirs connected",
                "Set cluster.slurm.log_dir and read their logs; check python, prologue and host",
            )

    def cancel_all(self) -> None:
        self._cancel(list(self._jobs))

    def _workers(self) -> dict[str, list[str]]:
        """The addresses of each job's workers."""
        found: dict[str, list[str]] = {}
        for address, worker in self.client.scheduler_info(n_workers=-1)["workers"].items():
            found.setdefault(str(worker["name"]).partition("-")[0], []).append(address)
        return found

    def _forget_ended(self) -> None:
        if not self._jobs:
            return
        queued = _slurm("squeue", "--noheader", "--me", "--format=%A").split()
        for name in [name for name, job_id in self._jobs.items() if job_id not in queued]:
            del self._jobs[name]
            self._failed_starts = 0 if name in self._connected else self._failed_starts + 1

    def _start_job(self) -> None:
        name = f"job{uuid.uuid4().hex[:12]}"
        script = job_script(self._settings, name, self.client.scheduler.address, self._security)
        self._jobs[name] = _slurm("sbatch", "--parsable", script=script).strip().partition(";")[0]

    def _shrink(self, surplus: int, workers: dict[str, list[str]]) -> None:
        """Cancel queued jobs first, and then idle ones."""
        if surplus <= 0:
            return
        holding: tuple[dict[str, Any], ...] = (self.client.processing(), self.client.has_what())
        busy = {address for tasks in holding for address in tasks if tasks[address]}
        idle = [name for name in self._jobs if busy.isdisjoint(workers.get(name, ()))]
        self._cancel(sorted(idle, key=lambda name: name in workers)[:surplus])

    def _cancel(self, names: list[str]) -> None:
        if names:
            # If this fails, the workers end by themselves a minute after the scheduler.
            with suppress(ClusterError):
                _slurm("scancel", *(self._jobs.pop(name) for name in names))


def _slurm(*command: str, script: str | None = None) -> str:
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_COMMAND_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        remedy = "Run roclake on a node that can submit jobs, with Slurm's commands on PATH"
        raise ClusterError(SLURM, f"{command[0]} cannot be run ({error})", remedy) from None
    if done.returncode:
        cause = f"{command[0]} failed ({' '.join(done.stderr.split())})"
        raise ClusterError(SLURM, cause, "Check [cluster.slurm] against `sinfo`")
    return done.stdout
