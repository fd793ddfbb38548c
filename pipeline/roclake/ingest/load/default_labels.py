"""The labels that a capture gets where none is given."""

import hashlib
import posixpath
import re
from contextlib import suppress
from datetime import UTC, datetime

from roclake.ingest.discover.jobs import Job
from roclake.schema.facts import Facts
from roclake.schema.labels import Default, Labels, clean_labels
from roclake.support.dates import date_in_path, format_instant

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da)?sh|julia|perl")
_LAUNCHERS = frozenset(
    {"accelerate", "deepspeed", "env", "mpiexec", "mpirun", "nice", "nohup", "numactl"}
    | {"rocprof", "rocprofv2", "rocprofv3", "srun", "stdbuf", "taskset", "time", "torchrun", "uv"}
    | {"torch.distributed.launch", "torch.distributed.run", "deepspeed.launcher.launch"}
)
_LAUNCHER_VERBS = ("launch", "run")
_LAUNCHER_VALUE = re.compile(r"\w+=.*|[\d,:.-]+|0x[0-9a-f]+")
# Launcher options that take a word, which would otherwise pass for the program.
_WORD_OPTIONS = re.compile(
    r"-[WXJpAwHx]|--?(rdzv.\w+|master.addr|nproc.per.node|config.file|host\w*|(map|bind).\w+"
    r"|partition|account|job.name|mpi|gres|log.dir|role|mixed.precision|[gc]pu.bind)"
)
_PART_OF_A_RUN = re.compile(r"(pmc|pass)_\d+|rank[-_]?\d+|ui_output_.*", re.IGNORECASE)
_JAX_SESSION = re.compile(r"(?<=.)/plugins/profile/[^/]+$")
_PACKED_ENDING = re.compile(r"(?i)(?<=.)\.(zip|tar|tgz|tzst|txz|tbz2?)(\.(gz|zst|xz|bz2))?$")
_GUESSED = ("folder", "file time", "source path")
_SCHEDULERS = (
    ("slurm", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"),
    ("pbs", "PBS_JOBID", "", ""),
    ("lsf", "LSB_JOBID", "", ""),
    ("flux", "FLUX_JOB_ID", "", ""),
)


def labels_for(facts: Facts, job: Job, flags: dict[str, str]) -> Labels:
    output = _output_folder(job.folder, facts.host)
    defaults = {"workload": _workload(facts, output), "captured_at": _captured_at(facts, job)}
    with suppress(ValueError):
        recorded = clean_labels(facts.labels)
        defaults |= {key: Default(value=value, origin="capture") for key, value in recorded.items()}
    labels = job.labels.model_copy(update={"flag": flags, "defaults": defaults})
    run = _run(facts, output, labels.captured_at)
    return labels.model_copy(update={"defaults": {"run": run, **defaults}})


def with_better_defaults(stored: Labels, new: Labels) -> Labels:
    """Take the defaults that `stored` lacks, and those that the capture itself records."""
    recorded = {key: label for key, label in new.defaults.items() if label.origin not in _GUESSED}
    return stored.model_copy(update={"defaults": new.defaults | stored.defaults | recorded})


def program_of(command: str) -> str | None:
    """The program that a command line runs, past interpreters and launchers, with any --model."""
    words = command.split()
    program, previous = None, ""
    for index, word in enumerate(words):
        name = posixpath.basename(word.strip("'\""))
        if word == "-c" and _INTERPRETER.fullmatch(posixpath.basename(previous)):
            return None
        is_launcher = _INTERPRETER.fullmatch(name) or name in _LAUNCHERS or name == "launch.py"
        is_argument = word.startswith("-") or _LAUNCHER_VALUE.fullmatch(word)
        is_verb = index > 0 and word in _LAUNCHER_VERBS
        if not (is_launcher or is_argument or is_verb or _WORD_OPTIONS.fullmatch(previous)):
            program = re.sub(r"\.(py|sh|jl|exe)$", "", name)
            break
        previous = word
    model = re.search(r"--model(?:[-_]name[-_]or[-_]path|[-_]path)?[ =](\S+)", command)
    if program and model:
        return program + ":" + posixpath.basename(model[1].strip("'\"/"))
    return program or None


def _workload(facts: Facts, output: str) -> Default:
    if program := program_of(facts.command or ""):
        return Default(value=program, origin="command")
    return Default(value=_folder_name(output) or "unnamed", origin="folder")


def _folder_name(path: str) -> str:
    """A zip or tar is named as the folder that it was made from."""
    return _PACKED_ENDING.sub("", posixpath.basename(path))


def _output_folder(folder: str, host: str | None) -> str:
    folder = _JAX_SESSION.sub("", folder)
    host_name = (host or "").split(".")[0]
    while name := _folder_name(folder):
        if not _PART_OF_A_RUN.fullmatch(name) and (not host or name.split(".")[0] != host_name):
            break
        folder = posixpath.dirname(folder)
    return folder


def _run(facts: Facts, output: str, captured_at: datetime) -> Default:
    for scheduler, *variables in _SCHEDULERS:
        job, step, restart = (facts.environment.get(name) for name in variables)
        if job:
            again = f"-restart{restart}" if restart not in (None, "", "0") else ""
            name = f"{scheduler}-{job}{f'.{step}' if step else ''}{again}"
            return Default(value=name, origin="scheduler")
    # The hash keeps `job1/out` and `job2/out` apart.
    tag = hashlib.sha256(output.encode()).hexdigest()[:6]
    name = f"{_folder_name(output)}@{captured_at:%Y-%m-%d}.{tag}"
    return Default(value=name, origin="folder")


def _captured_at(facts: Facts, job: Job) -> Default:
    job_start = facts.environment.get("SLURM_JOB_START_TIME", "")
    candidates = {
        "capture": facts.wall_clock,
        "job start": _instant(int(job_start)) if re.fullmatch(r"[0-9]{10}", job_start) else None,
        "source path": date_in_path(job.location),
        "output path": date_in_path(facts.output_path or ""),
        "file time": _instant(job.modified_ns // 10**9),
    }
    origin, instant = next((key, value) for key, value in candidates.items() if value)
    return Default(value=format_instant(instant), origin=origin)


def _instant(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
