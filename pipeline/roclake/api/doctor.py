"""Checks everything that a nightly run depends on. It creates no lake and leaves no file behind."""

import os
import re
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal
from urllib.parse import urlsplit

from roclake.formats.trace.amd.locate import HOW_TO_GET, LIBRARY, find_library, named_library
from roclake.formats.trace.disassembly.objdump import PROGRAM, find_objdump
from roclake.ingest.discover.label_files import labels_from_path
from roclake.ingest.discover.sources import resolve_sources
from roclake.ingest.discover.walk import Walker, open_source, unreadable
from roclake.lake.layout import MARKER, open_lake, store_of
from roclake.lake.manifests import Manifests
from roclake.schema.labels import clean_labels
from roclake.settings import Settings
from roclake.settings.cluster import SLURM
from roclake.settings.load import load_settings, parse_toml, unknown_variables
from roclake.storage.locations import absolute, filesystem, is_local, is_s3
from roclake.storage.mounts import node_local_locks
from roclake.support.display import duration, plural, size
from roclake.support.errors import CaptureDeferred, RoclakeError, UsageError

Verdict = Literal["ok", "warning", "failed", "skipped"]
Check = Callable[[], str]
"""Returns what it found, or raises an error."""

_MIN_SCRATCH_BYTES = 2**30
_MIN_WORKER_BYTES = 2**30
_SECRETS = {"report": ("webhook_url", "owner_webhooks"), "s3": ("secret_access_key",)}
_FIRST_LLVM_WITH_GFX950 = 20


@dataclass(frozen=True)
class CheckResult:
    check: str
    verdict: Verdict
    detail: str
    remedy: str | None = None


class _CheckWarning(RoclakeError):
    """A run would work, but not as well as it should."""


def examine(
    sources: Sequence[str],
    config: Path | None,
    flags: Mapping[str, str | None],
    extra_checks: Mapping[str, Check],
) -> Iterator[CheckResult]:
    """One result for each check, as it ends. A failure stops only the checks that depend on it."""
    file = config or os.environ.get("ROCLAKE_CONFIG")
    first = _run("settings", lambda: _settings(load_settings(config, **flags), file))
    yield first
    for unknown in unknown_variables(os.environ):
        yield CheckResult(
            "settings", "warning", f"{unknown.source}: {unknown.cause}", unknown.remedy
        )
    if first.verdict != "failed":
        yield from _examine_with(load_settings(config, **flags), sources)
    yield from (_run(name, check) for name, check in extra_checks.items())


def _examine_with(settings: Settings, sources: Sequence[str]) -> Iterator[CheckResult]:
    reachable = []
    if not (sources := sources or settings.sources):
        yield CheckResult("source", "warning", "none is set", "Set sources in the settings")
    for source in sources:
        yield (result := _run("source", partial(_source, source, settings)))
        if result.verdict != "failed":
            reachable.append(absolute(source))
    yield (lake := _run("lake", partial(_lake, settings)))
    if lake.verdict == "failed":
        yield CheckResult("create-if-absent", "skipped", "the lake is out of reach")
    else:
        yield _run("create-if-absent", partial(_safe_writes, settings))
        if store_of(settings).stat(MARKER):
            reachable.append(store_of(settings).url(MARKER))
    yield _run("scratch", partial(_scratch, settings))
    yield _run("dashboard", partial(_dashboard, settings))
    yield _run("scheduler", partial(_scheduler, settings, reachable))
    yield _run("decoder", partial(_decoder, settings))
    yield _run("disassembler", partial(_disassembler, settings))


def _run(name: str, check: Check) -> CheckResult:
    try:
        return CheckResult(name, "ok", check())
    except RoclakeError as error:
        verdict: Verdict = "warning" if isinstance(error, _CheckWarning) else "failed"
        return CheckResult(name, verdict, f"{error.source}: {error.cause}", error.remedy)
    except OSError as error:
        return CheckResult(
            name, "failed", str(error), "Check the path, its permissions and its storage"
        )


def _settings(settings: Settings, file: Path | str | None) -> str:
    labels_from_path(settings.path_template, "", "")
    try:
        clean_labels(settings.labels)
    except ValueError as error:
        raise UsageError("labels", str(error), "Correct the label") from None
    if not file:
        return "no file; defaults, flags and the environment"
    path = Path(file).expanduser()
    written = parse_toml(path.read_bytes())
    secrets = [
        key for part, keys in _SECRETS.items() for key in keys if key in written.get(part, ())
    ]
    if secrets and path.stat().st_mode & stat.S_IROTH:
        remedy = "Run `chmod o-r` on it, or move the secret to the environment"
        raise _CheckWarning(str(file), f"it holds {secrets[0]}, and every user can read it", remedy)
    return str(file)


def _source(source: str, settings: Settings) -> str:
    [(root, named)] = resolve_sources([source], settings).items()
    walker = Walker([root, *map(absolute, settings.extra_roots)], settings)
    files = [f for f in walker.files(root, recursive=not named) if not named or f.path in named]
    denied = [problem.source for problem in walker.problems if not named]
    if is_local(root):
        denied += [file.path for file in files if not os.access(file.path, os.R_OK)]
    elif sample := next((file for file in files if file.size), None):
        try:  # a policy may allow listing and forbid reading
            with open_source(sample.path, settings) as stream:
                stream.read(1)
        except OSError as error:
            cause = unreadable(sample.path, error).cause
            raise RoclakeError(sample.path, cause, "Allow s3:GetObject on the sources") from None
    if denied:
        raise _CheckWarning(
            source,
            f"{plural(len(denied), 'path')} cannot be read, such as {denied[0]}",
            "Give this user's group access, and set umask 027 in the jobs",
        )
    if not files:
        raise _CheckWarning(source, "it is empty", "Check that the jobs write their captures here")
    age = duration(max(time.time_ns() - max(file.modified_ns for file in files), 10**9))
    return f"{source}: {plural(len(files), 'file')}, the newest {age} old"


def _lake(settings: Settings) -> str:
    store = store_of(settings)
    try:
        exists = store.stat(MARKER)
    except OSError as error:
        if is_local(store.root):
            raise
        remedy = "Check the endpoint and the keys, in AWS_* or under [s3], and the bucket's policy"
        raise RoclakeError(store.root, f"it cannot be opened ({error})", remedy) from None
    if exists:
        return f"{store.root}: {plural(len(Manifests(open_lake(settings)).revisions()), 'capture')}"
    if is_local(store.root):
        writable_folder(store.root, "lake")
    elif is_s3(store.root):
        _require_bucket(store.root, settings)
    return f"{store.root}: the first run will create it"


def _require_bucket(url: str, settings: Settings) -> None:
    """Some stores create a bucket on the first write, which would hide a mistyped name."""
    bucket = urlsplit(url).netloc
    try:
        with suppress(PermissionError):  # a policy may cover only the lake's folder
            filesystem(url, settings).call_s3("head_bucket", Bucket=bucket)
    except FileNotFoundError:
        remedy = "Create it, or correct the lake's URL"
        raise RoclakeError(url, f"there is no bucket {bucket}", remedy) from None


def _safe_writes(settings: Settings) -> str:
    if is_local(lake := absolute(settings.lake)):
        settings = settings.model_copy(update={"lake": str(writable_folder(lake, "lake"))})
    store_of(settings).require_safe_writes()
    if is_local(lake):
        _require_shared_locks(Path(settings.lake), "a publish could replace a newer catalog")
    return "the store keeps two writers apart"


def _require_shared_locks(folder: Path, risk: str) -> None:
    if found := node_local_locks(folder):
        raise _CheckWarning(
            str(folder),
            f"it is mounted with {found[0]}, so its locks exclude nobody on another node: {risk}",
            f"Mount it with {found[1]} on every node, or write to it from one node only",
        )


def writable_folder(location: str, setting: str) -> Path:
    """The folder or, if it does not exist yet, its nearest existing parent."""
    path = Path(absolute(location))
    folder = next(folder for folder in (path, *path.parents) if folder.exists())
    if not folder.is_dir():
        raise RoclakeError(str(folder), "it is a file", f"Set {setting} to a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        remedy = f"Change its owner or mode, or set {setting} to another folder"
        raise RoclakeError(str(folder), "this user cannot write to it", remedy)
    return folder


def _scratch(settings: Settings) -> str:
    location = settings.scratch or gettempdir()
    free = shutil.disk_usage(writable_folder(location, "scratch")).free
    if free < _MIN_SCRATCH_BYTES:
        raise _CheckWarning(
            location, f"only {size(free)} is free", "Set scratch to a larger local disk"
        )
    return f"{location}: {size(free)} free"


def _dashboard(settings: Settings) -> str:
    if not (folder := settings.report.dashboard_dir):
        if is_local(absolute(settings.lake)):
            return "in the lake's folder"
        remedy = "Set report.dashboard_dir to a local folder"
        raise _CheckWarning(
            settings.lake, "this lake has no local folder, so none is written", remedy
        )
    if not is_local(folder):
        raise UsageError(folder, "it is a URL", "Set report.dashboard_dir to a local folder")
    existing = writable_folder(folder, "report.dashboard_dir")
    _require_shared_locks(existing, "two refreshes could mix their pages")
    return folder


def _scheduler(settings: Settings, locations: list[str]) -> str:
    if not settings.scheduler:
        return "none is set, so the workers run on this machine"
    from roclake.cluster.connect import check_cluster, open_cluster, settings_for_workers

    if settings.scheduler == SLURM:
        return check_cluster(settings)
    with open_cluster(settings) as cluster:
        sent = settings_for_workers(settings, *locations)
        missed = cluster.client.run(_first_unreachable, locations, sent, on_error="return")
        limits = cluster.client.run(_memory_limit, on_error="ignore")
    if not missed:
        remedy = f"Start some with `dask worker {settings.scheduler}`, unless they start on demand"
        raise _CheckWarning(settings.scheduler, "it has no workers", remedy)
    for worker, what in missed.items():
        if what:
            remedy = "Mount it at the same path there, or give the workers access to the store"
            raise RoclakeError(f"worker {worker}", f"it cannot reach {what}", remedy)
    for worker, limit in limits.items():
        if limit and limit < _MIN_WORKER_BYTES:
            remedy = "Start it with --memory-limit 4GiB; the default is the memory per core"
            raise _CheckWarning(f"worker {worker}", f"Dask limits it to {size(limit)}", remedy)
    return (
        f"{settings.scheduler}: {plural(len(missed), 'worker')}, with the same versions and files"
    )


def _memory_limit(dask_worker: Any) -> int | None:
    """Runs on a worker."""
    return dask_worker.memory_manager.memory_limit


def _first_unreachable(locations: list[str], settings: Settings) -> str | None:
    """Runs on a worker."""
    for location in locations:
        try:
            filesystem(location, settings).info(location)
        except (OSError, RoclakeError) as error:
            return f"{location} ({type(error).__name__})"
    return None


def _decoder(settings: Settings) -> str:
    from roclake.formats.trace.amd.supervisor import AmdDecoder
    from roclake.formats.trace.decoding import limits_of, requires_amd

    library = None if settings.decoder == "builtin" else find_library(settings)
    required = requires_amd(settings)
    if not library:
        if required:
            raise RoclakeError(named_library(settings) or LIBRARY, "it is not found", HOW_TO_GET)
        return "built in"
    try:
        with closing(AmdDecoder(library, str(library), limits_of(settings))) as decoder:
            found = f"AMD's, version {decoder.version}, at {library}"
            return found if required else f"built in for gfx9; for later GPUs {found}"
    except CaptureDeferred as error:
        if required:
            raise
        raise _CheckWarning(
            error.source, f"{error.cause}, so the built-in one is used", error.remedy
        ) from None


def _disassembler(settings: Settings) -> str:
    remedy = "For raw thread traces, install ROCm or LLVM 20 or later, or set traces.objdump"
    if not (program := find_objdump(settings)):
        kind = RoclakeError if settings.traces.objdump else _CheckWarning
        raise kind(settings.traces.objdump or PROGRAM, "it is not found", remedy)
    output = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    if not (release := re.search(rb"(AMD )?LLVM version (\d+)", output)):
        raise RoclakeError(program, "it is not LLVM's objdump", remedy)
    # ROCm's build supports new GPUs before upstream LLVM does.
    if not release[1] and int(release[2]) < _FIRST_LLVM_WITH_GFX950:
        raise _CheckWarning(
            program, f"LLVM {int(release[2])} does not know the newest GPUs", remedy
        )
    return program
