"""Decides which GPU model a capture counts under, so that a series outlives its profiler."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from pipeline.analysis.fleet.history import Capture
from pipeline.analysis.gpu_models import Sightings, model_name


def settle_models(captures: Sequence[Capture]) -> list[Capture]:
    """In the same order. A label comes first, then the capture, then its workload's other runs."""
    labelled = [
        capture._replace(gpu_model=model)
        if capture.labelled_model and (model := model_name(capture.labelled_model, capture.arch))
        else capture
        for capture in captures
    ]
    by_arch = _fill_in(
        labelled,
        lacks_model=lambda c: c.gpu_model == c.arch and not c.labelled_model,
        kin=lambda c: (c.workload, c.synthetic, c.arch),
    )
    return _fill_in(
        by_arch, lacks_model=lambda c: c.gpu_model is None, kin=lambda c: (c.workload, c.synthetic)
    )


def _fill_in(
    captures: Sequence[Capture],
    lacks_model: Callable[[Capture], bool],
    kin: Callable[[Capture], Hashable],
) -> list[Capture]:
    seen = defaultdict(list)
    for capture in captures:
        if capture.gpu_model and not lacks_model(capture):
            seen[kin(capture)].append((capture.gpu_model, capture.captured_us))
    sightings = {key: Sightings(models) for key, models in seen.items()}

    def filled(capture: Capture) -> Capture:
        if not lacks_model(capture) or kin(capture) not in sightings:
            return capture
        model = sightings[kin(capture)].model_at(capture.captured_us)
        return capture._replace(gpu_model=model or capture.gpu_model)

    return [filled(capture) for capture in captures]
