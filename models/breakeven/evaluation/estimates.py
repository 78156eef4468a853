"""Weighted means with 95% intervals. Rows count as independent."""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean_of(values: Floats, weights: Floats) -> Estimate:
    """`weights` add up to 1."""
    mean = float((weights * values).sum())
    return _around(mean, weights * (values - mean))


def savings_of(costs: Floats, baseline: Floats, weights: Floats) -> Estimate | None:
    """`1 - cost / baseline cost` on the same rows, by the delta method; None unless the baseline is positive."""
    if (base := float((weights * baseline).sum())) <= 0:
        return None
    ratio = float((weights * costs).sum()) / base
    return _around(1 - ratio, weights * (costs - ratio * baseline) / base)


def share_of(hits: Flags, weights: Floats, among: Flags) -> Estimate | None:
    """None if `among` has no row."""
    return shares_of(hits[among].astype(np.int64), weights[among], 2)[1] if among.any() else None


def shares_of(groups: Ints, weights: Floats, count: int) -> list[Estimate]:
    """Each group's share, with Wilson's interval at the number of equal rows that would vary as much."""
    weights = weights / weights.sum()
    shares, squares = (np.bincount(groups, each, count) for each in (weights, np.square(weights)))
    estimates = []
    for share, own in zip(shares.clip(0, 1).tolist(), squares.tolist(), strict=True):
        variance = own * (1 - share) ** 2 + max(float(squares.sum()) - own, 0) * share**2
        rows = share * (1 - share) / variance if 1e-9 < share < 1 - 1e-9 else 1 / float(squares.sum())
        middle, scale = share + _Z**2 / (2 * rows), 1 + _Z**2 / rows
        reach = _Z * math.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
        low, high = max((middle - reach) / scale, 0.0), min((middle + reach) / scale, 1.0)
        estimates.append(Estimate(share, min(low, share), max(high, share)))
    return estimates


def _around(value: float, residuals: Floats) -> Estimate:
    reach = _Z * math.sqrt(np.square(residuals).sum())
    return Estimate(value, value - reach, value + reach)
