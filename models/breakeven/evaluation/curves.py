"""Curves of the positive class's corrected probability, each as columns of equal length."""

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.estimates import share_of
from breakeven.evaluation.hull import hull_of
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import DecidedSample

Curve = dict[str, list[float]]

_POINTS = 100
_RELIABILITY_BINS = 10


def curves_of(decided: DecidedSample, ranking: Ranking) -> dict[str, Curve]:
    """A point flags the records at or above its `threshold`; the first flags none."""
    at = _spread_over(ranking)
    flagged, recall = (ranking.positives + ranking.negatives)[at], ranking.recall[at]
    threshold = ranking.scores[at].clip(max=1)
    curves: dict[str, dict[str, Floats]] = {
        "roc": {"threshold": threshold, "false_positive_rate": ranking.false_positive_rate[at], "recall": recall},
        "precision_recall": {"threshold": threshold[1:], "recall": recall[1:], "precision": ranking.precision[at][1:]},
        "gain": {"threshold": threshold, "flagged": flagged, "recall": recall},
        "lift": {"threshold": threshold[1:], "flagged": flagged[1:], "lift": recall[1:] / flagged[1:]},
        "profit": {
            "threshold": threshold,
            "flagged": flagged,
            "saved_per_record": _profit(decided, ranking.scores[at]),
        },
        "cost": _cost_curve(ranking),
        "reliability": _reliability(decided),
    }
    return {name: {key: column.tolist() for key, column in curve.items()} for name, curve in curves.items()}


def cost_by_cut(decided: DecidedSample) -> Curve:
    """The cost of a record when those at or above each `threshold` are flagged."""
    ranking = Ranking.of(decided.probabilities[-1], decided.is_positive, decided.weights)
    at = _spread_over(ranking)
    flagging_none = decided.weights @ decided.cost_of(_cheapest_by_side(decided)[1])
    return {
        "threshold": ranking.scores[at].clip(max=1).tolist(),
        "flagged": (ranking.positives + ranking.negatives)[at].tolist(),
        "cost_per_record": (flagging_none - _profit(decided, ranking.scores[at])).tolist(),
    }


def _spread_over(ranking: Ranking) -> Ints:
    """Even steps in recall and in the share flagged, so that the rare end keeps its detail."""
    steps = np.linspace(0, 1, _POINTS + 1)
    found = [np.searchsorted(each, steps) for each in (ranking.recall, ranking.positives + ranking.negatives)]
    last = len(ranking.scores) - 1
    return np.unique(np.concatenate([*found, [last]]).clip(max=last))


def _cheapest_by_side(decided: DecidedSample) -> list[Ints]:
    """Each record's cheapest action among those that flag, and among those that do not."""
    is_catch = np.array(decided.chooser.rule.is_catch())[:, None]
    return [np.where(side, decided.expected, np.inf).argmin(axis=0) for side in (is_catch, ~is_catch)]


def _profit(decided: DecidedSample, cuts: Floats) -> Floats:
    """Against flagging none. On either side of the cut, a record takes the cheapest action of that side."""
    flagged, passed = _cheapest_by_side(decided)
    saved = decided.weights * (decided.cost_of(passed) - decided.cost_of(flagged))
    first_flagged_at = np.searchsorted(-cuts, -decided.probabilities[-1])
    return np.cumsum(np.bincount(first_flagged_at, saved, len(cuts)))


def _cost_curve(ranking: Ranking) -> dict[str, Floats]:
    """Drummond and Holte (2006): the best cut's cost, scaled so that always being wrong costs 1."""
    hull = hull_of(ranking.false_positive_rate, ranking.recall)
    stake = np.linspace(0, 1, _POINTS + 1)
    lines = np.outer(stake, 1 - ranking.recall[hull]) + np.outer(1 - stake, ranking.false_positive_rate[hull])
    return {"probability_cost": stake, "normalised_cost": lines.min(axis=1)}


def _reliability(decided: DecidedSample) -> dict[str, Floats]:
    """Each bin expects as many positives, since bins of equal size would hold them all in the last."""
    p, weights = decided.probabilities[-1], decided.weights
    order = np.argsort(p)
    expected = np.cumsum((weights * p)[order])
    edges = p[order][np.searchsorted(expected, expected[-1] * np.arange(1, _RELIABILITY_BINS) / _RELIABILITY_BINS)]
    bins, points = np.searchsorted(edges, p), []
    for inside in (bins == each for each in range(_RELIABILITY_BINS)):
        if observed := share_of(decided.is_positive, weights, inside):
            points.append((np.average(p[inside], weights=weights[inside]), *observed, weights[inside].sum()))
    return dict(zip(("probability", "observed", "low", "high", "share"), np.array(points).T, strict=True))
