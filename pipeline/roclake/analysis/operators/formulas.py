"""The FLOPs and bytes of one operator call. To cover another operator, add a line to `FORMULAS`.

Bytes count each tensor once. A formula raises ValueError for inputs that it does not fit.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from roclake.analysis.operators.inputs import Inputs, Tensor, require
from roclake.analysis.rollups.categories import BINARY, COMPARISON, REDUCTION, TERNARY, UNARY

_MAX_COST = 1e30


class Cost(NamedTuple):
    flops: float
    bytes: float
    compute_type: str


def _vector(flops: float, moved: float, x: Tensor) -> Cost:
    """Outside the matrix units, GPUs compute narrower types in fp32."""
    return Cost(flops, moved, "fp64" if x.type.name == "fp64" else "fp32")


def _bytes(*tensors: Tensor) -> int:
    return sum(tensor.bytes for tensor in tensors)


def _gemm(inputs: Inputs, first: int = 0, bias: int | None = None, out_size: int = 0) -> Cost:
    a, b = inputs.tensor(first), inputs.tensor(first + 1)
    (*batch, m, k), (*other_batch, other_k, n) = a.dims, b.dims
    require((batch, k) == (other_batch, other_k))
    out, added = prod(batch) * m * n, [] if bias is None else inputs.tensors(bias)
    products = k * (2 if a.type.name == "fp4" else 1)
    moved = _bytes(a, b, *added) + out * (out_size or a.type.size)
    return Cost(out * (2 * products + len(added)), moved, a.type.name)


def _linear(inputs: Inputs, out_size: int = 0) -> Cost:
    """[..., K] times the transpose of [N, K]."""
    a, b = inputs.tensor(0), inputs.tensor(1)
    (*rows, k), (n, other_k) = a.dims, b.dims
    require(k == other_k and a.type == b.type)
    out = prod(rows) * n
    return Cost(2 * out * k, _bytes(a, b) + out * (out_size or a.type.size), a.type.name)


def _attention(
    inputs: Inputs, causal: int, layout: str = "BHND", qk_products: int = 1, windowed: bool = False
) -> Cost:
    """Backward, `qk_products` is 2, or 3 if it recomputes the scores; the gradient comes first."""
    passes = 1 if qk_products == 1 else 2
    q, k, v = (inputs.tensor(passes - 1 + position) for position in range(3))
    of_q, of_k, of_v = (dict(zip(layout, tensor.dims, strict=True)) for tensor in (q, k, v))
    pairs: float = of_q["B"] * of_q["H"] * of_q["N"] * of_k["N"]
    if inputs.flag(causal):
        # With unequal lengths, libraries align the mask differently.
        require(of_q["N"] == of_k["N"])
        pairs /= 2
    if windowed:
        require(all(not 0 <= size < of_k["N"] for size in inputs.integers(causal + 1)))
    out = prod(q.dims[:-1]) * of_v["D"] * q.type.size
    flops = 2 * pairs * (qk_products * of_q["D"] + passes * of_v["D"])
    return Cost(flops, passes * _bytes(q, k, v) + out, q.type.name)


def _paged_attention(inputs: Inputs) -> Cost:
    """The lengths come from the step's annotation, since the shapes hold only the cache's size."""
    if not (inputs.batch and inputs.batch.prefill and inputs.batch.decode):
        raise ValueError("the step records no lengths")
    prefill, decode = inputs.batch.prefill, inputs.batch.decode
    q, k, v = map(inputs.tensor, range(3))
    (rows, heads, d_qk), (*_, kv_heads, d_k), (*_, d_v) = q.dims, k.dims, v.dims
    tokens, keys = inputs.batch.tokens or 0, (prefill.keys or 0) + (decode.keys or 0)
    require(None not in (*prefill, *decode) and rows >= tokens and d_k == d_qk)
    pairs = (prefill.tokens_times_keys or 0) - (prefill.tokens_squared or 0) / 2
    pairs += decode.tokens_times_keys or 0
    moved = (tokens * heads * q.type.size + keys * kv_heads * k.type.size) * (d_qk + d_v)
    return Cost(2 * heads * (d_qk + d_v) * pairs, moved, q.type.name)


def _convolution(inputs: Inputs) -> Cost:
    x, weight, transposed = inputs.tensor(0), inputs.tensor(1), inputs.flag(6)
    (batch, _, *sides), (filters, channels, *kernel) = x.dims, weight.dims
    lists = (inputs.integers(position) for position in (3, 4, 5, 7))
    options = [values * len(sides) if len(values) == 1 else values for values in lists]
    out = batch * (channels * inputs.integer(8) if transposed else filters)
    for side, size, stride, padding, dilation, extra in zip(sides, kernel, *options, strict=True):
        span = dilation * (size - 1) + 1
        require(stride > 0)
        if transposed:
            out *= max((side - 1) * stride - 2 * padding + span + extra, 0)
        else:
            out *= max((side + 2 * padding - span) // stride + 1, 0)
    require(out > 0)
    flops = 2 * (x.elements if transposed else out) * prod(weight.dims[1:])
    return Cost(flops, _bytes(x, weight) + out * x.type.size, x.type.name)


def _convolution_backward(inputs: Inputs) -> Cost:
    out, x, weight = map(inputs.tensor, range(3))
    gradients = sum(inputs.flags(10)[:2])
    flops = 2 * (x if inputs.flag(7) else out).elements * prod(weight.dims[1:])
    # Two gradients can share one read of the output's gradient.
    return Cost(gradients * flops, out.bytes + gradients * _bytes(x, weight), x.type.name)


def _streaming(inputs: Inputs, flops: int, passes: int, x: int = 0, weight: int = -1) -> Cost:
    """`flops` for each element of `x`, and `passes` tensors of its size read or written."""
    tensor = inputs.tensor(x)
    moved = passes * tensor.elements * tensor.type.size
    weights = inputs.tensors(weight) if weight >= 0 else []
    return _vector(flops * tensor.elements, moved + _bytes(*weights), tensor)


def _batch_norm(inputs: Inputs) -> Cost:
    return _streaming(inputs, flops=5 if inputs.flag(5) else 2, passes=2)


def _elementwise(inputs: Inputs, operands: int, out_size: int = 0) -> Cost:
    tensors = inputs.tensors(*range(operands))
    sides = list(zip_longest(*(reversed(tensor.dims) for tensor in tensors), fillvalue=1))
    require(all(len(set(sizes) - {1}) <= 1 for sizes in sides))
    out = prod(max(sizes) if all(sizes) else 0 for sizes in sides)
    # PyTorch's type promotion: floats before integers, and tensors before single values.
    widest = max(tensors, key=lambda t: (bool(t.dims), "int" not in t.type.name, t.type.size))
    return _vector(out, _bytes(*tensors) + out * (out_size or widest.type.size), widest)


def _in_place(inputs: Inputs, operands: int) -> Cost:
    return _elementwise(inputs, operands, inputs.tensor(0).type.size)


def _move(inputs: Inputs, operands: int) -> Cost:
    """The first tensor is written and not read."""
    out = inputs.tensor(0)
    return _vector(out.elements, _bytes(*inputs.tensors(*range(operands))), out)


def _reduction(inputs: Inputs) -> Cost:
    x = inputs.tensor(0)
    require(x.dims and not inputs.is_tensor(1))
    axes = {axis % len(x.dims) for axis in inputs.integers(1)} if len(inputs) > 1 else set()
    out = prod(size for axis, size in enumerate(x.dims) if axis not in axes) if axes else 1
    return _vector(x.elements, x.bytes + out * x.type.size, x)


def _rotary(inputs: Inputs) -> Cost:
    """Rotates part of each head of the query and the key, in place."""
    head_size, (_, rotated) = inputs.integer(3), inputs.tensor(4).dims
    require(0 < rotated <= head_size)
    query = inputs.tensor(1)
    elements = sum(tensor.elements for tensor in inputs.tensors(1, 2)) * rotated / head_size
    return _vector(3 * elements, 2 * elements * query.type.size, query)


def _cache_write(inputs: Inputs) -> Cost:
    key, value, cache = map(inputs.tensor, range(3))
    written = (key.elements + value.elements) * cache.type.size
    return _vector(0, _bytes(key, value) + written, key)


def _compiled(inputs: Inputs) -> Cost:
    """The last arguments are the sides of the range that the kernel iterates over."""
    tensors = inputs.tensors(*range(len(inputs)))
    sides = [inputs.integer(p) for p in range(len(inputs))[-3:] if not inputs.is_tensor(p)]
    sizes = {prod(sides[first:]) for first in range(len(sides))}
    points = max(sizes & {tensor.elements for tensor in tensors})
    # Of a larger tensor, such as an embedding table, it touches only a part.
    return _vector(points, sum(min(t.stored, points) * t.type.size for t in tensors), tensors[0])


class Formula(NamedTuple):
    name: str
    operators: str
    """A regular expression for their whole names."""
    cost: Callable[[Inputs], Cost]
    is_wrapper: bool = False
    """It applies only to calls that launch all their work themselves."""


def _formula(name: str, operators: str, cost: Callable[..., Cost], **options: object) -> Formula:
    return Formula(name, operators, partial(cost, **options))


PAGED_ATTENTION = "paged_attention"
_SDPA = "aten::_scaled_dot_product_"
_FLASH_ATTN = partial(_attention, layout="BNHD", windowed=True)
_FORWARD, _BACKWARD = "attention", "attention_backward"
_BATCH_NORM = "aten::(native|miopen|cudnn)_batch_norm"
_RMS_NORM = partial(_streaming, flops=4, passes=2)
_ADD_RMS_NORM = partial(_streaming, flops=5, passes=4)

FORMULAS = (
    _formula("gemm", "aten::b?mm", _gemm),
    _formula("gemm", "aten::(addmm|baddbmm|_addmm_activation)", _gemm, first=1, bias=0),
    _formula("scaled_gemm", "aten::_scaled_mm", _gemm, out_size=2),
    _formula("scaled_gemm", "aiter::gemm_a8w8(_blockscale)?(_ck)?", _linear, out_size=2),
    _formula("gemm", "_rocm_C::(wvSplitK|LLMM1)", _linear),
    Formula("gemm", "aiter::gemm_a16w16|vllm::rocm_unquantized_gemm", _linear, is_wrapper=True),
    _formula(_FORWARD, _SDPA + "flash_attention", _attention, causal=4),
    _formula(_FORWARD, _SDPA + "(efficient|cudnn)_attention", _attention, causal=6),
    _formula(_FORWARD, "(flash_attn|aiter)::_flash_attn_forward", _FLASH_ATTN, causal=5),
    _formula(_FORWARD, "aiter::(mha|fmha_v3)_fwd", _FLASH_ATTN, causal=5),
    _formula(_BACKWARD, _SDPA + "flash_attention_backward", _attention, causal=11, qk_products=3),
    _formula(
        _BACKWARD, _SDPA + "efficient_attention_backward", _attention, causal=11, qk_products=2
    ),
    _formula(_BACKWARD, _SDPA + "cudnn_attention_backward", _attention, causal=14, qk_products=2),
    _formula(_BACKWARD, "flash_attn::_flash_attn_backward", _FLASH_ATTN, causal=11, qk_products=3),
    _formula(_BACKWARD, "aiter::(mha|fmha_v3)_bwd", _FLASH_ATTN, causal=8, qk_products=3),
    _formula(PAGED_ATTENTION, "vllm::unified_attention(_with_output)?", _paged_attention),
    _formula(PAGED_ATTENTION, "aiter::mha_batch_prefill", _paged_attention),
    _formula("convolution", "aten::convolution", _convolution),
    _formula("convolution_backward", "aten::convolution_backward", _convolution_backward),
    _formula("norm", _BATCH_NORM, _batch_norm),
    _formula("norm", "aten::native_(layer|group)_norm", _streaming, flops=5, passes=2),
    _formula("norm_backward", _BATCH_NORM + "_backward", _streaming, flops=9, passes=3),
    _formula(
        "norm_backward",
        "aten::(native_(layer|group)|_fused_rms)_norm_backward",
        _streaming,
        flops=9,
        passes=3,
    ),
    _formula("rms_norm", "aten::_fused_rms_norm", _RMS_NORM, weight=2),
    _formula("rms_norm", "aiter::(rms_norm|rmsnorm2d_fwd)", _RMS_NORM, weight=1),
    _formula("rms_norm", "(aiter|sgl_kernel)::rmsnorm|_C::rms_norm", _RMS_NORM, x=1, weight=2),
    _formula(
        "add_rms_norm", "aiter::(add_rmsnorm|rmsnorm2d_fwd_with_add(_ck)?)", _ADD_RMS_NORM, weight=4
    ),
    _formula(
        "add_rms_norm",
        "sgl_kernel::fused_add_rmsnorm|_C::fused_add_rms_norm",
        _ADD_RMS_NORM,
        weight=2,
    ),
    _formula("elementwise", f"aten::({UNARY})_?", _elementwise, operands=1),
    _formula("elementwise", f"aten::({BINARY})", _elementwise, operands=2),
    _formula("elementwise", f"aten::({BINARY})_", _in_place, operands=2),
    _formula("elementwise", f"aten::({TERNARY})_?", _elementwise, operands=3),
    _formula("elementwise", f"aten::({COMPARISON})", _elementwise, operands=2, out_size=1),
    _formula("elementwise", "aten::(fill|zero)_", _move, operands=1),
    _formula("elementwise", "aten::copy_", _move, operands=2),
    _formula(
        "elementwise", "(sgl_kernel|aiter|_C)::(silu|gelu|gelu_tanh)_and_mul", _move, operands=2
    ),
    _formula("reduction", f"aten::({REDUCTION})", _reduction),
    _formula("softmax", "aten::_(log_)?softmax", _streaming, flops=5, passes=2),
    _formula("softmax", "aten::_(log_)?softmax_backward_data", _streaming, flops=4, passes=3),
    _formula("rotary", "(sgl_kernel|_C)::rotary_embedding", _rotary),
    _formula(
        "cache_write", "_C_cache_ops::reshape_and_cache(_flash)?|sglang::store_cache", _cache_write
    ),
    _formula("compiled", r"triton_(poi|red|per)_\w+", _compiled),
)


@lru_cache(maxsize=4096)
def formula_of(name: str | None) -> Formula | None:
    return next((one for one in FORMULAS if re.fullmatch(one.operators, name or "")), None)


def cost_of(formula: Formula, inputs: Inputs) -> Cost | None:
    """None if the inputs do not fit the formula."""
    try:
        cost = formula.cost(inputs)
    except (ValueError, OverflowError):
        return None
    return cost if 0 <= cost.flops < _MAX_COST and 0 < cost.bytes < _MAX_COST else None
