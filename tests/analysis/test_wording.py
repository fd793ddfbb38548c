"""Short names: they keep what differs, and names that are shown together differ."""

import gzip
import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.support.kernel_display import short_name, short_names


def elementwise(functor):
    arguments = f"at::native::{functor}, std::array<char*, 3ul>"
    return f"void at::native::vectorized_elementwise_kernel<4, {arguments} >(int, {arguments})"


def multiply(type):
    return elementwise(f"BinaryFunctor<{type}, {type}, {type}, at::native::MulFunctor<float> >")


def tensile(option):
    return f"Cijk_Alik_Bljk_BBS_BH_UserArgs_MT64x32x64_MI16x16x1_{'AFC1_' * 9}{option}_WG64_4_1"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("scale(float*, int)", "scale(float*, int)"),
        (None, "(no symbol)"),
        (multiply("c10::Half"), "vectorized_elementwise_kernel<MulFunctor…>"),
        (
            elementwise("(anonymous namespace)::tanh_kernel(at::TensorIterator&)::{lambda()#1}"),
            "vectorized_elementwise_kernel<tanh_kernel…>",
        ),
        (
            "std::enable_if<((8)>(0)), void>::type ops::add_norm<c10::Half, 8>(c10::Half*, int)",
            "ops::add_norm<c10::Half, 8>",
        ),
        (
            f"void ops::store<unsigned char, (ops::CacheType)1, {'256, ' * 9}true>(char*)",
            "ops::store<…>",
        ),
        (tensile("NTA4"), "Cijk_Alik_Bljk_BBS…MT64x32x64…"),
        (
            "igemm_fwd_gtcx3_nhwc_bf16_bx0_ex1_bt256x64x8_wt64x16x4_ws1x1_wr2x2_ta1x1x8x1_me",
            "igemm_fwd_gtcx3_nhwc_bf16…bt256x64x8…",
        ),
        ("_ZN3ops5scaleIDF16bLi4EEEvPT_", "void ops::scale<std::bfloat16_t, 4>(std::bfloat16_t*)"),
        ("_ZN3ops5sca", "_ZN3ops5sca"),
    ],
)
def test_a_short_name_keeps_what_the_kernel_does(name, short):
    assert short_name(name) == short


def test_names_that_shorten_alike_get_the_words_in_which_they_differ():
    names = [multiply("float"), multiply("c10::Half"), tensile("NTA0"), tensile("NTA4"), "copy"]
    assert list(short_names(names).values()) == [
        "vectorized_elementwise_kernel<MulFunctor…> [float]",
        "vectorized_elementwise_kernel<MulFunctor…> [Half]",
        "Cijk_Alik_Bljk_BBS…MT64x32x64… [NTA0]",
        "Cijk_Alik_Bljk_BBS…MT64x32x64… [NTA4]",
        "copy",
    ]


def test_a_symbol_that_would_demangle_to_gigabytes_or_overflow_the_stack_stays_mangled():
    doubling = "".join(f"S_IS{digit}_S{digit}_E" for digit in string.digits + "ABCDEFGHIJKLMNOPQ")
    for symbol in (f"_Z1f1aIiE{doubling}", f"_Z1f{'P' * 50_000}i"):
        assert short_name(symbol).startswith(symbol[:30])


PIECES = st.sampled_from(["_Z", "1f", "void ", "a::", "x" * 30, *"<>(), _#1\n…"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.none() | st.lists(PIECES).map("".join)), st.integers(8, 60))
def test_any_names_get_different_short_names_whatever_their_order(names, width):
    short = short_names(names, width)
    assert len(set(short.values())) == len(names)
    assert short == short_names(reversed(list(names)), width)
    assert all(len(short_name(name, width)) <= width for name in names - {None})


@pytest.mark.parametrize("workload", ["resnet-train", "sglang-prefill", "qwen-mi300", "vllm-mixed"])
def test_words_tell_the_kernels_of_a_real_trace_apart(shared, workload):
    [trace] = (shared / "workloads" / workload).glob("*.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    names = {event["name"] for event in events if event.get("cat") == "kernel"}

    short = short_names(names).values()

    assert len({text.partition(" #")[0] for text in short}) == len(names) > 10
    assert not [text for text in short if text.startswith("_Z") or len(text) > 100]
    assert not [text for text in short if "elementwise_kernel<…>" in text]
