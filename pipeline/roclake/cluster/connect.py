"""Gets a Dask cluster: a local one, one that exists, or one of Slurm jobs."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Client, Security

from roclake.cluster.client import Cluster, ClusterError, own_scheduler, version_mismatch
from roclake.cluster.remote import own_versions, version_reporter
from roclake.cluster.slurm import check_slurm, slurm_cluster
from roclake.formats.trace.amd.locate import named_library
from roclake.settings import Settings
from roclake.settings.cluster import SLURM
from roclake.settings.report import ReportSettings
from roclake.settings.s3 import S3Settings
from roclake.storage.locations import absolute, filesystem, is_s3
from roclake.storage.scratch import clear_abandoned
from roclake.support.errors import UsageError


@contextmanager
def open_cluster(settings: Settings, local_workers: int = 1) -> Iterator[Cluster]:
    """The cluster that the settings name, or else that many local workers."""
    with ExitStack() as stack:
        stack.enter_context(_quiet_dask())
        if settings.scheduler == SLURM:
            yield stack.enter_context(slurm_cluster(settings))
        elif settings.scheduler:
            cluster = Cluster(stack.enter_context(_connect(settings)), settings.scheduler)
            _require_same_versions(cluster)
            yield cluster
        else:
            stack.callback(clear_abandoned, settings.scratch)  # of workers stopped in a task
            own = own_scheduler(host="127.0.0.1", n_workers=local_workers, threads_per_worker=1)
            yield Cluster(stack.enter_context(own), "the local cluster")


def check_cluster(settings: Settings) -> str:
    """Describe the cluster that the settings name, or raise why it cannot be used."""
    if settings.scheduler == SLURM:
        return check_slurm(settings)
    with open_cluster(settings) as cluster:
        return f"{cluster.name} has {cluster.threads()} worker threads; {own_versions()}"


def settings_for_workers(settings: Settings, *locations: str) -> Settings:
    """The settings, with absolute paths and with what this process's environment adds."""
    decoder, objdump = named_library(settings), settings.traces.objdump
    if objdump and os.sep in objdump:
        objdump = absolute(objdump)
    update: dict[str, Any] = {
        "decoder_lib": decoder and absolute(decoder),
        "traces": settings.traces.model_copy(update={"objdump": objdump}),
        "report": ReportSettings(),  # workers have no use for the webhooks, which are secrets
        "s3": S3Settings(),
    }
    if remote := next(filter(is_s3, (settings.lake, *locations)), None):
        send = settings.cluster.send_credentials or not settings.scheduler
        update["s3"] = filesystem(remote, settings).portable_settings(credentials=send)
    return settings.model_copy(update=update)


@contextmanager
def _connect(settings: Settings) -> Iterator[Client]:
    address, seconds = str(settings.scheduler), settings.cluster.connect_seconds
    security = _security(settings)
    try:
        client = Client(address, security=security, timeout=seconds, set_as_default=False)
    except (ValueError, KeyError) as error:
        remedy = "Give an address such as tcp://host:8786 or tls://host:8786, or `slurm`"
        raise UsageError(address, f"it is not a scheduler's address ({error})", remedy) from None
    except (OSError, RuntimeError, TypeError) as error:
        raise ClusterError(
            address,
            f"the scheduler cannot be reached ({error.__cause__ or error})",
            "Check that it runs, and that the address and the [cluster] TLS settings are its own",
        ) from None
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=seconds)


def _security(settings: Settings) -> Security:
    tls, address = settings.cluster, str(settings.scheduler)
    files = {"tls_ca_file": tls.tls_ca_file, "tls_client_cert": tls.tls_cert}
    files["tls_client_key"] = tls.tls_key
    given = {name: os.path.expanduser(path) for name, path in files.items() if path}
    if given and not address.startswith("tls://"):
        raise UsageError(address, "TLS is set, but this address has none", "Start it with tls://")
    # With nothing given here, Dask's own configuration holds.
    security = Security(require_encryption=True, **given) if given else Security()
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise UsageError(
            ", ".join(given.values()) or "Dask's TLS settings",
            f"these cannot be loaded for TLS ({error.strerror})",
            "Give PEM files: the authority, the submitter's certificate and its key",
        ) from None
    if context is None and address.startswith("tls://"):
        remedy = "Set tls_ca_file, tls_cert and tls_key under [cluster]"
        raise UsageError(address, "no certificate is set for TLS", remedy)
    return security


def _require_same_versions(cluster: Cluster) -> None:
    """Workers that join later check for themselves, before they unpickle a task."""
    client, report = cluster.client, version_reporter()
    try:
        found = {"the scheduler": client.run_on_scheduler(report)}
        if found["the scheduler"] == own_versions():
            answers = client.run(report, on_error="ignore")
            found |= {f"worker {address}": versions for address, versions in answers.items()}
    except Exception as error:  # under another Python, even this function may not load
        raise version_mismatch(
            cluster.name, "the scheduler", f"unknown versions ({error})"
        ) from None
    for who, versions in found.items():
        if versions != own_versions():
            raise version_mismatch(cluster.name, who, versions)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each failure that the run's report explains anyway."""
    loggers = map(logging.getLogger, ("distributed", "distributed.client"))
    levels = {} if os.environ.get("ROCLAKE_DEBUG") else {logger: logger.level for logger in loggers}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
