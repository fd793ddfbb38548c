"""A trace's metadata: the rank, the host, the date and the versions."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from roclake.formats.kineto.serving import SGLANG_RANK
from roclake.formats.toolkit.json import Node, integer, text
from roclake.schema.facts import Facts

_ROCM_KEYS = ("roctracer_version", "rocprofiler-sdk_version", "hip_runtime_version")
_CUDA_KEYS = ("cupti_version", "cuda_runtime_version")
_DETAILS = (*_ROCM_KEYS, *_CUDA_KEYS, "trace_id")
_DEFAULT_NAME = re.compile(
    r"([^/]{1,255})_([0-9]{1,10})(?:\.async_llm)?\.[0-9]{13,19}\.pt\.trace\.json"
)
# In a container a pid may be as small as a rank, so `rank_1` can look like a host and its pid.
_WORKER_NAME = re.compile(r"(?i)(^|[_.-])(rank|worker|trace|step|gpu|[tdpe]p[0-9]*)$")
_STAGES = {"extend": "prefill", "prefill": "prefill", "decode": "decode"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAUSIBLE_YEARS = range(2015, 2200)
_MAX_DEVICES = 4096
_DEVICE = {
    "id": integer("id", lenient=True),
    "product": text("name"),
    "arch": text("gcnArchName"),
    "major": integer("computeMajor", lenient=True),
    "minor": integer("computeMinor", lenient=True),
    "cu_count": integer("numSms", lenient=True),
    "wave_size": integer("warpSize", lenient=True),
    "memory_bytes": integer("totalGlobalMem", lenient=True),
}


class TraceHeader:
    """Reads eagerly, so it can be used after the document is closed."""

    def __init__(self, root: Node, file_name: str) -> None:
        self._file_name = file_name
        keys = (*_DETAILS, "traceName", "host_name", "schemaVersion")
        self._texts = {key: str(value) for key in keys if (value := _value(root, key))}
        self._rank = _count(root, "distributedInfo", "rank")
        self._world_size = _count(root, "distributedInfo", "world_size")
        self._base_ns = _count(root, "baseTimeNanoseconds") or 0
        self._hip_version = _count(root, "hip_runtime_version")
        self.built_for_rocm = any(key in self._texts for key in _ROCM_KEYS)
        self.built_for_cuda = any(key in self._texts for key in _CUDA_KEYS)
        self.by_sdk = "rocprofiler-sdk_version" in self._texts
        self.devices: list[dict[str, Any]] = []
        listed = root.get("deviceProperties")
        if listed is not None and listed.is_array and listed.count <= _MAX_DEVICES:
            self.devices = listed.table(_DEVICE).to_pylist()

    def facts(self, first_ns: int | None, pid: int | None, vendor: str | None) -> Facts:
        details = {key: self._texts[key] for key in _DETAILS if key in self._texts}
        if (named := SGLANG_RANK.fullmatch(self._file_name)) and named["stage"]:
            details["stage"] = _STAGES[named["stage"].lower()]
        return Facts(
            host=self._texts.get("host_name") or self._named_host(pid),
            pid=pid,
            rank=self._rank,
            world_size=self._world_size,
            wall_clock=self._wall_clock(first_ns),
            output_path=self._texts.get("traceName"),
            rocm_version=_rocm_version(self._hip_version) if vendor == "AMD" else None,
            format_version=self._texts.get("schemaVersion"),
            details=details,
        )

    def _named_host(self, pid: int | None) -> str | None:
        """The default name is `<host>_<pid>`. Any other number shows that a user chose the name."""
        for name in (self._file_name, self._texts.get("traceName", "").rpartition("/")[2]):
            named = _DEFAULT_NAME.match(name)
            if named and int(named[2]) == pid and not _WORKER_NAME.search(named[1]):
                return named[1]
        return None

    def _wall_clock(self, first_ns: int | None) -> datetime | None:
        """Old traces have no base and count from the epoch; a merged one may have lost its base."""
        if first_ns is not None:
            with suppress(OverflowError):
                instant = _EPOCH + timedelta(microseconds=(self._base_ns + first_ns) // 1000)
                return instant if instant.year in _PLAUSIBLE_YEARS else None
        return None


def _rocm_version(hip_version: int | None) -> str | None:
    """60443483 is 6.4.43483."""
    major, rest = divmod(hip_version or 0, 10**7)
    return "{}.{}.{}".format(major, *divmod(rest, 10**5)) if major else None


def _value(root: Node, *keys: str) -> Any:
    node = root.get(*keys)
    return None if node is None or node.is_array or node.is_object else node.load()


def _count(root: Node, *keys: str) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        count = int(_value(root, *keys))
        return count if 0 <= count < 2**63 else None
    return None
