"""Settings for rollups, series and regression detection."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, field_validator

from roclake.settings.section import Section

ROLLUP_KEYS = {
    "communication_kernels",
    "copy_kernels",
    "step_markers",
    "warmup_steps",
    "datasheet_peaks",
    "achievable_peaks",
}
"""The keys that change a capture's rollups. The others only affect what is done with those."""

PeakRates = dict[
    Literal["hbm", "fp64", "fp32", "fp16", "bf16", "fp8", "int8", "fp4", "valu"],
    Annotated[float, Field(ge=0.001, le=1e9)],
]


class AnalysisSettings(Section):
    """The `[analysis]` section."""

    communication_kernels: str = (
        r"(?i)nccl|rccl|msccl|cross_device_reduce|quickreduce|deep_ep::|\bEp(Dispatch|Combine)"
        r"|^(?!triton_)[^<(]*(?<![a-z])((one|two)_?shot_?)?"
        r"(all_?reduce|all_?gather(?!_copy)|reduce_?scatter|all_?to_?all)"
    )
    """Regular expression for the names of communication kernels."""
    copy_kernels: str = r"^__amd_rocclr_copyBuffer"
    """Regular expression for the names of copy kernels. All other kernels are compute."""
    step_markers: str = r"(?i)^(profiler|train(ing)?|decode)?[ _-]?(step|iter|iteration)[ _#:=-]*$"
    """Regular expression for step markers, matched after numbers are replaced by `#`."""
    warmup_steps: NonNegativeInt = 2
    """Initial steps left out of the time per step. The last step always counts."""
    datasheet_peaks: dict[str, PeakRates] = Field(default={})
    """Overrides [peaks](operators.md#peaks) by GPU model or architecture, in TFLOP/s and GB/s."""
    achievable_peaks: dict[str, PeakRates] = Field(default={})
    """The same for the achievable peaks."""
    series_labels: tuple[str, ...] = ()
    """Labels that split series, with one per value, such as `batch_size` or `branch`."""
    ignored_labels: tuple[str, ...] = ("date", "time", "night", "job", "job_id")
    """Labels that differ in every run, and so are left out of `what_changed`."""
    min_change_percent: float = Field(default=5, gt=0, lt=100)
    """The smallest change that is reported, and the default of `check --max-slowdown`."""
    min_share_percent: float = Field(default=0.1, ge=0, le=100)
    """A kernel with less of a run's GPU time than this raises no alert."""
    straggler_wait_percent: float = Field(default=5, gt=0, le=100)
    """A rank is a straggler if the others wait for it for this much of their GPU time."""

    @field_validator("communication_kernels", "copy_kernels", "step_markers")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern
