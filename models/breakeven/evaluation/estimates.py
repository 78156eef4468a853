"""Weighted means and shares with 95% confidence intervals. Rows count as independent."""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints

Interval = tuple[float, float]

_Z = 1.959964  # the standard normal's quantile at 0.975
_NEGLIGIBLE_SHARE = 1e-9  # A share this near 0 or 1 has no variance to go by.


class Estimate(NamedTuple):
    """A value, and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return self.low, self.high


def estimate_mean(values: Floats, weights: Floats) -> Estimate:
    """The weighted mean, with a normal interval. `weights` must add up to 1."""
    mean = float((weights * values).sum())
    return _add_normal_interval(mean, weights * (values - mean))


def estimate_savings(costs: Floats, baseline: Floats, weights: Floats) -> Estimate | None:
    """`1 - cost / baseline cost` on the same rows, by the delta method. None unless the baseline cost is positive."""
    baseline_cost = float((weights * baseline).sum())
    if baseline_cost <= 0:
        return None
    ratio = float((weights * costs).sum()) / baseline_cost
    return _add_normal_interval(1 - ratio, weights * (costs - ratio * baseline) / baseline_cost)


def estimate_share(hits: Flags, weights: Floats, among: Flags) -> Estimate | None:
    """The weighted share of `hits` among the rows that the mask `among` selects. None if it selects none."""
    if not among.any():
        return None
    _, hit_share = estimate_shares(hits[among].astype(np.int64), weights[among], 2)
    return hit_share


def estimate_shares(groups: Ints, weights: Floats, count: int) -> list[Estimate]:
    """The weighted share of each of `count` groups. `groups` has each row's group, as an index.

    Each has Wilson's interval at its effective sample size: the number of equal rows that would vary as much.
    """
    weights = weights / weights.sum()
    shares = np.bincount(groups, weights, count).clip(0, 1)
    squared_weights = np.bincount(groups, np.square(weights), count)
    total_squared_weight = float(squared_weights.sum())
    estimates = []
    for share, squared_inside in zip(shares.tolist(), squared_weights.tolist(), strict=True):
        if _NEGLIGIBLE_SHARE < share < 1 - _NEGLIGIBLE_SHARE:
            squared_outside = max(total_squared_weight - squared_inside, 0)
            variance = squared_inside * (1 - share) ** 2 + squared_outside * share**2
            effective_rows = share * (1 - share) / variance
        else:
            effective_rows = 1 / total_squared_weight  # Kish's
        estimates.append(_add_wilson_interval(share, effective_rows))
    return estimates


def _add_wilson_interval(share: float, rows: float) -> Estimate:
    centre = share + _Z**2 / (2 * rows)
    half_width = _Z * math.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
    scale = 1 + _Z**2 / rows
    low = max((centre - half_width) / scale, 0.0)
    high = min((centre + half_width) / scale, 1.0)
    # At a share of 0 or 1, rounding could leave the share itself just outside.
    return Estimate(share, min(low, share), max(high, share))


def _add_normal_interval(value: float, weighted_residuals: Floats) -> Estimate:
    half_width = _Z * math.sqrt(np.square(weighted_residuals).sum())
    return Estimate(value, value - half_width, value + half_width)
