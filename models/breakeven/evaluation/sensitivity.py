"""For costs that nobody is sure of. A false alarm costs 1 here, and a miss costs the ratio."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from breakeven._base.logits import softmax
from breakeven.decision.priors import shifted
from breakeven.evaluation.hull import hull_of
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import Sample


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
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
    version: int | None
    false_positive_rate: float
    recall: float


def sensitivity(
    sample: Sample, training_prior: float, ratios: Sequence[float], priors: Sequence[float]
) -> tuple[list[OperatingPoint], list[Regret]]:
    ranking = _ranking(sample)
    points = [_operating_point(ranking, training_prior, prior, ratio) for prior in priors for ratio in ratios]
    regrets = [
        Regret(
            prior=true.prior,
            assumed_ratio=assumed.ratio,
            true_ratio=true.ratio,
            extra_cost_per_record=_cost(assumed.recall, assumed.false_positive_rate, true.prior, true.ratio)
            - true.cost_per_record,
        )
        for assumed in points
        for true in points
        if assumed.prior == true.prior
    ]
    return points, regrets


def best_versions(samples: Mapping[int, Sample], prior: float) -> tuple[list[HullPoint], list[BestRange]]:
    """The hull over every version's cuts, on the same rows. Where versions share a point, the newest has it."""
    owners: dict[tuple[float, float], int | None] = {}
    for version in sorted(samples):
        ranking = _ranking(samples[version])
        x, y = ranking.false_positive_rate.round(12), ranking.recall.round(12)
        owners |= {(float(x[place]), float(y[place])): version for place in hull_of(x, y)}
    owners |= {(0.0, 0.0): None, (1.0, 1.0): None}
    corners = list(owners)
    hull = [corners[place] for place in hull_of(*np.array(corners).T)]
    ranges: list[BestRange] = []
    low = 0.0
    for (x, y), after in zip(hull, [*hull[1:], None], strict=True):
        high = (1 - prior) * (after[0] - x) / (prior * (after[1] - y)) if after and after[1] > y else math.inf
        if high > low:
            start = ranges.pop().low_ratio if ranges and ranges[-1].version == owners[x, y] else low
            ranges.append(
                BestRange(version=owners[x, y], low_ratio=start, high_ratio=high if high < math.inf else None)
            )
            low = high
    return [HullPoint(version=owners[x, y], false_positive_rate=x, recall=y) for x, y in hull], ranges


def _ranking(sample: Sample) -> Ranking:
    return Ranking.of(softmax(sample.logits)[:, -1], sample.labels == sample.logits.shape[1] - 1, sample.weights)


def _cost(recall: float, false_positive_rate: float, prior: float, ratio: float) -> float:
    return prior * (1 - recall) * ratio + (1 - prior) * false_positive_rate


def _operating_point(ranking: Ranking, training_prior: float, prior: float, ratio: float) -> OperatingPoint:
    threshold = 1 / (1 + ratio)
    cut = float(shifted(*(np.array([1 - share, share]) for share in (threshold, prior, training_prior)))[1])
    at = np.count_nonzero(ranking.scores > cut) - 1
    recall = float(ranking.positives[at] / ranking.positives[-1])
    false_positive_rate = float(ranking.negatives[at] / ranking.negatives[-1])
    cost = _cost(recall, false_positive_rate, prior, ratio)
    return OperatingPoint(
        prior=prior,
        ratio=ratio,
        threshold=threshold,
        model_threshold=cut,
        flag_rate=prior * recall + (1 - prior) * false_positive_rate,
        recall=recall,
        false_positive_rate=false_positive_rate,
        cost_per_record=cost,
        savings=1 - cost / min(prior * ratio, 1 - prior),
    )
