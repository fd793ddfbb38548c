"""Keeps a process's secrets out of tables, manifests, logs and pages. The raw copy has them all."""

import fnmatch
import re
from collections.abc import Mapping
from functools import cache

from roclake.schema.facts import Facts
from roclake.settings import Settings

MASK = "***"

_ALLOWED = """
    AMD_* CUDA_VISIBLE_DEVICES GPU_* HIP_* HIPBLASLT_* HSA_* MIOPEN_* NCCL_* OMP_* RCCL_* ROCBLAS_*
    ROCM_* ROCP_* ROCPROF_* ROCR_* PYTORCH_*_ALLOC_CONF PYTORCH_TUNABLEOP_* TORCH_BLAS_* VLLM_ROCM_*
    VLLM_USE_* VLLM_ATTENTION_BACKEND RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE PMI_RANK PMI_SIZE
    PMIX_RANK OMPI_COMM_WORLD_* SLURM_JOB_ID SLURM_JOB_NAME SLURM_JOB_PARTITION SLURM_JOB_START_TIME
    SLURM_LOCALID SLURM_NNODES SLURM_NTASKS SLURM_PROCID SLURM_RESTART_COUNT SLURM_STEP_ID
    SLURM_STEP_NUM_TASKS SLURMD_NODENAME PBS_JOBID LSB_JOBID FLUX_JOB_ID FLUX_JOB_SIZE
    FLUX_TASK_RANK
"""
# A launcher's own variables come before those of the scheduler that started it.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMIX_RANK", ""),
)
# Whole words only: --max-tokens and --tokenizer are no secrets.
_SECRET_NAME = re.compile(
    r"(?:token|secrets?|passw(?:or)?d|passphrase|credentials?|(?:api|access|private)key"
    r"|(?<![a-z])(?:key|pass|pwd|auth|authorization|cookie|dsn|sig|signature))(?![a-z])",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{16,}|sk-[\w-]{16,}|gh[pousr]_\w{16,}|github_pat_\w+"
    r"|glpat-[\w-]{16,}|xox[abprs]-[\w-]+|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]+)"
    r"|(?<=://)[^/\s@]+(?=@)|(?<=[Bb]earer )\S+|(?<=hooks\.slack\.com/)\S+"
)
_VALUE = r"""("[^"]*"|'[^']*'|[^\s&]+)"""
_ASSIGNMENT = re.compile(rf"""(?<![\w.-])([\w.-]+)(=|["']: ?)(?={_VALUE})""")
_OPTION = re.compile(rf"(?<!\S)(--?[\w.-]+)(\s+)(?=(?!--){_VALUE})")


def without_secrets(facts: Facts, settings: Settings) -> Facts:
    """Facts as they are stored, with the rank and world size that the launcher set."""
    known = [
        value
        for name, value in facts.environment.items()
        if len(value) >= 8 and name not in ("PWD", "OLDPWD") and _SECRET_NAME.search(name)
    ]
    allowed = _allow_list(settings.keep_environment)
    environment = {
        name: mask(value, known)
        for name, value in facts.environment.items()
        if allowed.match(name) and not _SECRET_NAME.search(name)
    }
    rank, world_size = _rank_and_world_size(environment)
    return facts.model_copy(
        update={
            "environment": environment,
            "command": facts.command and mask(facts.command, known),
            "output_path": facts.output_path and mask(facts.output_path, known),
            "details": {key: mask(value, known) for key, value in facts.details.items()},
            "labels": {key: mask(value, known) for key, value in facts.labels.items()},
            "rank": rank if facts.rank is None else facts.rank,
            "world_size": facts.world_size or world_size,
        }
    )


def mask(text: str, known_secrets: list[str]) -> str:
    text = text.encode(errors="replace").decode()
    for secret in known_secrets:
        text = text.replace(secret, MASK)
    text = _SECRET_VALUE.sub(MASK, text)
    for pattern in (_ASSIGNMENT, _OPTION):
        for match in reversed(list(pattern.finditer(text))):
            if _SECRET_NAME.search(match[1]):
                text = text[: match.start(3)] + MASK + text[match.end(3) :]
    return text


@cache
def _allow_list(extra: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, (*_ALLOWED.split(), *extra))))


def _rank_and_world_size(environment: Mapping[str, str]) -> tuple[int | None, int | None]:
    def number(name: str) -> int | None:
        value = environment.get(name, "")
        return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else None

    pairs = [(number(rank), number(size)) for rank, size in _RANK_VARIABLES]
    ranked = [pair for pair in pairs if pair[0] is not None]
    if not ranked:
        return None, None
    rank = ranked[0][0]
    return rank, next((size for other, size in ranked if other == rank and size), None)
