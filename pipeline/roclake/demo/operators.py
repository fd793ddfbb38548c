"""PyTorch operators in bfloat16, with the time that their kernels would take on an MI300X."""

import math
from dataclasses import dataclass

_ELEMENT_BYTES = 2
# Rates that real kernels reach. The datasheet has 1,307 TFLOP/s and 5.3 TB/s.
_GEMM_FLOPS, _ATTENTION_FLOPS, _BYTES_PER_S = 610e12, 320e12, 3.7e12
_SHORTEST_NS = 4_000
HEAD_SIZE = 128

Dims = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: tuple[Dims | str, ...]
    """The dimensions of a tensor, or the value of a scalar."""
    kernel: str
    duration_ns: float
    workgroups: int
    clears_memory: bool = False
    """Whether a memset comes before its kernel."""


def mm(m: int, k: int, n: int, *, bias: bool = False) -> Operator:
    inputs = ((n,), (m, k), (k, n), "1", "1") if bias else ((m, k), (k, n))
    rows, columns, depth = (256, 224, 64) if m > 64 else (16, 64, 256)
    kernel = (
        f"Cijk_Alik_Bljk_BBS_BH_{'Bias_' * bias}HA_S_SAV_UserArgs_MT{rows}x{columns}x{depth}"
        "_MI16x16x1_SN_LDSB1_GRVWA8_GRVWB8_ISA942_PGR2_PLR1_WS64_WG64_4_1"
    )
    time = _time_ns(m * k + k * n + m * n, 2 * m * n * k / _GEMM_FLOPS)
    tiles = math.ceil(m / rows) * math.ceil(n / columns)
    return Operator("aten::addmm" if bias else "aten::mm", inputs, kernel, time, tiles)


def attention(batch: int, heads: int, length: int, *, backward: bool = False) -> Operator:
    """Causal, which halves the arithmetic."""
    name, dims = "aten::_scaled_dot_product_flash_attention", (batch, heads, length, HEAD_SIZE)
    elements, blocks = math.prod(dims), batch * heads * length // 128
    seconds = 2 * elements * length / _ATTENTION_FLOPS
    if not backward:
        inputs = (dims, dims, dims, "0.", "True", "False", "")
        return Operator(name, inputs, "attn_fwd", _time_ns(4 * elements, seconds), blocks)
    tensors = (dims, dims, dims, dims, dims, dims[:3], "", "")
    time = _time_ns(8 * elements, 3 * seconds)
    scalars = (str(length), str(length), "0.", "True")
    return Operator(f"{name}_backward", (*tensors, *scalars), "bwd_kernel_fuse", time, blocks, True)


def paged_attention(heads: int, kv_heads: int, queries: list[int], keys: list[int]) -> Operator:
    """Each request has its new tokens and its key length, and reads all of its cache."""
    tokens = sum(queries)
    pairs = sum(q * k - q * (q - 1) / 2 for q, k in zip(queries, keys, strict=True))
    elements = 2 * HEAD_SIZE * (tokens * heads + sum(keys) * kv_heads)
    time = _time_ns(elements, 4 * heads * HEAD_SIZE * pairs / _ATTENTION_FLOPS)
    query, new_keys = (tokens, heads, HEAD_SIZE), (tokens, kv_heads, HEAD_SIZE)
    kernel = f"kernel_unified_attention_{'2d' if max(queries) > 1 else '3d'}"
    inputs, blocks = (query, new_keys, new_keys, query), kv_heads * (tokens // 16 + len(queries))
    return Operator("vllm::unified_attention_with_output", inputs, kernel, time, blocks)


def layer_norm(rows: int, width: int, *, backward: bool = False) -> Operator:
    x, weight, statistic = (rows, width), (width,), (rows, 1)
    name, kernel = "aten::native_layer_norm", "vectorized_layer_norm_kernel"
    inputs: tuple[Dims | str, ...] = (x, f"[{width}]", weight, weight, "1e-05")
    if backward:
        name, kernel = f"{name}_backward", "layer_norm_grad_input_kernel"
        inputs = (x, x, f"[{width}]", statistic, statistic, weight, weight, "[True, True, True]")
    kernel = f"void at::native::{kernel}<c10::BFloat16, float>(int, c10::BFloat16*)"
    return Operator(name, inputs, kernel, _time_ns((2 + backward) * rows * width), rows)


def rms_norm(rows: int, width: int) -> Operator:
    kernel = "void vllm::rms_norm_kernel<c10::BFloat16>(c10::BFloat16*, float, int)"
    inputs = ((rows, width), (rows, width), (width,), "1e-05")
    return Operator("_C::rms_norm", inputs, kernel, _time_ns(2 * rows * width), rows)


def elementwise(name: str, functor: str, *inputs: Dims | str) -> Operator:
    tensors = [dims for dims in inputs if isinstance(dims, tuple)]
    elements, operands = math.prod(tensors[0]), len(tensors) + 1
    arguments = f"at::native::{functor}<c10::BFloat16>, std::array<char*, {operands}ul>"
    kernel = f"void at::native::vectorized_elementwise_kernel<8, {arguments} >(int, {arguments})"
    return Operator(name, inputs, kernel, _time_ns(operands * elements), math.ceil(elements / 2048))


def _time_ns(elements_moved: int, arithmetic_s: float = 0) -> float:
    return _SHORTEST_NS + 1e9 * max(elements_moved * _ELEMENT_BYTES / _BYTES_PER_S, arithmetic_s)
