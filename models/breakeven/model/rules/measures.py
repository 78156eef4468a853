"""What counts say about a rule."""

from typing import Any

import numpy as np

from breakeven._base.arrays import Flags, Floats

Counts = Floats | float


def gain(positives: Counts, negatives: Counts, all_positives: Counts, all_negatives: Counts) -> Any:
    """The log-likelihood that a rate inside and a rate outside gain over one rate; negative if inside is lower.

    Chance alone gives a gain of g with a probability of about `exp(-g)` or less, however few the rows.
    """
    outside = _fit(all_positives - positives, all_negatives - negatives)
    size = _fit(positives, negatives) + outside - _fit(all_positives, all_negatives)
    return np.maximum(size, 0) * np.sign(positives * all_negatives - negatives * all_positives)


def laplace(positives: Counts, negatives: Counts) -> Any:
    return (positives + 1) / (positives + negatives + 2)


def precision_of(covered: Flags, is_positive: Flags, weights: Floats) -> float:
    """Laplace-smoothed: with one more row of each class, of that class's mean weight."""
    positives, negatives = (
        weights[covered & side].sum() + weights[side].mean() for side in (is_positive, ~is_positive)
    )
    return float(positives / (positives + negatives))


def _fit(positives: Counts, negatives: Counts) -> Any:
    return _spread(positives) + _spread(negatives) - _spread(positives + negatives)


def _spread(count: Counts) -> Any:
    return count * np.log(np.maximum(count, 1e-300))
