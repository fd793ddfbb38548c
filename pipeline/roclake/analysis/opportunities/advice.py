"""One line of advice for an operator that is far from its roofline, or for a JAX job."""

from roclake.analysis.opportunities.gain import Row
from roclake.support.operator_display import tensors

FP32_ADVICE = "Run it in bf16 with torch.autocast, if accuracy allows."

_SHORT_CALL_NS = 15_000
"""A shorter kernel is mostly start-up, so tuning it gains little."""
_TILE = 64
_JAX_BY_KIND = {
    "fp32_gemm": "Cast its operands to jnp.bfloat16, if accuracy allows.",
    "fusion": "Put them under one jax.jit, so that XLA can fuse them.",
    "host_sync": "Move block_until_ready(), device_get() and printing out of the step.",
    "launch_bound": "Put the whole step under one jax.jit, and try XLA's command buffers.",
}
_JAX_GEMM = (
    f"Keep XLA's autotuning on, try --xla_gpu_enable_triton_gemm, and use multiples of {_TILE}."
)
_JAX_CONVOLUTION = "Keep XLA's autotuning on, and try another layout in dimension_numbers."
_JAX_FUSION = "Choose layouts that need no transpose, or write it as a Pallas kernel."


def roofline_advice(part: Row, is_amd: bool) -> str:
    category = (part["category"] or "").removesuffix("_backward")
    if part["modelled_ns"] < _SHORT_CALL_NS * part["calls"]:
        return (
            "Each call is too short to fill the GPU: fuse it with its neighbours, or batch calls."
        )
    if category == "gemm":
        return _gemm_advice(part)
    if category == "attention":
        back_ends = "CK, AITER or Triton" if is_amd else "cuDNN or FlashAttention"
        return f"Try another attention back end ({back_ends}), or a newer release of it."
    if category == "convolution":
        return "Use channels_last, and search for kernels: torch.backends.cudnn.benchmark = True."
    if category == "triton":
        return 'Compile with mode="max-autotune", and check its inputs for transposed layouts.'
    if not part["name"].startswith("aten::"):
        return "Tune this kernel's launch sizes for the shape, or try another library's."
    if category == "normalization":
        return "Fuse it with its neighbours (torch.compile), or use a library's fused kernel."
    if category == "reduction":
        return "Reduce along the contiguous dimension, or fuse it with torch.compile."
    return "Make its inputs contiguous and of one type, or fuse it with torch.compile."


def _gemm_advice(part: Row) -> str:
    if part["bound"] == "memory":
        return "It is bound by memory traffic: batch more rows, quantize the weights, or tune it."
    sizes = [size for _, dims in tensors(part["input_dims"]) for size in dims[-2:]]
    padding = f", and pad its sizes to multiples of {_TILE}"
    is_ragged = any(size % _TILE for size in sizes)
    return f"Tune this shape with PYTORCH_TUNABLEOP_ENABLED=1{padding * is_ragged}."


def jax_advice(kind: str, part: Row) -> str | None:
    """For a JAX job, in place of advice that names PyTorch's means."""
    if kind != "roofline":
        return _JAX_BY_KIND.get(kind)
    if part["modelled_ns"] < _SHORT_CALL_NS * part["calls"]:
        return None
    category = (part["category"] or "").removesuffix("_backward")
    if category == "gemm":
        return None if part["bound"] == "memory" else _JAX_GEMM
    return _JAX_CONVOLUTION if category == "convolution" else _JAX_FUSION
