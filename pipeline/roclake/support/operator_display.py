"""Short forms of shapes, types and rates, for evidence and for `explain`."""

import json
from contextlib import suppress

_TYPES = {
    "c10::BFloat16": "bf16",
    "c10::Half": "fp16",
    "float": "fp32",
    "double": "fp64",
    "long int": "int64",
    "int": "int32",
}


def shapes(input_dims: str | None, input_types: str | None = None, most: int = 3) -> str:
    """The first tensors and their type, as in `8x64, 64x32 bf16`. Equal shapes show once."""
    with suppress(ValueError, TypeError, IndexError, RecursionError):
        dims = json.loads(input_dims or "[]")
        tensors = [n for n, one in enumerate(dims) if one and not isinstance(one[0], list)]
        sizes = ["x".join(map(str, dims[n])) for n in tensors[:most]]
        text = ", ".join(sizes[:1] if len(set(sizes)) == 1 else sizes)
        if not (tensors and input_types):
            return text
        recorded = str(json.loads(input_types)[tensors[0]])
        return f"{text} {_TYPES.get(recorded, recorded.removeprefix('c10::'))}"
    return input_dims or ""


def share(fraction: float | None) -> str:
    if fraction is None:
        return "–"
    return (
        f"{fraction:.1%}"
        if 0 < fraction < 0.0995 or 0.995 <= fraction < 0.9995
        else f"{fraction:.0%}"
    )


def rate(per_second: float, unit: str) -> str:
    """With a decimal prefix, as in `3.7 TB/s`."""
    prefix, size = next(
        ((p, s) for p, s in (("T", 1e12), ("G", 1e9), ("M", 1e6)) if per_second >= s), ("", 1)
    )
    value = per_second / size
    return f"{value:,.{0 if value >= 99.5 else 1}f} {prefix}{unit}/s"
