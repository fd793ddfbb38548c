"""Short forms of shapes, types and rates, for evidence and for `explain`."""

import json
from contextlib import suppress

from roclake.support.display import plural
from roclake.support.display import size as byte_size

_TYPES = {
    "c10::BFloat16": "bf16",
    "c10::Half": "fp16",
    "float": "fp32",
    "double": "fp64",
    "long int": "int64",
    "int": "int32",
    "bfloat16": "bf16",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
}


def tensors(input_dims: str | None) -> list[tuple[int, list[int]]]:
    """Each tensor's place among the inputs, and its sizes. Vectors count only if all are."""
    found = [
        (place, dims)
        for place, dims in enumerate(_as_list(input_dims))
        if dims and isinstance(dims, list) and all(isinstance(size, int) for size in dims)
    ]
    return [tensor for tensor in found if len(tensor[1]) > 1] or found


def shapes(input_dims: str | None, input_types: str | None = None) -> str:
    """The first two different shapes and their type, as in `8x64, 64x32 bf16`."""
    found, types = tensors(input_dims), _as_list(input_types)
    text = ", ".join([*dict.fromkeys("x".join(map(str, dims)) for _, dims in found)][:2])
    if not found or found[0][0] >= len(types):
        return text
    recorded = str(types[found[0][0]])
    return f"{text} {_TYPES.get(recorded, recorded.removeprefix('c10::'))}"


def collective_size(message_bytes: int | None, group_size: int | None) -> str:
    """As in `16.8 MiB, 8 ranks`."""
    message = "unknown size" if message_bytes is None else byte_size(message_bytes)
    return f"{message}, {plural(group_size, 'rank')}" if group_size else message


def _as_list(text: str | None) -> list[object]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text or "[]"), list):
            return value
    return []


def share(fraction: float | None) -> str:
    if fraction is None:
        return "–"
    if 0 < fraction < 0.0005:
        return "<0.1%"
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
