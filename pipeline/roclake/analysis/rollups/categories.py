"""Assigns operators and kernels to categories, such as `gemm` or `attention`, by name."""

import re
from functools import lru_cache

import numpy as np

from roclake.analysis.groups import Array, Ints, factorize, sum_by
from roclake.analysis.rollups.calls import find_ids
from roclake.analysis.rollups.columns import read_ints, read_names
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import CLASS_NAMES, KernelClass, Kernels

OTHER = "other"

UNARY = (
    "abs|neg|exp|exp2|expm1|log|log2|log1p|sqrt|rsqrt|reciprocal|sin|cos|tanh|erf|sigmoid|silu|gelu"
    "|leaky_relu|elu|hardtanh|hardswish|mish|softplus|threshold|clamp|clamp_min|clamp_max"
    "|floor|ceil|round|sign|sgn|bitwise_not|nan_to_num|tril|triu"
)
BINARY = (
    "add|sub|rsub|mul|div|pow|remainder|fmod|floor_divide|maximum|minimum|masked_fill"
    "|bitwise_(and|or|xor)|(threshold|sigmoid|tanh|silu|gelu|leaky_relu|hardtanh)_backward"
)
TERNARY = "where|addcmul|addcdiv|lerp"
COMPARISON = "eq|ne|lt|le|gt|ge|logical_(and|or|xor)"
REDUCTION = "sum|nansum|mean|prod|amax|amin|max|min|argmax|argmin|all|any|var|std|logsumexp"
"""These five list `aten::` operators, for both their category and their cost formula."""

_NORM = r"(layer|rms|batch|group|instance)_?norm"
# In each table, the first match wins. Names are in lower case.
_OPERATORS = {
    "triton": r"^triton_(poi|red|per|for)_",
    "communication": r"^(_?c10d\w*::|record_param_comms)",
    "optimizer": r"^aten::_(foreach_|fused_(adam|sgd)|amp_foreach)",
    "moe": r"moe|fused_experts",
    "attention": r"attention|attn|mha_|::(mla|pa)_",
    "convolution": r"conv(olution|[123]d|_transpose|_depthwise)",
    "normalization": _NORM,
    "gemm": r"gemm|matmul|[:_](b|add|baddb)?mm(_activation)?$|::(linear|addmv|mv)$|wvspli?tk",
    "rotary": r"rotary|[:_]rope",
    "elementwise": rf"^aten::({UNARY}|{BINARY}|{TERNARY}|{COMPARISON})_?$"
    r"|^aten::(relu|copy|fill|zero|cat|native_dropout)_?$|_and_mul$|_quant$",
    "reduction": rf"^aten::({REDUCTION}|cumsum|(linalg_vector_)?norm)$|^aten::\w*softmax",
}
_KERNELS = {
    "triton": _OPERATORS["triton"],
    "copy": r"^\[copy\]$|^__amd_rocclr_copy|reshape_and_cache|store_kvcache",
    "optimizer": r"multi_tensor_apply",
    "moe": r"moe|^_matmul_ogs|^_finalize_matmul|_routing_|expert",
    "attention": r"attn|attention|attend_|fmha|flash_?(fwd|bwd)|(?<![a-z])(mla|pa)_"
    r"|^reduce_segments|^_fwd_(grouped_)?kernel|^bwd_(kernel_(d[kq]|fuse)|preprocess)"
    r"|batch(prefill|decode)",
    "convolution": r"conv(?!er)|^igemm_|im2d?2?col|col2im|winograd|[fdw](prop|grad)_",
    "normalization": rf"{_NORM}|(?<![a-z])bn_(fw|bw)|gradgammabeta",
    "gemm": r"cijk_|gemm|gemv|mat(rix)?_?mul|mul_mat|^nvjet_|wvspli?tk|^triton_tem_\w*mm",
    "rotary": r"rotary|(?<![a-z])rope",
    "elementwise": r"elementwise|act_and_mul|catarraybatchedcopy|optensor|tensorop|dropout|_quant_"
    r"|^\[memset\]$|^__amd_rocclr_fill",
    "reduction": r"reduce|reduction|softmax",
}
_XLA_OPERATION = re.compile(
    r"(cudnn-conv[\w-]*|cublas-[\w-]+|gemm_fusion\w*|te_\w+_ffi|(loop|input)_\w*fusion)(\.\d+)*"
    r"|wrapped_(broadcast|concatenate|convert|reduce|slice|transpose)(\.\d+)*"
)
_XLA = {
    "convolution": r"^cudnn-conv",
    "gemm": r"gemm|^cublas",
    "attention": r"attn",
    "normalization": r"^te_\w*norm",
    "reduction": r"reduce_|_reduce|softmax",
    "elementwise": r"^(loop|input|wrapped)_",
}
_HAS_BACKWARD = ("attention", "convolution", "normalization")
_BACKWARD = re.compile(r"backward|bwd|wrw|[dw]grad|_grad_|gradgamma|-bw-")
_SEARCHED_CHARACTERS = 400


@lru_cache(maxsize=4096)
def operator_category(name: str | None) -> str:
    """Only a framework's own operators count: a user's range may hold work of any category."""
    if name and _XLA_OPERATION.fullmatch(name):
        return _first_match(_XLA, name)
    is_registered = name and ("::" in name or name.startswith(("triton_", "record_param_comms")))
    if not name or not is_registered or name.startswith("autograd::"):
        return OTHER
    return _first_match(_OPERATORS, name)


@lru_cache(maxsize=4096)
def kernel_category(name: str | None) -> str:
    """By the function's name, or else by its template arguments."""
    function = re.split(r"(?<=\w)[<(]", name or "", maxsplit=1)[0]
    category = _first_match(_KERNELS, function)
    return _first_match(_KERNELS, name or "") if category == OTHER else category


def kernel_categories(events: CaptureTables, kernels: Kernels) -> list[str]:
    """For each distinct kernel name, the category in which operators gave it the most time."""
    categories = [kernel_category(name) for name in kernels.name.texts]
    if events.has("operators"):
        name = read_names(events, "operators", "name")
        of_name = [*map(operator_category, name.texts), OTHER]
        texts, codes = np.unique(of_name, return_inverse=True)
        operator = operator_rows(events, read_ints(events, "dispatches", "operator_id"))
        category = codes[np.append(name.codes, -1)[operator[kernels.rows]]]
        pair, pairs = factorize(kernels.name.codes.astype(np.int64) * len(texts) + category)
        times = sum_by(pair, len(pairs), kernels.end - kernels.start)
        for key in pairs[np.argsort(times, kind="stable")].tolist():
            kernel, code = divmod(key, len(texts))
            if texts[code] != OTHER:
                categories[kernel] = str(texts[code])
    return [
        category if kind == KernelClass.COMPUTE else CLASS_NAMES[kind]
        for category, kind in zip(categories, kernels.classes, strict=True)
    ]


def _first_match(patterns: dict[str, str], name: str) -> str:
    text = name[:_SEARCHED_CHARACTERS].lower()
    category = next((key for key, pattern in patterns.items() if re.search(pattern, text)), OTHER)
    is_backward = category in _HAS_BACKWARD and _BACKWARD.search(text)
    return f"{category}_backward" if is_backward else category


def operator_rows(events: CaptureTables, ids: Ints) -> Array:
    """The row of `operators` that has each id, or MISSING."""
    # `find_ids` matches neither zero nor NULL, and an operator's id may be zero.
    return find_ids(ids + 1, read_ints(events, "operators", "operator_id") + 1)
