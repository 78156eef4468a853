"""Weighted means and shares with 95% confidence intervals.

Each interval allows for the rows that vary together (`Clusters`), and for a kind of row that the sample happens to
lack. That matters most on a thinned file, where one unseen negative may weigh as much as all the positives.
"""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.evaluation.clusters import INDEPENDENT, Z_95, Clusters, Spread

Interval = tuple[float, float]

_NEGLIGIBLE_SHARE = 1e-9  # A share this near 0 or 1 has no variance to go by.
_UNSEEN_ROWS = 3  # A kind of row that was never seen may still be due this often (the rule of three).
_NOTHING_UNSEEN = (0.0, 0.0)


class Estimate(NamedTuple):
    """A value, and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    def widen(self, factor: float) -> "Estimate":
        """The same value, with each end that many times as far from it."""
        value, low, high = self
        return Estimate(value, value - factor * (value - low), value + factor * (high - value))


def estimate_mean(
    values: Floats, weights: Floats, clusters: Clusters = INDEPENDENT, *, unseen: Interval = _NOTHING_UNSEEN
) -> Estimate:
    """The weighted mean. `weights` must add up to 1.

    `unseen` is how far one more row could move the mean: down, as a negative number, and up.
    """
    mean = float((weights * values).sum())
    return _add_score_interval(mean, clusters.measure_spread(weights * (values - mean)), unseen)


def estimate_savings(
    costs: Floats,
    baseline: Floats,
    weights: Floats,
    clusters: Clusters = INDEPENDENT,
    *,
    unseen: Interval = _NOTHING_UNSEEN,
) -> Estimate | None:
    """`1 - cost / baseline cost` on the same rows, by the delta method. None unless the baseline cost is positive.

    `unseen` is how far one more row could move the mean of `baseline - costs`.
    """
    baseline_cost = float((weights * baseline).sum())
    if baseline_cost <= 0:
        return None
    ratio = float((weights * costs).sum()) / baseline_cost
    spread = clusters.measure_spread(weights * (ratio * baseline - costs) / baseline_cost)
    unseen_loss, unseen_gain = unseen
    # A row on which something is saved adds to the baseline too, so it moves savings that are near 1 very little.
    unseen = (unseen_loss / baseline_cost, unseen_gain / baseline_cost * min(abs(ratio), 1.0))
    return _add_score_interval(1 - ratio, spread, unseen)


def estimate_share(hits: Flags, weights: Floats, among: Flags, clusters: Clusters = INDEPENDENT) -> Estimate | None:
    """The weighted share of `hits` among the rows that the mask `among` selects. None if it selects none."""
    if not among.any():
        return None
    weights = weights * among
    weights /= weights.sum()
    share = min(float((weights * hits).sum()), 1.0)
    if _is_all_or_none(share):
        return _add_wilson_interval(share, _count_effective(clusters.total_by_entity(weights)))
    return _estimate_share(share, hits, weights, clusters, unseen_weight=find_usual_weight(weights))


def estimate_shares(kinds: Ints, weights: Floats, count: int, clusters: Clusters = INDEPENDENT) -> list[Estimate]:
    """The weighted share of each of `count` kinds. `kinds` has each row's, as an index."""
    weights = weights / weights.sum()
    shares = np.bincount(kinds, weights, count).clip(0, 1).tolist()
    unseen_weight = find_usual_weight(weights)
    if count == 2:  # One is the rest of the other.
        second = _estimate_share(shares[1], kinds == 1, weights, clusters, unseen_weight=unseen_weight)
        return [_enclose(shares[0], 1 - second.high, 1 - second.low), second]
    return [
        _estimate_share(share, kinds == kind, weights, clusters, unseen_weight=unseen_weight)
        for kind, share in enumerate(shares)
    ]


def estimate_shares_in_class(
    kinds: Ints, weights: Floats, count: int, in_class: Flags, clusters: Clusters = INDEPENDENT
) -> list[Estimate]:
    """For each of `count` kinds, the share of all rows that are of that kind and in one class. `weights` add to 1."""
    class_weights = weights * in_class
    shares = np.bincount(kinds, class_weights, count).clip(0, 1).tolist()
    class_share = sum(shares)
    if class_share > 0 and clusters.strata is not None:  # The class's share is stated, and not in doubt.
        within = estimate_shares(kinds, class_weights, count, clusters)
        return [
            _enclose(share, class_share * each.low, class_share * each.high)
            for share, each in zip(shares, within, strict=True)
        ]
    unseen_weight = find_usual_weight(class_weights if class_share > 0 else weights)
    return [
        _estimate_share(share, in_class & (kinds == kind), weights, clusters, unseen_weight=unseen_weight)
        for kind, share in enumerate(shares)
    ]


def estimate_precision(
    is_positive: Flags, weights: Floats, among: Flags, clusters: Clusters = INDEPENDENT
) -> Estimate | None:
    """The weighted share of positives among the rows that the mask `among` selects. None if it selects none.

    What is known of it depends on the counts of the two classes, however unequal their weights. So this is Wilson's
    interval with the classes weighted alike, whose odds are then multiplied by the ratio of the classes' weights.
    """
    if not among.any():
        return None
    positive_weight = _find_class_weight(weights, is_positive, among)
    negative_weight = _find_class_weight(weights, ~is_positive, among)
    counts = weights * among / np.where(is_positive, positive_weight, negative_weight)
    counts /= counts.sum()
    share = min(float((counts * is_positive).sum()), 1.0)
    if _is_all_or_none(share):
        by_count = _add_wilson_interval(share, _count_effective(clusters.total_by_entity(counts)))
    else:
        by_count = _estimate_share(share, is_positive, counts, clusters, unseen_weight=0.0)

    def reweight(share: float) -> float:
        return share * positive_weight / (share * positive_weight + (1 - share) * negative_weight)

    selected_weights = weights * among
    value = float((selected_weights * is_positive).sum() / selected_weights.sum())
    return _enclose(value, reweight(by_count.low), reweight(by_count.high))


def find_usual_weight(weights: Floats) -> float:
    """What one more row like these would weigh: the mean weight, where heavier rows count for more."""
    return float(np.square(weights).sum() / weights.sum())


def _find_class_weight(weights: Floats, in_class: Flags, among: Flags) -> float:
    """The usual weight of a class's rows: of those `among`, if there are any."""
    rows = next(rows for rows in (in_class & among, in_class, among) if rows.any())
    return find_usual_weight(weights[rows])


def _estimate_share(
    share: float, hits: Flags, weights: Floats, clusters: Clusters, *, unseen_weight: float
) -> Estimate:
    """Wilson's interval at the effective sample size: the number of equal, independent rows that would vary as much.

    It reaches at least as far as if no hit, or no miss, had been seen among rows of `unseen_weight`.
    """
    low = high = share
    if not _is_all_or_none(share):
        variance = clusters.standard_error(weights * (hits - share)) ** 2
        if variance > 0:
            _, low, high = _add_wilson_interval(share, share * (1 - share) / variance)
    unseen_share = Z_95**2 * unseen_weight / (1 + Z_95**2 * unseen_weight)
    return Estimate(share, min(low, share * (1 - unseen_share)), max(high, share + (1 - share) * unseen_share))


def _is_all_or_none(share: float) -> bool:
    return not _NEGLIGIBLE_SHARE < share < 1 - _NEGLIGIBLE_SHARE


def _count_effective(weights: Floats) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _add_wilson_interval(share: float, rows: float) -> Estimate:
    centre = share + Z_95**2 / (2 * rows)
    half_width = Z_95 * math.sqrt(share * (1 - share) / rows + Z_95**2 / (4 * rows**2))
    scale = 1 + Z_95**2 / rows
    return _enclose(share, max((centre - half_width) / scale, 0.0), min((centre + half_width) / scale, 1.0))


def _enclose(value: float, low: float, high: float) -> Estimate:
    """At a share of 0 or 1, rounding could leave the share itself just outside its interval."""
    return Estimate(value, min(low, value), max(high, value))


def _add_score_interval(value: float, spread: Spread, unseen: Interval) -> Estimate:
    """The true values that are within `Z_95` of their own standard errors of `value`, as in Wilson's interval."""
    shift = Z_95**2 * spread.variance_slope / 2
    half_width = math.hypot(Z_95 * spread.standard_error, shift)
    unseen_fall, unseen_rise = unseen
    below = math.hypot(half_width - shift, _UNSEEN_ROWS * unseen_fall)
    above = math.hypot(half_width + shift, _UNSEEN_ROWS * unseen_rise)
    return Estimate(value, value - below, value + above)
