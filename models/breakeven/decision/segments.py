"""Priors by segment. A prior shift is right only if it starts from a model that is calibrated within the segment."""

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import softmax
from breakeven.decision.priors import logit_shift

_MAX_NEWTON_STEPS = 100
_NEWTON_TOLERANCE = 1e-6
_MIN_SHARE = 1e-300  # keeps its logarithm finite


def fit_segment_shifts(logits: Floats, labels: Ints, weights: Floats, segments: Ints, priors: Floats) -> Floats:
    """What to add to held-out `logits` (rows, classes) to take each segment to its `priors` (segments, classes).

    Each segment first gets its own intercepts, shrunk by a standard normal prior, and is then shifted from the class
    shares that these give it. `segments` has each row's segment, and no segment may be empty.
    """
    segment_count, classes = priors.shape
    weights = weights / weights[labels == classes - 1].mean()  # a positive row counts as one observation

    def sum_by_segment(values: Floats) -> Floats:
        """Weighted sums (segments, classes) of `values` (rows, classes)."""
        return np.stack([np.bincount(segments, weights * column, segment_count) for column in values.T], axis=1)

    # Newton's method, with a diagonal Hessian, treats each class as if the others stood still. Where several move at
    # once, halving the step keeps them from overshooting.
    damping = 2 if classes > 2 else 1
    observed = sum_by_segment(np.eye(classes)[labels])
    intercepts = np.zeros_like(priors)
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = softmax(logits + intercepts[segments])
        expected = sum_by_segment(probabilities)
        gradient = observed - expected - intercepts
        curvature = sum_by_segment(probabilities * (1 - probabilities)) + 1
        step = (gradient / curvature)[:, 1:]  # the first class's intercept stays 0
        if np.abs(step).max() < _NEWTON_TOLERANCE:
            break
        intercepts[:, 1:] += step.clip(-1, 1) / damping

    calibrated_shares = expected / expected.sum(axis=1, keepdims=True)
    return intercepts + logit_shift(np.maximum(calibrated_shares, _MIN_SHARE), priors)


def reweight_to_segment_priors(
    priors: Floats, segments: Ints, labels: Ints, weights: Floats, *, by_negatives: bool
) -> Floats:
    """Row weights that add up to 1, and give each class its prior within its segment.

    `priors` is (segments, classes), and its last row is the default. A file may keep every rare row and only some of
    the commonest class. So `by_negatives`, a segment's size is its rows of that class over their prior; otherwise it is
    all its rows. What a small segment lacks of a class falls to that class's rows in the others.
    """
    segment_count, classes = priors.shape
    cell_of_row = segments * classes + labels
    observed = np.bincount(cell_of_row, weights, segment_count * classes).reshape(segment_count, classes)
    has_rows = observed > 0

    sizes = observed.sum(axis=1)
    if by_negatives:
        common = int(priors[-1].argmax())
        half_a_row = observed[:, common].sum() / np.count_nonzero(labels == common) / 2  # for a segment that has none
        sizes = np.where(has_rows[:, common], observed[:, common], half_a_row * (sizes > 0)) / priors[:, common]
    target = priors * sizes[:, None] / sizes.sum()
    reachable = np.where(has_rows, target, 0.0)
    reachable *= target.sum(axis=0) / reachable.sum(axis=0)
    scale = reachable / np.where(has_rows, observed, 1)
    return np.asarray(weights * scale[segments, labels])
