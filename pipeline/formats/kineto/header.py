"""What a trace says beside its events: the rank, the host, the date and the GPUs."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from pipeline.formats.json_stream import Node, integer, text
from pipeline.model.facts import Facts

_ROCM_KEYS = ("roctracer_version", "rocprofiler-sdk_version", "hip_runtime_version")
_CUDA_KEYS = ("cupti_version", "cuda_runtime_version")
_DEFAULT_NAME = re.compile(r"([^/]{1,255})_[0-9]{1,10}\.[0-9]{13,19}\.pt\.trace\.json")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAUSIBLE_YEARS = range(2015, 2200)
_MOST_DEVICES = 4096
_DEVICE = {
    "id": integer("id", lenient=True),
    "product": text("name"),
    "arch": text("gcnArchName"),
    "major": integer("computeMajor", lenient=True),
    "minor": integer("computeMinor", lenient=True),
    "cu_count": integer("numSms", lenient=True),
    "wave_size": integer("warpSize", lenient=True),
}
_AGENT = pa.schema(
    [(name, pa.int64()) for name in ("agent", "type_index", "cu_count", "wave_size")]
    + [(name, pa.string()) for name in ("type", "vendor", "arch", "product")]
)
# A compute capability leaves out the last digit of the architecture.
_ARCH_BY_CAPABILITY = {(9, 4): "gfx942", (9, 5): "gfx950"}
_ARCH_BY_PRODUCT = {"MI100": "gfx908", "MI210": "gfx90a", "MI250": "gfx90a"}


class Header:
    def __init__(self, root: Node, file_name: str) -> None:
        self._root, self._file_name = root, file_name
        self.from_rocm = any(root.get(key) for key in _ROCM_KEYS)
        self.from_cuda = any(root.get(key) for key in _CUDA_KEYS)

    def facts(self, first_ns: int | None) -> Facts:
        trace_name = self._text("traceName")
        named = _DEFAULT_NAME.match(self._file_name) or _DEFAULT_NAME.match(
            (trace_name or "").rpartition("/")[2]
        )
        details = {key: self._text(key) for key in (*_ROCM_KEYS, "trace_id")}
        return Facts(
            host=self._text("host_name") or (named[1] if named else None),
            rank=self._count("distributedInfo", "rank"),
            world_size=self._count("distributedInfo", "world_size"),
            wall_clock=self._wall_clock(first_ns),
            output_path=trace_name,
            format_version=self._text("schemaVersion"),
            details={key: value for key, value in details.items() if value},
        )

    def agents(self, used: set[int]) -> pa.Table | None:
        """The GPUs, numbered as the events number them."""
        listed = self._root.get("deviceProperties")
        if listed is None or not listed.is_array or not 0 < listed.count <= _MOST_DEVICES:
            return None
        devices = {row["id"]: _described(row) for row in listed.table(_DEVICE).to_pylist()}
        by_node = self._root.get("rocprofiler-sdk_version") is None
        first = next(iter(devices.values()))
        alike = all(device == first for device in devices.values())
        if used <= devices.keys() and (alike or not by_node):
            rows = [
                {"agent": id, "type_index": None if by_node else id, **device}
                for id, device in devices.items()
            ]
        else:
            # roctracer gives node numbers, CPUs included, which the list does not record.
            rows = [{"agent": id, "type": "GPU", **(first if alike else {})} for id in sorted(used)]
        return pa.Table.from_pylist(rows, _AGENT)

    def _wall_clock(self, first_ns: int | None) -> datetime | None:
        """Old traces have no base and count from the epoch; a merged one has lost its base."""
        if first_ns is not None:
            nanoseconds = (self._count("baseTimeNanoseconds") or 0) + first_ns
            with suppress(OverflowError):
                instant = _EPOCH + timedelta(microseconds=nanoseconds // 1000)
                return instant if instant.year in _PLAUSIBLE_YEARS else None
        return None

    def _value(self, *keys: str) -> Any:
        node = self._root.get(*keys)
        return None if node is None or node.is_array or node.is_object else node.load()

    def _text(self, key: str) -> str | None:
        value = self._value(key)
        return None if value is None else str(value)

    def _count(self, *keys: str) -> int | None:
        with suppress(TypeError, ValueError, OverflowError):
            count = int(self._value(*keys))
            return count if 0 <= count < 2**63 else None
        return None


def _described(device: dict[str, Any]) -> dict[str, Any]:
    product = device["product"] or ""
    by_product = (arch for model, arch in _ARCH_BY_PRODUCT.items() if model in product)
    arch = (
        (device["arch"] or "").partition(":")[0]
        or _ARCH_BY_CAPABILITY.get((device["major"], device["minor"]))
        or next(by_product, None)
    )
    sizes = {name: device[name] for name in ("cu_count", "wave_size")}
    return {"type": "GPU", "vendor": "AMD", "arch": arch, "product": product or None, **sizes}
