"""The gains of one operator and shape: seen elsewhere, from a smaller type, or to its roofline."""

from collections.abc import Iterator

from roclake.analysis.opportunities.advice import FP32_ADVICE, roofline_advice
from roclake.analysis.opportunities.gain import Gain, Row
from roclake.analysis.peaks import HBM, Peaks
from roclake.support.display import duration
from roclake.support.operator_display import rate, shapes, share

FAR_FROM_DATASHEET, FAR_FROM_ACHIEVABLE = 0.5, 0.75
FASTER_ELSEWHERE = 0.8
_TIMER_NOISE_NS = 2_000


def operator_gains(part: Row, peaks: Peaks, is_amd: bool) -> Iterator[Gain]:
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
        peak = f"peak ({datasheet_source})"
        if target > roofline:
            peak = f"achievable peak ({achievable_source})"
        evidence = (
            f"{_achieved(part)}, {share(roofline / measured)} of its datasheet roofline. "
            f"Estimate: the {part['formula']} formula at the {peak}."
        )
        yield gain("roofline", left - target, evidence, roofline_advice(part, is_amd))


def _achieved(part: Row) -> str:
    seconds = part["modelled_ns"] / 1e9
    if part["bound"] == "memory":
        return rate(part["moved_bytes"] / seconds, "B")
    return rate(part["flops"] / seconds, "FLOP")
