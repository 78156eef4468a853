"""Priors by segment. A shift is right only from a model that is calibrated within the segment."""

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import softmax
from breakeven.decision.priors import log_shift

_NEWTON_STEPS = 100


def segment_shifts(logits: Floats, labels: Ints, weights: Floats, segments: Ints, priors: Floats) -> Floats:
    """(segments, classes): what takes held-out `logits` to each segment's `priors`. No segment may be empty.

    Each segment first gets its own intercepts, shrunk by a standard normal prior, and is then shifted from the
    share that these give it.
    """
    count, classes = priors.shape
    weights = weights / weights[labels == classes - 1].mean()  # a positive row is one row's worth of evidence

    def totals(values: Floats) -> Floats:
        return np.stack([np.bincount(segments, weights * column, count) for column in values.T], axis=1)

    observed, intercepts = totals(np.eye(classes)[labels]), np.zeros_like(priors)
    for _ in range(_NEWTON_STEPS):
        p = softmax(logits + intercepts[segments])
        expected = totals(p)
        step = ((observed - expected - intercepts) / (totals(p * (1 - p)) + 1))[:, 1:]
        if np.abs(step).max() < 1e-6:
            break
        intercepts[:, 1:] += step.clip(-1, 1) / min(classes - 1, 2)  # halved, a class at a time cannot overshoot
    return intercepts + log_shift(np.maximum(expected / expected.sum(axis=1, keepdims=True), 1e-300), priors)


def weights_by_segment(priors: Floats, segments: Ints, labels: Ints, weights: Floats) -> Floats:
    """Row weights that add up to 1, keep each segment's size, and give each class its prior within it."""
    count, classes = priors.shape
    found = np.bincount(segments * classes + labels, weights, count * classes).reshape(count, classes)
    wanted = priors * found.sum(axis=1, keepdims=True) / found.sum()
    # What a small segment lacks of a class falls to that class's rows in the others.
    reachable = wanted * (found > 0)
    reachable *= wanted.sum(axis=0) / reachable.sum(axis=0)
    return np.asarray(weights * (reachable / np.where(found > 0, found, 1))[segments, labels])
