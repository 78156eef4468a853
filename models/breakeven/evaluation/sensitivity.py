"""How decisions and their costs depend on a cost ratio that nobody is sure of.

Throughout, a false alarm costs 1 and a miss costs the ratio.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.decision.priors import shift_probabilities
from breakeven.evaluation.hull import find_roc_hull
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import Sample

_RATE_DECIMALS = 12  # Rates are rounded so that two versions' points that differ only by rounding error are one.


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """How the cheapest cut does at one prior and cost ratio. `savings` is against the best constant action."""

    prior: float
    ratio: float
    threshold: float
    model_threshold: float
    flag_rate: float
    recall: float
    false_positive_rate: float
    cost_per_record: float
    savings: float


@dataclass(frozen=True, kw_only=True)
class Regret:
    """What deciding by one ratio costs a record, beyond deciding by the true one. Noise can make it negative."""

    prior: float
    assumed_ratio: float
    true_ratio: float
    extra_cost_per_record: float


@dataclass(frozen=True, kw_only=True)
class BestRange:
    """Between these ratios `version` has the cheapest cut. A null version is no model: pass all, or flag all."""

    version: int | None
    low_ratio: float
    high_ratio: float | None


@dataclass(frozen=True, kw_only=True)
class HullPoint:
    """A corner of the ROC convex hull, and the version that reaches it. At the two ends no version is needed."""

    version: int | None
    false_positive_rate: float
    recall: float


def analyse_sensitivity(
    sample: Sample, training_prior: float, ratios: Sequence[float], priors: Sequence[float]
) -> tuple[list[OperatingPoint], list[Regret]]:
    """The operating point at each prior and ratio, and at each prior the regret of taking any ratio for any other."""
    ranking = _rank(sample)
    points = []
    regrets = []
    for prior in priors:
        points_at_prior = [_find_operating_point(ranking, training_prior, prior, ratio) for ratio in ratios]
        points += points_at_prior
        for assumed in points_at_prior:
            regrets += [_compute_regret(assumed, actual) for actual in points_at_prior]
    return points, regrets


def find_best_versions(samples: Mapping[int, Sample], prior: float) -> tuple[list[HullPoint], list[BestRange]]:
    """The ROC convex hull over every version, and the range of ratios in which each version is the cheapest.

    `samples` are the same rows as each version scored them, by version number.
    """
    hull = _find_joint_hull(samples)
    ranges: list[BestRange] = []
    low_ratio = 0.0
    for index, point in enumerate(hull):
        is_last = index == len(hull) - 1
        high_ratio = math.inf if is_last else _find_break_even_ratio(point, hull[index + 1], prior)
        if high_ratio <= low_ratio:
            continue
        upper_end = None if high_ratio == math.inf else high_ratio
        if ranges and ranges[-1].version == point.version:
            ranges[-1] = replace(ranges[-1], high_ratio=upper_end)
        else:
            ranges.append(BestRange(version=point.version, low_ratio=low_ratio, high_ratio=upper_end))
        low_ratio = high_ratio
    return hull, ranges


def _find_joint_hull(samples: Mapping[int, Sample]) -> list[HullPoint]:
    """The hull of the corners of each version's own hull. Where versions share a corner, the newest has it."""
    version_by_corner: dict[tuple[float, float], int | None] = {}
    for version in sorted(samples):
        ranking = _rank(samples[version])
        false_positive_rates = ranking.false_positive_rate.round(_RATE_DECIMALS)
        recalls = ranking.recall.round(_RATE_DECIMALS)
        for index in find_roc_hull(false_positive_rates, recalls):
            version_by_corner[float(false_positive_rates[index]), float(recalls[index])] = version
    version_by_corner[0.0, 0.0] = None  # passing everything
    version_by_corner[1.0, 1.0] = None  # flagging everything

    corners = [
        HullPoint(version=version, false_positive_rate=false_positive_rate, recall=recall)
        for (false_positive_rate, recall), version in version_by_corner.items()
    ]
    hull = find_roc_hull(
        np.array([corner.false_positive_rate for corner in corners]), np.array([corner.recall for corner in corners])
    )
    return [corners[index] for index in hull]


def _find_break_even_ratio(point: HullPoint, next_point: HullPoint, prior: float) -> float:
    """The ratio above which the next point of the hull is the cheaper. It is infinite if that catches no more."""
    if next_point.recall <= point.recall:
        return math.inf
    more_false_alarms = (1 - prior) * (next_point.false_positive_rate - point.false_positive_rate)
    fewer_misses = prior * (next_point.recall - point.recall)
    return more_false_alarms / fewer_misses


def _rank(sample: Sample) -> Ranking:
    """Ranks by the model's own probability of the positive class."""
    return Ranking.from_scores(softmax(sample.logits)[:, -1], sample.is_positive, sample.weights)


def _compute_cost(recall: float, false_positive_rate: float, prior: float, ratio: float) -> float:
    """The mean cost of a record."""
    return prior * (1 - recall) * ratio + (1 - prior) * false_positive_rate


def _compute_regret(assumed: OperatingPoint, actual: OperatingPoint) -> Regret:
    cost = _compute_cost(assumed.recall, assumed.false_positive_rate, actual.prior, actual.ratio)
    return Regret(
        prior=actual.prior,
        assumed_ratio=assumed.ratio,
        true_ratio=actual.ratio,
        extra_cost_per_record=cost - actual.cost_per_record,
    )


def _as_two_classes(positive_share: float) -> Floats:
    return np.array([1 - positive_share, positive_share])


def _find_operating_point(ranking: Ranking, training_prior: float, prior: float, ratio: float) -> OperatingPoint:
    threshold = 1 / (1 + ratio)
    # The ranking is of the model's own probabilities, so the threshold is shifted back to the training prior.
    _, model_threshold = shift_probabilities(
        _as_two_classes(threshold), _as_two_classes(prior), _as_two_classes(training_prior)
    )
    lowest_flagged = np.count_nonzero(ranking.scores > model_threshold) - 1
    recall = float(ranking.positives[lowest_flagged] / ranking.positives[-1])
    false_positive_rate = float(ranking.negatives[lowest_flagged] / ranking.negatives[-1])
    cost = _compute_cost(recall, false_positive_rate, prior, ratio)
    best_constant_cost = min(prior * ratio, 1 - prior)
    return OperatingPoint(
        prior=prior,
        ratio=ratio,
        threshold=threshold,
        model_threshold=float(model_threshold),
        flag_rate=prior * recall + (1 - prior) * false_positive_rate,
        recall=recall,
        false_positive_rate=false_positive_rate,
        cost_per_record=cost,
        savings=1 - cost / best_constant_cost,
    )
