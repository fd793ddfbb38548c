"""Cost formulas against counts that were worked out apart, and against malformed inputs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.analysis.operators.formulas import FORMULAS, cost_of, formula_of
from roclake.analysis.operators.inputs import Inputs
from roclake.analysis.rollups.categories import kernel_category, operator_category
from roclake.formats.step_names import parse_batch
from tests.support.torch_jobs import vllm_step

BF16, FP8 = "c10::BFloat16", "c10::Float8_e4m3fnuz"


def cost(name, *arguments, strides=None, batch=None):
    """An argument is a bf16 tensor's shape, a shape with its type, or a scalar's text."""
    described = [
        ([], "Scalar", one)
        if isinstance(one, str)
        else (one, BF16, "")
        if isinstance(one, list)
        else (*one, "")
        for one in arguments
    ]
    dims, types, values = map(json.dumps, zip(*described, strict=True))
    found = cost_of(formula_of(name), Inputs(dims, types, json.dumps(strides), values, batch))
    return found and tuple(found)


Q, KV, SDPA = [1, 4, 10, 8], [1, 2, 10, 8], "aten::_scaled_dot_product_"
FLASH_Q, FLASH_KV = [1, 10, 4, 8], [1, 10, 2, 8]
CONV = ["", "[2, 2]", "[1]", "[1, 1]"]
CASES = [
    ("aten::bmm", [[2, 3, 4], [2, 4, 5]], (240, 188, "bf16")),
    ("aten::baddbmm", [[5], [2, 3, 4], [2, 4, 5]], (270, 198, "bf16")),
    ("aten::_scaled_mm", [([3, 4], FP8), ([4, 5], FP8), ([], "float")], (120, 62, "fp8")),
    ("_rocm_C::wvSplitK", [[5, 4], [3, 4]], (120, 94, "bf16")),
    (SDPA + "efficient_attention", [Q, KV, KV, "", "", "0.", "False"], (12800, 1920, "bf16")),
    (SDPA + "flash_attention_backward", [Q, Q, KV, KV, *[""] * 7, "True"], (16000, 3200, "bf16")),
    (
        SDPA + "efficient_attention_backward",
        [Q, Q, KV, KV, *[""] * 7, "False"],
        (25600, 3200, "bf16"),
    ),
    ("aiter::mha_fwd", [FLASH_Q, FLASH_KV, FLASH_KV, "", "", "True", "-1"], (6400, 1920, "bf16")),
    # Outputs of 1x4x4x4, and of 1x6x10x10 for the transposed one with 2 groups.
    (
        "aten::convolution",
        [[1, 2, 8, 8], [4, 2, 3, 3], *CONV, "False", "[0]", "1"],
        (2304, 528, "bf16"),
    ),
    (
        "aten::convolution",
        [[1, 4, 5, 5], [4, 3, 3, 3], *CONV, "True", "[1]", "2"],
        (5400, 1616, "bf16"),
    ),
    (
        "aten::convolution_backward",
        [
            [1, 4, 4, 4],
            [1, 2, 8, 8],
            [4, 2, 3, 3],
            *CONV,
            "False",
            "[0]",
            "1",
            "[False, True, True]",
        ],
        (2304, 528, "bf16"),
    ),
    ("aten::native_batch_norm", [[2, 5], [5], [5], [5], [5], "False"], (20, 40, "fp32")),
    ("aten::native_layer_norm_backward", [[2, 5], [2, 5]], (90, 60, "fp32")),
    ("aiter::rmsnorm", [[2, 5], [2, 5], [5], "1e-6"], (40, 50, "fp32")),
    ("aiter::add_rmsnorm", [*[[2, 5]] * 4, [5], "1e-6"], (50, 90, "fp32")),
    ("aten::add", [[3, 1], ([4], "float"), "1"], (12, 70, "fp32")),
    ("aten::add_", [[3, 4], ([4], "float"), "1"], (12, 64, "fp32")),
    ("aten::mul", [[6], ([], "double"), [6]], (6, 32, "fp32")),
    ("aten::eq", [([6], "long int"), "1"], (6, 54, "fp32")),
    ("aten::copy_", [[6], ([6], "float"), "False"], (6, 36, "fp32")),
    ("aten::mean", [([3, 4], "double"), "[-1]", "True"], (12, 120, "fp64")),
    ("aten::sum", [[3, 4], ""], (12, 26, "fp32")),
    ("_C::rotary_embedding", [([2], "long int"), [2, 16], [2, 8], "8", [99, 4]], (72, 96, "fp32")),
    ("sglang::store_cache", [[2, 8], [2, 8], ([99, 8], FP8)], (0, 96, "fp32")),
    ("triton_poi_fused_embedding_0", [[1000, 8], [2, 8], "16"], (16, 64, "fp32")),
    ("triton_red_fused_sum_1", [[2, 8], [2], "2", "8"], (16, 36, "fp32")),
    # Nothing is guessed.
    ("aten::mm", [[3, 4], [5, 6]], None),
    ("aten::mm", [([3, 4], "mystery"), [4, 5]], None),
    ("aten::add", [[3], [4]], None),
    (SDPA + "flash_attention", [Q, KV, KV, "0.", ""], None),
    (SDPA + "flash_attention", [[1, 4, 3, 8], KV, KV, "0.", "True"], None),
    ("aiter::mha_fwd", [FLASH_Q, FLASH_KV, FLASH_KV, "", "", "True", "4"], None),
    ("vllm::unified_attention_with_output", [[5, 4, 8], [5, 2, 8], [5, 2, 8]], None),
    ("triton_poi_fused_0", [[2, 8], [4]], None),
]


@pytest.mark.parametrize(("name", "arguments", "wanted"), CASES, ids=[case[0] for case in CASES])
def test_flops_bytes_and_compute_type(name, arguments, wanted):
    assert cost(name, *arguments) == wanted


def test_an_expanded_tensor_is_read_once():
    assert cost("aten::mul", [3, 4], [3, 4], strides=[[4, 1], [0, 1]]) == (12, 56, "fp32")


def test_paged_attention_takes_its_lengths_from_the_step():
    batch, cache = parse_batch(vllm_step(prompts=[4], contexts=[10])), ([999, 2, 8], FP8)
    # 4 * 4 / 2 + 10 pairs; 5 queries and 14 keys.
    wanted = (2 * 4 * 16 * 18, 5 * 4 * 16 * 2 + 14 * 2 * 16, "bf16")
    assert cost("aiter::mha_batch_prefill", [5, 4, 8], cache, cache, batch=batch) == wanted


numbers = st.integers(-2, 4) | st.sampled_from([2**31, 2**62, 10**400])
junk = st.recursive(st.none() | numbers | st.floats() | st.text(max_size=3), st.lists, max_leaves=6)
shapes = st.lists(numbers, max_size=4)
types = st.sampled_from([BF16, BF16, BF16, "Scalar", "TensorList", "", None, []])
values = st.sampled_from(["", "True", "False", "0", "-1", "[1, 0]", "[True]", "nan", "[" * 5000, 7])


@settings(max_examples=150)
@given(st.lists(st.tuples(shapes | junk, types, shapes | junk, values), min_size=1, max_size=15))
def test_any_inputs_give_a_finite_cost_or_none(arguments):
    texts = map(json.dumps, zip(*arguments, strict=True))
    inputs = Inputs(*texts, parse_batch(vllm_step([1])))
    for formula in FORMULAS:
        found = cost_of(formula, inputs)
        assert found is None or (0 <= found.flops < 1e30 and 0 < found.bytes < 1e30)


@pytest.mark.parametrize("dims", ["", "[[3,", "{}", "[" * 100_000, f"[[{'9' * 5000}]]"], ids=len)
def test_malformed_shapes_give_no_cost(dims):
    assert {cost_of(formula, Inputs(dims, '["float"]')) for formula in FORMULAS} == {None}


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("Cijk_Alik_Bljk_BBS_BH_MT64x32x256", "gemm"),
        ("igemm_wrw_gtcx3_nhwc_fp16", "convolution_backward"),
        ("_ZN7ck_tile6kentryILi256ELi2ENS_13FmhaFwdKernel", "attention"),
        ("MIOpenBatchNormBwdSpatial", "normalization_backward"),
        ("void at::native::elementwise_kernel<4, convert_to_matmul_layout>(int)", "elementwise"),
        ("void at::native::reduce_kernel<512, 1>(int)", "reduction"),
        ("triton_poi_fused_moe_forward_0", "triton"),
        ("laplacian_kernel", "other"),
        (None, "other"),
    ],
)
def test_a_kernels_name_gives_its_category(name, category):
    assert kernel_category(name) == category


def test_a_users_range_has_no_category():
    assert [operator_category(name) for name in ("attention", "vllm::unified_attention")] == [
        "other",
        "attention",
    ]
