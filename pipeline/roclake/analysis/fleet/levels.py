"""The level and noise of a series, and its rows in `series`, `series_points` and `runs`."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa

from roclake.analysis.changes import Change
from roclake.analysis.changes.limits import BASELINE_RUNS, MIN_BASELINE_RUNS
from roclake.analysis.fleet.history import History
from roclake.analysis.fleet.peers import nan_median
from roclake.analysis.fleet.series import Series
from roclake.analysis.groups import Array, Floats
from roclake.schema.tables.table import INSTANT
from roclake.settings.analysis import AnalysisSettings


def level_start(changes: Sequence[Change]) -> int:
    """The first point of the series' present level."""
    confirmed = [change for change in changes if change.state != "suspect"]
    starts = [max(c.index, c.end - MIN_BASELINE_RUNS) if c.drift else c.index for c in confirmed]
    return max([0, *starts, *(change.recovered_index or 0 for change in confirmed)])


def run_to_run_noise(values: Floats) -> float:
    """A standard deviation, as a fraction, that steps and outliers hardly move."""
    jumps = np.abs(np.diff(np.log(values[-BASELINE_RUNS:].clip(1))))
    jumps = np.minimum(jumps, 4 * median(jumps.tolist()) + 1e-3)
    return math.sqrt(jumps @ jumps / (2 * len(jumps)))


def series_row(
    history: History, series: Series, changes: Sequence[Change], settings: AnalysisSettings
) -> dict[str, Any]:
    values, context = series.value, history.context
    labels = zip(settings.series_labels, context.labels, strict=True)
    return {
        **context._asdict(),
        **series.subject._asdict(),
        "series_id": series.series_id,
        "labels": {name: value for name, value in labels if value is not None},
        "runs": len(values),
        "runs_needed": MIN_BASELINE_RUNS,
        "first_at": int(history.times[series.run[0]]),
        "last_at": int(history.times[series.run[-1]]),
        "last_ns": float(values[-1]),
        "level_ns": median(values[level_start(changes) :][-BASELINE_RUNS:].tolist()),
        "noise": run_to_run_noise(values) if len(values) >= MIN_BASELINE_RUNS else None,
        "share": median(series.share[-BASELINE_RUNS:].tolist()),
    }


def points(history: History, series: Sequence[Series]) -> pa.Table:
    def joined(field: str) -> Array:
        return np.concatenate([getattr(one, field) for one in series])

    def texts(codes: Array, values: list[str]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(values, pa.string()))

    run = joined("run")
    owner = np.repeat(np.arange(len(series)), [len(one.run) for one in series])
    capture_ids = [capture.capture_id for capture in history.captures]
    return pa.table(
        {
            "series_id": texts(owner, [one.series_id for one in series]),
            "workload": texts(np.zeros(len(run)), [history.context.workload]),
            "run": texts(run, [one.name for one in history.runs]),
            "captured_at": pa.array(history.times[run], INSTANT),
            "value_ns": joined("value"),
            "slowest_ns": joined("slowest"),
            "slowest_capture_id": texts(joined("slowest_capture"), capture_ids),
        }
    )


def against_baseline(history: History, total: Series) -> dict[str, dict[str, Any]]:
    """By run: its GPU time over that of the runs before it."""
    padded = np.concatenate([np.full(BASELINE_RUNS, np.nan), total.value[:-1]])
    baseline = nan_median(np.lib.stride_tricks.sliding_window_view(padded, BASELINE_RUNS), 1)
    ratios = (total.value / baseline).tolist()
    return {
        history.runs[run].name: {
            "baseline_runs": earlier,
            "ratio": ratios[earlier] if earlier >= MIN_BASELINE_RUNS else None,
        }
        for earlier, run in enumerate(total.run.tolist())
    }
