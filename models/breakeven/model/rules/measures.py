"""Statistics of a rule, from the positive and negative rows that it covers."""

from typing import Any

import numpy as np

from breakeven._base.arrays import Flags, Floats

# The functions of counts work element by element: floats give a float, and arrays give an array.
Counts = Floats | float

_SMALLEST_COUNT = 1e-300  # makes 0 * log(0) come out as 0


def log_likelihood_gain(positives: Counts, negatives: Counts, all_positives: Counts, all_negatives: Counts) -> Any:
    """The log-likelihood gained by having one positive rate inside a rule and another outside, over one for all.

    It is negative if the rate inside is the lower. Chance alone gives a gain of g with a probability of about `exp(-g)`
    or less, however few the rows.
    """
    inside = _log_likelihood(positives, negatives)
    outside = _log_likelihood(all_positives - positives, all_negatives - negatives)
    pooled = _log_likelihood(all_positives, all_negatives)
    direction = np.sign(positives * all_negatives - negatives * all_positives)
    return np.maximum(inside + outside - pooled, 0) * direction


def laplace_precision(positives: Counts, negatives: Counts) -> Any:
    """The Laplace-smoothed precision: the positive share, with one more row of each class."""
    return (positives + 1) / (positives + negatives + 2)


def weighted_laplace_precision(covered: Flags, is_positive: Flags, weights: Floats) -> float:
    """The Laplace-smoothed precision of weighted rows: with one more row of each class, of that class's mean weight."""
    positives = weights[covered & is_positive].sum() + weights[is_positive].mean()
    negatives = weights[covered & ~is_positive].sum() + weights[~is_positive].mean()
    return float(positives / (positives + negatives))


def _log_likelihood(positives: Counts, negatives: Counts) -> Any:
    """The Bernoulli log-likelihood of these counts at their own rate."""
    return _x_log_x(positives) + _x_log_x(negatives) - _x_log_x(positives + negatives)


def _x_log_x(count: Counts) -> Any:
    return count * np.log(np.maximum(count, _SMALLEST_COUNT))
