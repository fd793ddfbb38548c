"""Parses output file names, which are `<host>/<pid>_kernel_trace.csv` by default."""

import posixpath
import re
from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

from roclake.formats.capture_names import APIS, TRACED
from roclake.formats.listing import Entry, Listing

STATS_SUFFIXES = {
    "kernel_stats": "dispatches",
    **{f"{api}_api_stats": "api_calls" for api in APIS},
    "ompt_stats": "api_calls",
    "hip_stats": "api_calls",
    "hsa_stats": "api_calls",
    "marker_api_stats": "markers",
    "marker_stats": "markers",
    "memory_copy_stats": "memory_copies",
    "memory_allocation_stats": "memory_allocations",
    "scratch_memory_stats": "memory_allocations",
    "counter_collection_stats": None,
    "pc_sampling_host_trap_stats": None,
    "pc_sampling_stochastic_stats": None,
    "domain_stats": None,
}
"""The view that each `--stats` file counts by name, if any."""

_NAME = re.compile(
    r"(?:(?P<prefix>.*?)_)??"
    rf"(?P<suffix>(?:{TRACED})_trace|(?:spm_)?counter_collection(?:_trace)?"
    rf"|pc_sampling_(?:host_trap|stochastic)|{'|'.join(STATS_SUFFIXES)}|agent_info|config|results)"
    r"(?:\.(?:csv|tsv|txt|json))*",
    re.IGNORECASE | re.DOTALL,
)
_NEWER_NAME = re.compile(r"(.*_(?:api_trace|api_stats|trace))(?:\.(?:csv|tsv|txt))+", re.I | re.S)
_HOST_NAME = re.compile(r"[A-Za-z][\w.-]*")
_NO_HOST = re.compile(
    r"(out(puts?)?|results?|traces?|prof(iles?|iling)?|rocprof\w*|runs?|jobs?|ranks?|pmc|pass|data"
    r"|captures?|inbox|logs?|csv|tmp|test)(\d*|[-_.].*)|.*\.(zip|tar|tgz|gz|zst|xz|bz2)",
    re.IGNORECASE,
)
_FIRST_FREE_PID = 300
_PID_MAX = 2**22


class FileName(NamedTuple):
    prefix: str
    suffix: str
    """In lower case, without the extension."""


def split_name(name: str) -> FileName | None:
    """Split off the longest suffix that rocprofv3 uses; None if the file was renamed."""
    match = _NAME.fullmatch(name)
    return FileName(match["prefix"] or "", match["suffix"].lower()) if match else None


def split_newer_name(name: str, prefixes: Container[str]) -> FileName | None:
    """Split the name of an unlisted kind of file, using the longest known prefix."""
    if match := _NEWER_NAME.fullmatch(name):
        words = match[1].split("_")
        for length in reversed(range(len(words) - 1)):
            prefix, suffix = "_".join(words[:length]), "_".join(words[length:]).lower()
            if prefix in prefixes and (prefix or re.fullmatch(r"[a-z]+_api_\w+", suffix)):
                return FileName(prefix, suffix)
    return None


def counted_view(suffix: str) -> str | None:
    """The view that a `--stats` file counts by name, if any."""
    return STATS_SUFFIXES.get(suffix, "api_calls" if suffix.endswith("api_stats") else None)


def siblings(listing: Listing, folder: str, prefix: str, suffixes: Iterable[str]) -> list[Entry]:
    """A process's recognized files with these suffixes, even those that another reader took."""
    start = posixpath.join(folder, f"{prefix}_" if prefix else "")
    found = (entry for suffix in suffixes for entry in listing.versions_of(start + suffix))
    return [entry for entry in found if entry.match]


def pid_from_prefix(prefix: str, threads: Collection[int]) -> int | None:
    """A numeric prefix may also be a rank or a date, so the thread ids must confirm it."""
    if not re.fullmatch(r"[1-9][0-9]{0,6}", prefix):
        return None
    pid = int(prefix)
    could_be = _FIRST_FREE_PID < pid <= _PID_MAX and all(tid > pid for tid in threads)
    return pid if pid in threads or could_be else None


def host_from_folder(folder: str, prefix: str, pid: int | None) -> str | None:
    """The folder is the host only in the default layout, not with `-o %pid% -d results`."""
    name = folder.rpartition("/")[2]
    if prefix == str(pid) and _HOST_NAME.fullmatch(name) and not _NO_HOST.fullmatch(name):
        return name
    return None
