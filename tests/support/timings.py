"""Scores the detector on simulated and on labelled series."""

import numpy as np

from roclake import find_changes


def confirmed(values):
    return [change for change in find_changes(values) if change.state != "suspect"]


def noisy(shape, seed=0, freedom=None, noise=0.02):
    """About 100, with noise that is normal, or Student's t with so many degrees of freedom."""
    random = np.random.default_rng(seed)
    if freedom:
        return 100 * np.exp(noise * random.standard_t(freedom, shape))
    return 100 * (1 + noise * random.standard_normal(shape))


def steps_confirmed(runs, trials):
    """The share of 10% steps, after 20 runs, that so many further runs confirm."""
    series = noisy((trials, 20 + runs), seed=runs)
    series[:, 20:] *= 1.1
    hits = (any(abs(c.index - 20) <= 2 and c.ratio > 1 for c in confirmed(v)) for v in series)
    return sum(hits) / trials


def false_alarms(trials, freedom=None, noise=0.02):
    series = noisy((trials, 60), freedom=freedom, noise=noise)
    return sum(bool(confirmed(values)) for values in series)


def score(labelled):
    """Labels found, each by a change of its own within 2 points, and the changes left over."""
    found = unlabelled = 0
    for series in labelled:
        left = [change.index for change in confirmed(series["values"])]
        for label in series["change_points"]:
            if near := [index for index in left if abs(index - label) <= 2]:
                left.remove(near[0])
                found += 1
        unlabelled += len(left)
    return found, unlabelled
