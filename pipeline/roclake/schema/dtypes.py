"""The sizes of tensor element types, by the names that PyTorch and RCCL record."""

import re

_BYTES_BY_NAME = {
    r"float4e2m1fnx2|float8\w*|fp8\w*|u?int8|byte|(signed|unsigned)?char|bool|qu?int8": 1,
    r"half|b?float16|u?int16|short(int)?": 2,
    r"float(32)?|u?int(32)?|unsignedint|qint32|complexhalf": 4,
    r"double|float64|u?int64|long(int)?|complexfloat": 8,
    r"complexdouble": 16,
}


def element_bytes(dtype: str) -> int | None:
    """The size of `BFloat16`, `c10::Half`, `long int` or `ncclFloat32`; None if it is unknown."""
    plain = re.sub(r"^nccl|c10::|[^a-z0-9]", "", dtype.lower())
    sizes = (size for names, size in _BYTES_BY_NAME.items() if re.fullmatch(names, plain))
    return next(sizes, None)
