"""Tensor element types, by the names that PyTorch and RCCL record."""

import re
from functools import lru_cache
from typing import NamedTuple


class ElementType(NamedTuple):
    name: str
    """One spelling for all profilers, such as `bf16`. Peak rates use the same names."""
    size: int


_TYPES = {
    r"float4e2m1fnx2": ElementType("fp4", 1),  # two values in each element
    r"float8\w*|fp8\w*": ElementType("fp8", 1),
    r"u?int8|byte|(signed|unsigned)?char|qu?int8": ElementType("int8", 1),
    r"bool": ElementType("bool", 1),
    r"half|float16": ElementType("fp16", 2),
    r"bfloat16": ElementType("bf16", 2),
    r"u?int16|short(int)?": ElementType("int16", 2),
    r"float(32)?": ElementType("fp32", 4),
    r"u?int(32)?|unsignedint|qint32": ElementType("int32", 4),
    r"double|float64": ElementType("fp64", 8),
    r"u?int64|long(int)?": ElementType("int64", 8),
    r"complexhalf": ElementType("complex32", 4),
    r"complexfloat": ElementType("complex64", 8),
    r"complexdouble": ElementType("complex128", 16),
}


@lru_cache(maxsize=256)
def element_type(dtype: str) -> ElementType | None:
    """The type of `BFloat16`, `c10::Half`, `long int` or `ncclFloat32`; None if it is unknown."""
    plain = re.sub(r"^nccl|c10::|[^a-z0-9]", "", dtype.lower())
    return next((found for names, found in _TYPES.items() if re.fullmatch(names, plain)), None)


def element_bytes(dtype: str) -> int | None:
    found = element_type(dtype)
    return found.size if found else None
