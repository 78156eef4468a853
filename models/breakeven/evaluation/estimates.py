"""Weighted means and shares with 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.evaluation.clusters import INDEPENDENT, Z_95, Clusters

Interval = tuple[float, float]

_NEGLIGIBLE_SHARE = 1e-9  # A share this near 0 or 1 has no variance to go by.


class Estimate(NamedTuple):
    """A value, and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return self.low, self.high


def estimate_mean(values: Floats, weights: Floats, clusters: Clusters = INDEPENDENT) -> Estimate:
    """The weighted mean, with a normal interval. `weights` must add up to 1."""
    mean = float((weights * values).sum())
    return _add_normal_interval(mean, clusters.standard_error(weights * (values - mean)))


def estimate_savings(
    costs: Floats, baseline: Floats, weights: Floats, clusters: Clusters = INDEPENDENT
) -> Estimate | None:
    """`1 - cost / baseline cost` on the same rows, by the delta method. None unless the baseline cost is positive."""
    baseline_cost = float((weights * baseline).sum())
    if baseline_cost <= 0:
        return None
    ratio = float((weights * costs).sum()) / baseline_cost
    influences = weights * (costs - ratio * baseline) / baseline_cost
    return _add_normal_interval(1 - ratio, clusters.standard_error(influences))


def estimate_share(hits: Flags, weights: Floats, among: Flags, clusters: Clusters = INDEPENDENT) -> Estimate | None:
    """The weighted share of `hits` among the rows that the mask `among` selects. None if it selects none."""
    if not among.any():
        return None
    weights = weights * among
    return _estimate_share(hits, weights / weights.sum(), clusters)


def estimate_shares(kinds: Ints, weights: Floats, count: int, clusters: Clusters = INDEPENDENT) -> list[Estimate]:
    """The weighted share of each of `count` kinds. `kinds` has each row's, as an index."""
    weights = weights / weights.sum()
    return [_estimate_share(kinds == kind, weights, clusters) for kind in range(count)]


def _estimate_share(hits: Flags, weights: Floats, clusters: Clusters) -> Estimate:
    """Wilson's interval at the effective sample size: the number of equal, independent rows that would vary as much."""
    share = min(float((weights * hits).sum()), 1.0)
    if _NEGLIGIBLE_SHARE < share < 1 - _NEGLIGIBLE_SHARE:
        effective_rows = share * (1 - share) / clusters.standard_error(weights * (hits - share)) ** 2
    else:
        effective_rows = 1 / float(np.square(weights).sum())  # Kish's
    return _add_wilson_interval(share, effective_rows)


def _add_wilson_interval(share: float, rows: float) -> Estimate:
    centre = share + Z_95**2 / (2 * rows)
    half_width = Z_95 * math.sqrt(share * (1 - share) / rows + Z_95**2 / (4 * rows**2))
    scale = 1 + Z_95**2 / rows
    low = max((centre - half_width) / scale, 0.0)
    high = min((centre + half_width) / scale, 1.0)
    # At a share of 0 or 1, rounding could leave the share itself just outside.
    return Estimate(share, min(low, share), max(high, share))


def _add_normal_interval(value: float, standard_error: float) -> Estimate:
    return Estimate(value, value - Z_95 * standard_error, value + Z_95 * standard_error)
