"""Assigns each capture a GPU model, so that a series continues across a change of profiler."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from roclake.analysis.fleet.history import CaptureSummary
from roclake.analysis.gpu_models import AMD, Sightings, normalize_model, vendor_of, with_vendor

_DAYS_TO_BREAK_A_STRETCH = 3


def assign_models(captures: Sequence[CaptureSummary]) -> list[CaptureSummary]:
    """Take each model from a label, else the capture, else its workload's other runs."""
    labelled = [c._replace(gpu_model=_as_labelled(c)) if c.labelled_model else c for c in captures]
    by_arch = _fill_in(
        labelled,
        lacks_model=lambda c: c.gpu_model == c.arch and not c.labelled_model,
        group_key=lambda c: (c.workload, c.synthetic, vendor_of(c.gpu_model), c.arch),
    )
    return _fill_in(
        by_arch,
        lacks_model=lambda c: c.gpu_model in (None, f"{vendor_of(c.gpu_model)} GPU"),
        group_key=lambda c: (c.workload, c.synthetic, vendor_of(c.gpu_model)),
    )


def _as_labelled(capture: CaptureSummary) -> str | None:
    """One label may cover a folder of both vendors' traces. It never changes a recorded vendor."""
    label, vendor = normalize_model(capture.labelled_model or ""), vendor_of(capture.gpu_model)
    named = AMD if label.startswith((AMD, "gfx")) else vendor_of(with_vendor(label, vendor))
    return with_vendor(label, vendor) if named == vendor else capture.gpu_model


def assign_models_to_new(
    held: Sequence[CaptureSummary], new: Sequence[CaptureSummary]
) -> tuple[list[CaptureSummary], list[CaptureSummary]]:
    """Assign models to both lists. Stored captures keep theirs, whatever the new ones record."""
    alone, together = assign_models(held), assign_models([*held, *new])
    known_as = {
        joint.gpu_model: own.gpu_model
        for own, joint in zip(alone, together, strict=False)
        if own.in_baseline
    }
    return alone, [
        c._replace(gpu_model=known_as.get(c.gpu_model, c.gpu_model)) for c in together[len(held) :]
    ]


def _fill_in(
    captures: Sequence[CaptureSummary],
    lacks_model: Callable[[CaptureSummary], bool],
    group_key: Callable[[CaptureSummary], Hashable],
) -> list[CaptureSummary]:
    seen, lacking = defaultdict(list), defaultdict(list)
    for capture in captures:
        if lacks_model(capture):
            lacking[group_key(capture)].append(capture)
        elif capture.gpu_model and capture.in_baseline:
            seen[group_key(capture)].append((capture.gpu_model, capture.captured_us))
    filled = {
        capture.capture_id: capture
        for key in lacking.keys() & seen.keys()
        for capture in _by_stretch(lacking[key], Sightings(seen[key]))
    }
    return [filled.get(capture.capture_id, capture) for capture in captures]


def _by_stretch(
    captures: Sequence[CaptureSummary], sightings: Sightings
) -> Iterator[CaptureSummary]:
    """Consecutive captures share a model, so a one-off run cannot split their series."""
    model, last_us = None, None
    for capture in sorted(captures, key=lambda c: (c.captured_us, c.capture_id)):
        now_us = capture.captured_us
        if last_us is None or sightings.days_between(last_us, now_us) >= _DAYS_TO_BREAK_A_STRETCH:
            model = sightings.model_at(now_us)
        if capture.in_baseline:
            last_us = now_us
        yield capture._replace(gpu_model=model or capture.gpu_model)
