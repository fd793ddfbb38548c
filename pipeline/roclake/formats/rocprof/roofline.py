"""rocprof-compute's `roofline.csv`: the peaks that it measured on each GPU of the host."""

from collections.abc import Mapping, Sequence
from statistics import median

from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.csv import CsvFile
from roclake.schema.facts import MEASURED_PEAK
from roclake.schema.tables.table import FLOAT
from roclake.support.errors import CaptureRefused

_RATES = {
    "HBMBw": "hbm",
    "FP32Flops": "valu",
    "MFMAF64Flops": "fp64",
    "MFMAF32Flops": "fp32",
    "MFMAF16Flops": "fp16",
    "MFMABF16Flops": "bf16",
    "MFMAF8Flops": "fp8",
    "MFMAI8Ops": "int8",
    "MFMAF4Flops": "fp4",
}


def measured_peaks(file: LocalFile, warnings: list[str]) -> dict[str, str]:
    """The median over the GPUs, as `details`. A damaged file costs only these peaks."""
    try:
        csv = CsvFile(file.path, file.origin, ("device", "HBMBw"), warnings=warnings)
        rows = next(csv.batches(dict.fromkeys(_RATES, FLOAT))).to_pydict()
    except CaptureRefused as refusal:
        warnings.append(f"The peaks in {file.name} were left out: {refusal.cause}. Copy it again.")
        return {}
    return as_details(rows)


def as_details(columns: Mapping[str, Sequence[object]]) -> dict[str, str]:
    """`columns` has each benchmark's result on each GPU."""
    details = {}
    for column, rate in _RATES.items():
        values = (value for value in columns.get(column, ()) if isinstance(value, int | float))
        # A type that the GPU lacks is written as 0.
        if measured := [value for value in values if 1 <= value < 1e12]:
            peak = median(measured) / (1 if rate == "hbm" else 1000)
            details[MEASURED_PEAK + rate] = f"{peak:.8g}"
    return details
