"""The gains of one operator and shape: seen elsewhere, from a smaller type, or to its roofline."""

from collections.abc import Iterator

from roclake.analysis.opportunities.gain import Gain, Row
from roclake.analysis.peaks import HBM, Peaks
from roclake.support.display import duration
from roclake.support.operator_display import rate, shapes, share

FAR_FROM_DATASHEET, FAR_FROM_ACHIEVABLE = 0.5, 0.75
FASTER_ELSEWHERE = 0.8
_TIMER_NOISE_NS = 2_000
_SHORT_CALL_NS = 15_000
"""A shorter kernel is mostly start-up, so tuning it gains little."""

FP32_ADVICE = "Run it in bf16 with torch.autocast, if accuracy allows."
_ADVICE = {
    "gemm": "Tune this shape (PYTORCH_TUNABLEOP_ENABLED=1), and pad its sizes to multiples of 64.",
    "attention": "Try another attention back end (CK, AITER or Triton), or a newer release of it.",
    "conv": "Try channels_last, and let MIOpen search (torch.backends.cudnn.benchmark = True).",
    "norm": "Use a fused normalization kernel, or torch.compile, on a contiguous input.",
    "reduc": "Reduce along the contiguous dimension, or fuse it with torch.compile.",
    "": "Make its inputs contiguous and of one type, or fuse it with torch.compile.",
}
_SKINNY_GEMM = "It is bound by reading its weights: batch more tokens, quantize them, or tune it."
_SHORT_CALL = "Each call is too short to fill the GPU: fuse it with its neighbours, or batch calls."


def operator_gains(part: Row, peaks: Peaks) -> Iterator[Gain]:
    """Each gain starts from the time that the one before it leaves."""
    measured = part["modelled_ns"]
    if not measured or part["beats_roofline"]:
        return
    # Less than 1 where calls lie outside steps, overlap other kernels or belong to a chain.
    counted = min(part["time_ns"] / measured, 1)
    shape = shapes(part["input_dims"], part["input_types"])

    def gain(kind: str, saved_ns: float, evidence: str, advice: str) -> Gain:
        return Gain(
            kind,
            part["name"],
            saved_ns * counted,
            f"{shape or 'scalars'}: {evidence}",
            advice,
            part,
        )

    left, now, fastest = measured, part["median_ns"], part["fastest_ns"]
    if fastest and fastest < min(FASTER_ELSEWHERE * now, now - _TIMER_NOISE_NS):
        left = measured * fastest / now
        yield gain(
            "faster_elsewhere",
            measured - left,
            f"{duration(now)} a call, but {duration(fastest)} in {part['fastest_place']}, with "
            "the same GPU model and strides. Observed.",
            "Adopt that run's libraries and tuning; `roclake compare --by operator` lists what "
            "differs.",
        )
    if part["category"] == "gemm" and part["compute_type"] == "fp32":
        best = peaks.datasheet | peaks.achievable
        if "bf16" in best and HBM in best:
            compute, memory = best["bf16"], best[HBM]
            seconds = max(
                part["flops"] / compute.per_second, part["moved_bytes"] / 2 / memory.per_second
            )
            evidence = (
                f"{_achieved(part)} in fp32. Estimate: its bf16 roofline at "
                f"{rate(compute.per_second, 'FLOP')} ({compute.source})."
            )
            yield gain("fp32_gemm", left - 1e9 * seconds, evidence, FP32_ADVICE)
            return
    roofline, achievable = part["roofline_ns"], part["achievable_ns"]
    target = max(achievable or 0, roofline or 0)
    if roofline and roofline < FAR_FROM_DATASHEET * left and target < FAR_FROM_ACHIEVABLE * left:
        datasheet_source, _, achievable_source = part["peak_source"].partition("; achievable: ")
        peak = f"datasheet peak ({datasheet_source})"
        if target > roofline:
            peak = f"achievable peak ({achievable_source})"
        evidence = (
            f"{_achieved(part)}, {share(roofline / measured)} of its datasheet roofline. "
            f"Estimate: the {part['formula']} formula at the {peak}."
        )
        yield gain("roofline", left - target, evidence, _advice(part))


def _achieved(part: Row) -> str:
    seconds = part["modelled_ns"] / 1e9
    if part["bound"] == "memory":
        return rate(part["moved_bytes"] / seconds, "B")
    return rate(part["flops"] / seconds, "FLOP")


def _advice(part: Row) -> str:
    category = part["category"] or ""
    if part["modelled_ns"] < _SHORT_CALL_NS * part["calls"]:
        return _SHORT_CALL
    if category == "gemm" and part["bound"] == "memory":
        return _SKINNY_GEMM
    return next(advice for word, advice in _ADVICE.items() if word in category)
