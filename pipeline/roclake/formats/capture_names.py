"""Recognizes profiler output by file name alone."""

import re

_COPY_MARK = re.compile(
    r"(?i)^copy (\(\d+\) )?of "
    r"|( ?\(\d+\)| - (copy|kopie|copie|copia)| copy( \d+)?| \((another )?copy\))+(?=\.[a-z]|$)"
)
_ENDINGS = (
    *(".db", ".csv", ".json", ".att", ".rpd", ".rgp", ".pftrace", ".xplane.pb"),
    *(".gz", ".zst", ".xz", ".bz2", ".zip", ".tar", ".tgz"),
)

APIS = ("hip", "hsa", "rccl", "rocdecode", "rocjpeg", "rocshmem", "hipfile")
"""The libraries that rocprofv3 is known to trace. Each release adds more."""

TRACED = "|".join(f"{api}_api" for api in APIS) + (
    "|kernel|marker_api|regions|memory_copy|memory_allocation|scratch_memory|graph_launch|hip_event"
)
"""What rocprofv3 writes a `<kind>_trace.csv` of."""

RECORDS = (
    rf"(.*[_.-])?(({TRACED})_trace"
    r"|counter_collection(_trace)?|pc_sampling_(host_trap|stochastic))"
    r"|(hip_api|hsa_api|hcc_ops|async_copy|roctx)_trace(_\d+)?|pmc_perf"
)
"""Stems of CSV record files that only a profiler is likely to use."""

SHARED = r"results|results_\d+|timestamps"
"""Stems that profilers use, but so do other programs."""

COMPANIONS = r"(.*_)?(agent_info|(kernel|domain|\w+_api|memory_copy|memory_allocation)_stats)"

_OWN_NAME = re.compile(
    rf"(?is)(({RECORDS}|{SHARED}|{COMPANIONS})\.csv|.*results\.json|.*trace\.json"
    r"|.*\.(db|att|rpd|rgp|pftrace|xplane\.pb))(\.(gz|zst|xz|bz2|zip))?"
)


def without_copy_mark(name: str) -> str:
    """Undo what a browser or a file manager adds, as in `x (1).csv` and `x - Copy.csv`."""
    return _COPY_MARK.sub("", name)


def could_be_capture(name: str) -> bool:
    """Judge by the extension, for a file that cannot be opened."""
    return name.lower().endswith(_ENDINGS)


def is_named_like_capture(name: str) -> bool:
    """Stricter than `could_be_capture`: a `.csv`, `.json` or archive extension is not enough."""
    return bool(_OWN_NAME.fullmatch(without_copy_mark(name)))
