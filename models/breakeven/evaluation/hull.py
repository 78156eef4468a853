"""The ROC convex hull (Provost and Fawcett 2001), and the measures that come from it."""

import math

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.metrics import Ranking


def hull_of(false_positive_rate: Floats, recall: Floats) -> Ints:
    """The places of the points on the upper hull, from (0, 0) to (1, 1), both of which must be among them."""
    order = np.lexsort((recall, false_positive_rate))
    higher = np.append(True, recall[order][1:] > np.maximum.accumulate(recall[order])[:-1])
    higher[-1] = True
    hull: list[tuple[float, float, int]] = []
    places = order[higher]
    for x, y, place in zip(false_positive_rate[places].tolist(), recall[places].tolist(), places.tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0, _), (x1, y1, _) = hull[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y, place))
    return np.array([place for _, _, place in hull])


def h_measure_beta(prior: float) -> tuple[float, float]:
    """The Beta distribution of the cut: its mode is the prior (Hand and Anagnostopoulos 2014)."""
    return 2.0, 1 + (1 - prior) / prior


def h_measure(ranking: Ranking) -> float:
    """The share of a coin's least cost that the ranking saves, averaged over cuts from `h_measure_beta`."""
    total = ranking.positives[-1] + ranking.negatives[-1]
    hull = hull_of(ranking.false_positive_rate, ranking.recall)
    caught, false_alarms = ranking.positives[hull] / total, ranking.negatives[hull] / total
    return 1 - _mean_least_cost(caught, false_alarms) / _mean_least_cost(caught[[0, -1]], false_alarms[[0, -1]])


def _mean_least_cost(caught: Floats, false_alarms: Floats) -> float:
    """At the cut c a false alarm costs c and a miss 1 - c. Each hull point is the cheapest between two cuts."""
    a, b = h_measure_beta(caught[-1])
    cuts = np.concatenate([[1.0], np.diff(caught) / np.diff(caught + false_alarms), [0.0]])
    chance = np.diff(_beta_above(cuts, int(a), b))
    mean_cut = a / (a + b) * np.diff(_beta_above(cuts, int(a) + 1, b))
    return float(false_alarms @ mean_cut + (caught[-1] - caught) @ (chance - mean_cut))


def _beta_above(x: Floats, a: int, b: float) -> Floats:
    """P(Beta(a, b) > x), which is a finite sum for a whole a."""
    terms = sum(math.prod(b + i for i in range(j)) / math.factorial(j) * x**j for j in range(a))
    return np.asarray((1 - x).clip(0) ** b * terms)
