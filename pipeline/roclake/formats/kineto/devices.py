"""The vendor and the GPUs of a trace. Every vendor writes this format, with CUDA's names."""

import re
from collections import Counter
from typing import Any

import pyarrow as pa

from roclake.formats.kineto.categories import role_of
from roclake.formats.kineto.events import TraceEvents
from roclake.formats.kineto.header import TraceHeader

_AGENT = pa.schema(
    [(name, pa.int64()) for name in ("agent", "type_index", "cu_count", "wave_size")]
    + [("memory_bytes", pa.int64())]
    + [(name, pa.string()) for name in ("type", "vendor", "arch", "product")]
)
_VENDOR_BY_CATEGORY = {"mtia": "Meta", "xpu": "Intel", "hpu": "Intel"}
_OTHER = "Other"
_VENDOR_BY_PRODUCT = {
    "AMD": re.compile(r"\b(AMD|Radeon|Instinct|gfx[0-9]|MI[0-9]{2,3})"),
    "NVIDIA": re.compile(r"\b(NVIDIA|Tesla|GeForce|Quadro|TITAN|[AHV]100)\b"),
    "Intel": re.compile(r"\bIntel\b"),
    "Meta": re.compile(r"\bMTIA"),
}
# A compute capability leaves out the last digit of the architecture.
_ARCH_BY_CAPABILITY = {(9, 4): "gfx942", (9, 5): "gfx950"}
_GFX90_BY_CUS = {104: "gfx90a", 110: "gfx90a", 120: "gfx908"}
_ARCH_BY_PRODUCT = {"MI100": "gfx908", "MI210": "gfx90a", "MI250": "gfx90a"}


def vendor_of(header: TraceHeader, events: TraceEvents) -> str | None:
    """The vendor, by majority vote. A version key only shows what PyTorch was built with."""
    hip_calls, cuda_calls = events.seen["hip"], events.seen["cuda"]
    others: Counter[str] = Counter()
    for category, count in events.categories.items():
        back_end = category.lower().partition("_")[0]
        if back_end in _VENDOR_BY_CATEGORY:
            others[_VENDOR_BY_CATEGORY[back_end]] += count
        elif role_of(category) == "api_calls" and back_end not in ("cuda", "hip", "runtime"):
            others[_OTHER] += count
    if others.total() > hip_calls + cuda_calls:
        return others.most_common(1)[0][0]
    device = header.devices[0] if header.devices else {}
    # The strongest evidence comes first, and wins a tie.
    votes = [
        _amd_or_nvidia(hip_calls, cuda_calls),
        _named_vendor(device.get("product")),
        _amd_or_nvidia(header.built_for_rocm, header.built_for_cuda),
        "AMD" if device.get("wave_size") == 64 or device.get("arch") else None,
    ]
    if counted := Counter(filter(None, votes)):
        return counted.most_common(1)[0][0]
    return _OTHER if device.get("product") else None


def agents(header: TraceHeader, vendor: str | None, used: set[int]) -> pa.Table | None:
    """The GPUs, numbered as the events number them."""
    # A host with two kinds of device lists those that CUDA sees, whichever ran the work.
    own = [d for d in header.devices if _named_vendor(d["product"]) in (None, vendor)]
    devices = {device["id"]: _described(device, vendor) for device in own}
    if not devices and not (used and vendor):
        return None
    by_node = vendor in ("AMD", None) and not header.by_sdk
    unlisted = {"type": "GPU", "vendor": vendor}
    first = next(iter(devices.values()), unlisted)
    alike = all(device == first for device in devices.values())
    if used <= devices.keys() and (alike or not by_node):
        rows = [
            {"agent": id, "type_index": None if by_node else id, **device}
            for id, device in devices.items()
        ]
    else:
        # roctracer gives node numbers, CPUs included, which the list does not record.
        described = _in_common(list(devices.values())) or unlisted
        rows = [{"agent": id, **described} for id in sorted(used)]
    return pa.Table.from_pylist(rows, _AGENT)


def _in_common(devices: list[dict[str, Any]]) -> dict[str, Any]:
    first = devices[0] if devices else {}
    return {key: value for key, value in first.items() if all(d[key] == value for d in devices)}


def _amd_or_nvidia(amd: int, nvidia: int) -> str | None:
    if amd == nvidia:
        return None
    return "AMD" if amd > nvidia else "NVIDIA"


def _named_vendor(product: str | None) -> str | None:
    return next((v for v, name in _VENDOR_BY_PRODUCT.items() if name.search(product or "")), None)


def _described(device: dict[str, Any], vendor: str | None) -> dict[str, Any]:
    return {
        "type": "GPU",
        "vendor": vendor,
        "arch": arch_of(device, vendor),
        "product": device["product"] or None,
        **{name: device[name] for name in ("cu_count", "wave_size", "memory_bytes")},
    }


def arch_of(device: dict[str, Any], vendor: str | None) -> str | None:
    """From `major`, `minor` and `cu_count`, and any `arch` or `product`."""
    capability = (device["major"], device["minor"])
    if vendor == "NVIDIA":
        return None if None in capability else "sm_{}{}".format(*capability)
    if vendor not in ("AMD", None):
        return None
    product = device.get("product") or ""
    return (
        (device.get("arch") or "").partition(":")[0]
        or _ARCH_BY_CAPABILITY.get(capability)
        or next((arch for model, arch in _ARCH_BY_PRODUCT.items() if model in product), None)
        or (_GFX90_BY_CUS.get(device["cu_count"]) if vendor and capability == (9, 0) else None)
    )
