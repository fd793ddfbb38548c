"""The peak rates of each GPU model, with their sources.

A rate is named by a compute type, such as `bf16`, or is `hbm` for memory bandwidth. The tables and
the settings are in TFLOP/s and GB/s. A `Peak` is in FLOP/s or bytes/s.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from roclake.analysis.gpu_models import model_name, normalize_model
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.schema.facts import MEASURED_PEAK
from roclake.settings import Settings
from roclake.settings.analysis import PeakRates

HBM = "hbm"

_CDNA = {"valu": 128, "fp32": 256, "fp64": 256}
FLOPS_PER_CU_CYCLE: dict[str, dict[str, int]] = {
    "gfx90a": _CDNA | {"fp16": 1024, "bf16": 1024, "int8": 1024},
    "gfx942": _CDNA | {"fp16": 2048, "bf16": 2048, "fp8": 4096, "int8": 4096},
    "gfx950": _CDNA
    | {"fp64": 128, "fp16": 4096, "bf16": 4096, "fp8": 8192, "int8": 8192, "fp4": 16384},
}
"""From rocprof-compute. `valu` is the vector unit without packing; the rest are dense matrix."""


class Peak(NamedTuple):
    per_second: float
    source: str


@dataclass(frozen=True)
class Peaks:
    """The peaks of one visible device, by rate. A rate that is unknown has no entry."""

    datasheet: dict[str, Peak]
    achievable: dict[str, Peak]


@dataclass(frozen=True)
class _Model:
    name: str
    """A regular expression for the product name."""
    arch: str
    cu_count: int
    datasheet: Mapping[str, float]
    datasheet_source: str
    achievable: Mapping[str, float] = field(default_factory=dict)
    achievable_source: str = ""


def _instinct(
    name: str,
    arch: str,
    cu_count: int,
    ghz: float,
    hbm: float,
    achievable_source: str = "",
    achievable: Mapping[str, float] | None = None,
) -> _Model:
    rates = {rate: cu_count * ghz * flops / 1e3 for rate, flops in FLOPS_PER_CU_CYCLE[arch].items()}
    rates[HBM] = hbm
    return _Model(
        rf"\b{name}\b", arch, cu_count, rates, "AMD datasheet", achievable or {}, achievable_source
    )


_TRACELENS, _BENCHMARK = "TraceLens", "rocprof-compute benchmark"
_MI200 = {"bf16": 170, "fp16": 165, HBM: 1389}
_MI300X = {"bf16": 708, "fp16": 654, "fp8": 1273}
_MI325X = {"bf16": 843, "fp16": 794, "fp8": 1519}
_MI350X = {"bf16": 1128, "fp16": 1074, "fp8": 2210, HBM: 4886}
_H100 = {"fp16": 989.4, "bf16": 989.4, "fp8": 1978.9, "fp32": 66.9, "fp64": 66.9, HBM: 3350}
_MODELS = (
    _instinct("MI2[15]0", "gfx90a", 104, 1.7, 1638.4, _BENCHMARK, _MI200),
    _instinct("MI250X", "gfx90a", 110, 1.7, 1638.4),
    _instinct("MI300A", "gfx942", 228, 2.1, 5300),
    _instinct("MI300X", "gfx942", 304, 2.1, 5300, _TRACELENS, _MI300X),
    _instinct("MI325X", "gfx942", 304, 2.1, 6000, _TRACELENS, _MI325X),
    _instinct("MI350X", "gfx950", 256, 2.2, 8000, _BENCHMARK, _MI350X),
    _instinct("MI355X", "gfx950", 256, 2.4, 8000),
    _Model(r"\bH100\b(?! (PCIe|NVL))", "sm_90", 132, _H100, "NVIDIA datasheet"),
)


def peaks_of(
    model: str | None,
    arch: str | None,
    cu_count: int | None,
    settings: Settings,
    details: Mapping[str, str] | None = None,
) -> Peaks:
    """The settings override the table, and the roofline.csv in a capture's `details` wins."""
    candidates, analysis = _candidates(model or "", arch, cu_count), settings.analysis
    datasheet = _in_common([_peaks(m.datasheet, m.datasheet_source) for m in candidates])
    achievable = _in_common([_peaks(m.achievable, m.achievable_source) for m in candidates])
    measured = {
        key.removeprefix(MEASURED_PEAK): float(text)
        for key, text in (details or {}).items()
        if key.startswith(MEASURED_PEAK)
    }
    return Peaks(
        datasheet | _overrides(analysis.datasheet_peaks, model, arch),
        achievable
        | _overrides(analysis.achievable_peaks, model, arch)
        | _peaks(measured, "roofline.csv"),
    )


def peaks_by_agent(events: CaptureTables) -> dict[int, Peaks]:
    """The peaks of each device of a capture. A rollup that calls this reads `agents`."""
    described = ["product", "arch", "vendor", "cu_count", "memory_bytes"]
    return {
        agent["agent"]: peaks_of(
            model_name(*(agent[name] for name in described)),
            agent["arch"],
            agent["cu_count"],
            events.settings,
            events.facts.details,
        )
        for agent in events.columns("agents", ["agent", *described]).to_pylist()
    }


def common_peaks(devices: list[Peaks]) -> Peaks:
    """The peaks on which all the devices agree."""
    return Peaks(
        _in_common([peaks.datasheet for peaks in devices]),
        _in_common([peaks.achievable for peaks in devices]),
    )


def peak_settings(settings: Settings) -> object:
    """The `varies_with` of a rollup that uses peaks."""
    return [
        sorted((model, sorted(rates.items())) for model, rates in overrides.items())
        for overrides in (settings.analysis.datasheet_peaks, settings.analysis.achievable_peaks)
    ]


def _candidates(model: str, arch: str | None, cu_count: int | None) -> list[_Model]:
    """The models that a device may be. A partition of a GPU has fewer CUs, and matches none."""
    fitting = [m for m in _MODELS if arch in (None, m.arch) and cu_count in (None, m.cu_count)]
    if named := [m for m in fitting if re.search(m.name, model)]:
        return named
    return fitting if arch in FLOPS_PER_CU_CYCLE and cu_count else []


def _in_common(peaks: list[dict[str, Peak]]) -> dict[str, Peak]:
    first = peaks[0] if peaks else {}
    return {rate: peak for rate, peak in first.items() if all(p.get(rate) == peak for p in peaks)}


def _overrides(
    by_model: Mapping[str, PeakRates], model: str | None, arch: str | None
) -> dict[str, Peak]:
    """The rates set for a model win over those set for its architecture."""
    rates = {normalize_model(name).lower(): rates for name, rates in by_model.items()}
    chosen = rates.get(arch or "", {}) | rates.get((model or "unknown").lower(), {})
    return _peaks({str(rate): value for rate, value in chosen.items()}, "settings")


def _peaks(rates: Mapping[str, float], source: str) -> dict[str, Peak]:
    return {
        rate: Peak(value * (1e9 if rate == HBM else 1e12), source) for rate, value in rates.items()
    }
