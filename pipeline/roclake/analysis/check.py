"""Compares new captures with a workload's recent runs, allowing for their noise."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, median

import duckdb
import numpy as np

from roclake.analysis.changes.limits import BASELINE_RUNS, MIN_BASELINE_RUNS, SAMPLING_MARGIN
from roclake.analysis.fleet.cost_shifts import Sides
from roclake.analysis.fleet.history import (
    CaptureSummary,
    Context,
    History,
    read_captures,
    read_histories,
)
from roclake.analysis.fleet.levels import level_start, run_to_run_noise
from roclake.analysis.fleet.models import assign_models_to_new
from roclake.analysis.fleet.operator_series import build_operator_series
from roclake.analysis.fleet.operator_work import OperatorWork, parts_of, read_operator_work
from roclake.analysis.fleet.series import (
    MIN_SHAPE_RUNS,
    OPERATOR_KINDS,
    Series,
    Subject,
    build_series,
)
from roclake.analysis.fleet.series_changes import changes_in
from roclake.settings.analysis import AnalysisSettings
from roclake.support.display import plural
from roclake.support.errors import AnalysisRefused

Catalog = duckdb.DuckDBPyConnection

MIN_RUNS = 3
"""With fewer baseline runs, a check can fail but cannot pass."""
_ASSUMED_NOISE = 0.05
_FALSE_ALARM_CHANCE = 0.01
"""For a whole check. It is divided among the series compared (Bonferroni correction)."""


@dataclass(frozen=True)
class Judgement:
    kind: str
    name: str
    kernel_name: str | None
    shape: str | None
    baseline_runs: int
    baseline_ns: float
    value_ns: float
    ratio: float
    noise: float
    limit: float
    """The highest ratio that passes: the allowed slowdown, or the noise bound if higher."""
    lost_ns: float
    verdict: str
    """`slower`, `faster`, `same`, or `shift` if the time only moved within an operator."""
    unit: str = "ns"


@dataclass(frozen=True)
class Check:
    workload: str
    verdict: str
    """`slower` or `passed`."""
    captures: int
    baseline_runs: int
    judgements: list[Judgement]
    """Slower ones first, by time lost."""
    warnings: list[str] = field(default_factory=list)
    cost_shifts: list[str] = field(default_factory=list)
    """What moved, for the judgements whose verdict is `shift`."""


def check(
    lake: Catalog, trial: Catalog, workload: str, settings: AnalysisSettings, allowed: float
) -> Check:
    """`trial` is a catalog of the new captures alone. `allowed` is a fraction."""
    new = read_captures(trial, [workload], settings)
    timed = [capture for capture in new if capture.measurable]
    if not timed:
        cause = "the new captures hold no usable kernel times"
        raise AnalysisRefused(workload, cause, "Capture them with --kernel-trace")
    ids = {capture.capture_id for capture in timed}
    held = [c for c in read_captures(lake, [workload], settings) if c.capture_id not in ids]
    held, timed = assign_models_to_new(held, timed)
    baselines = _baselines(lake, workload, held, timed)
    accepted = _accepted_levels(lake, workload)
    judgements: list[Judgement] = []
    baseline_runs = []
    shifts: list[str] = []
    usual_steps = {context: history.usual_steps for context, history in baselines.items()}
    for history in read_histories(trial, timed, usual_steps):
        baseline = baselines[history.context]
        baseline_runs.append(len(baseline.runs))
        judged = list(_judge(baseline, history, accepted, settings, allowed))
        moved = _cost_shifts(lake, trial, baseline, history, judged, allowed)
        judgements += (replace(one, verdict="shift") if s in moved else one for s, one in judged)
        shifts += moved.values()
    judgements.sort(key=lambda one: (one.verdict != "slower", -abs(one.lost_ns), one.name))
    slower = any(one.verdict == "slower" for one in judgements)
    caveats = list(_caveats(timed, judgements))
    if caveats and not slower:
        raise AnalysisRefused(workload, *caveats[0])
    warnings = [f"{cause[0].upper()}{cause[1:]}." for cause, _ in caveats]
    if blind := sum(
        one.verdict == "same" and one.limit > max(2, 1 + allowed) for one in judgements
    ):
        warnings.append(f"The baseline is so noisy that {blind:,} of these could double and pass.")
    verdict = "slower" if slower else "passed"
    shifts = list(dict.fromkeys(shifts))
    return Check(workload, verdict, len(timed), min(baseline_runs), judgements, warnings, shifts)


def _baselines(
    lake: Catalog, workload: str, held: Sequence[CaptureSummary], new: Sequence[CaptureSummary]
) -> dict[Context, History]:
    contexts = {capture.context for capture in new}
    usable = [capture for capture in held if capture.measurable and capture.in_baseline]
    if not usable:
        remedy = "Ingest some of its runs first; `roclake status` lists the workloads"
        raise AnalysisRefused(workload, "the lake has no baseline for this workload", remedy)
    if unmatched := contexts - {capture.context for capture in usable}:
        wanted, last = min(unmatched, key=repr)._asdict(), usable[-1].context._asdict()
        unlike = "; ".join(
            f"{name} is {_shown(wanted[name])}, against {_shown(last[name])}"
            for name in wanted
            if wanted[name] != last[name]
        )
        cause = f"the lake has no baseline like the new captures, whose {unlike}"
        remedy = "Capture and label them as the baseline was"
        if last["basis"] == "superseded" or (wanted["stage"] and not last["stage"]):
            remedy = "An earlier version read the baseline: run `roclake publish` or `reingest`"
        raise AnalysisRefused(workload, cause, remedy)
    histories = read_histories(lake, (c for c in usable if c.context in contexts))
    return {history.context: history for history in histories}


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_shown, value))
    return "not recorded" if value is None else str(value)


def _accepted_levels(lake: Catalog, workload: str) -> dict[str, int]:
    """When each series' accepted level began, whether or not it is confirmed.

    Accepting an operator's level accepts that of its kernels.
    """
    query = """
    SELECT s.series_id, max(epoch_us(started_at)) FROM regressions r JOIN series s USING (workload)
    WHERE workload = ? AND triage = 'accepted' AND scope != 'host' AND (
        s.series_id = r.series_id OR list_contains(kernels_after, s.kernel_name)
            AND s.gpu_model IS NOT DISTINCT FROM r.gpu_model AND s.world_size = r.world_size
            AND s.mode = r.mode AND s.synthetic = r.synthetic)
    GROUP BY ALL"""
    return dict(lake.execute(query, [workload]).fetchall())


def _judge(
    baseline: History,
    trial: History,
    accepted: Mapping[str, int],
    settings: AnalysisSettings,
    allowed: float,
) -> Iterator[tuple[Subject, Judgement]]:
    held = build_series(baseline) + build_operator_series(
        baseline, min(len(baseline.runs), MIN_RUNS)
    )
    known = {series.subject.key: series for series in held}
    past = {c.series.series_id: c for c in changes_in(baseline, list(known.values()), settings)}
    # A server has series only for its kinds of step, so one run must be enough for them.
    min_runs = 1 if trial.context.basis == "batch" else MIN_SHAPE_RUNS
    pairs = [
        (known[series.subject.key], series)
        for series in build_series(trial, min_runs) + build_operator_series(trial, 1)
        if series.subject.key in known
        and series.subject.kind != "replacement"
        and series.share.max() * 100 >= settings.min_share_percent
    ]
    # Accepting a kernel's change also resets the baseline of the totals.
    latest_accepted = max((accepted.get(one.series_id, 0) for one in known.values()), default=0)
    starts = [one.series.run[level_start(one.changes)] for one in past.values() if one.changes]
    latest_change = max(latest_accepted, baseline.times[max(starts, default=0)])
    for old, new in pairs:
        if old.subject.kind in OPERATOR_KINDS and baseline.times[old.run[-1]] < latest_change:
            continue  # its level is outdated, as no run has recorded it since another changed
        since = accepted.get(old.series_id, 0) if old.subject.kernel_name else latest_accepted
        start = level_start(past[old.series_id].changes)
        start = max(start, int(np.searchsorted(baseline.times[old.run], since)))
        level = old.value[min(start, len(old.value) - 1) :][-BASELINE_RUNS:]
        gap = bool(trial.partial.any())
        yield new.subject, _judgement(old, new, level.tolist(), len(pairs), allowed, gap)


def _cost_shifts(
    lake: Catalog,
    trial: Catalog,
    baseline: History,
    new: History,
    judged: Sequence[tuple[Subject, Judgement]],
    allowed: float,
) -> dict[Subject, str]:
    """What moved, for each slower subject whose time came from others in the same operator."""
    slower = [(subject, one.ratio) for subject, one in judged if one.verdict == "slower"]
    if not (slower and baseline.operators.labels and new.operators.labels):
        return {}

    def work(catalog: Catalog, history: History) -> list[OperatorWork]:
        runs = history.run_of[history.operators.capture]
        latest = np.unique(history.operators.capture[runs >= np.unique(runs)[-MIN_RUNS:][0]])
        ids = [history.captures[number].capture_id for number in latest]
        return list(read_operator_work(catalog, ids).values())

    sides, classes = Sides(work(lake, baseline), work(trial, new)), dict(new.kernels.labels)
    return {
        subject: str(shift)
        for subject, ratio in slower
        if (shift := sides.cost_shift(parts_of([subject], classes), ratio, allowed))
    }


def _judgement(
    old: Series, new: Series, level: Collection[float], tests: int, allowed: float, gap: bool
) -> Judgement:
    runs = min(len(old.value), BASELINE_RUNS)
    baseline_ns, value_ns = max(median(level), 1), median(new.value.tolist())
    noise, freedom = _noise(old)
    z = -NormalDist().inv_cdf(_FALSE_ALARM_CHANCE / tests)
    # Noise from few runs is itself uncertain: the first correction towards Student's t.
    reach = z * (1 + (z * z + 1) / (4 * freedom))
    error = noise * math.sqrt(1 / len(new.value) + 1.5 / len(level))
    limit, ratio = max(1 + allowed, math.exp(reach * error)), value_ns / baseline_ns
    faster = ratio < 1 / limit and not gap
    return Judgement(
        *new.subject[:4],
        baseline_runs=runs,
        baseline_ns=baseline_ns,
        value_ns=value_ns,
        ratio=ratio,
        noise=noise,
        limit=limit,
        lost_ns=(value_ns - baseline_ns) * float(np.median(new.calls)) * (new.subject.unit == "ns"),
        verdict="slower" if ratio > limit else "faster" if faster else "same",
        unit=new.subject.unit,
    )


def _noise(series: Series) -> tuple[float, int]:
    """The noise between a series' runs, and the degrees of freedom of that estimate."""
    runs = min(len(series.value), BASELINE_RUNS)
    if runs < MIN_RUNS:
        return _ASSUMED_NOISE, MIN_RUNS - 1
    noise, error = run_to_run_noise(series.value), float(np.median(series.error[-runs:]))
    # Runs that differ about as much as their calls and ranks predict have no other noise.
    if runs >= MIN_BASELINE_RUNS and error / SAMPLING_MARGIN <= noise <= error * SAMPLING_MARGIN:
        return max(noise, error), BASELINE_RUNS - 1
    return noise, runs - 1


def _caveats(
    new: Sequence[CaptureSummary], judgements: Sequence[Judgement]
) -> Iterator[tuple[str, str]]:
    """The reasons why a pass would be inconclusive, each with its remedy."""
    runs = max((judgement.baseline_runs for judgement in judgements), default=0)
    if partial := sum(capture.partial for capture in new):
        cause = f"kernels are missing or untimed in {plural(partial, 'new capture')}"
        yield cause, "See `roclake validate`, and capture them again"
    if not judgements and new[0].basis == "batch":
        cause = f"no batch of the new captures recurs in {MIN_SHAPE_RUNS} runs of the baseline"
        yield cause, "Send the server the same requests as then"
    elif runs < MIN_RUNS:
        yield f"the baseline has {runs} of the {MIN_RUNS} runs needed", "Ingest more runs first"
