"""The ROC convex hull (Provost and Fawcett 2001), and the H measure, which is computed from it."""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.metrics import Ranking


def find_roc_hull(false_positive_rate: Floats, recall: Floats) -> Ints:
    """The indices of the points on the upper convex hull, from (0, 0) to (1, 1). Both of those must be among them."""
    order = np.lexsort((recall, false_positive_rate))
    sorted_recall = recall[order]
    # Apart from the two ends, only a point that is higher than all before it can be on the hull.
    is_candidate = np.append(True, sorted_recall[1:] > np.maximum.accumulate(sorted_recall)[:-1])
    is_candidate[-1] = True
    candidates = order[is_candidate]
    x = false_positive_rate[candidates].tolist()
    y = recall[candidates].tolist()

    # Andrew's monotone chain: each new point removes those before it that lie on or under the line to it.
    hull: list[int] = []
    for new in range(len(candidates)):
        while len(hull) > 1:
            anchor = hull[-2]
            last = hull[-1]
            is_above_line = (y[last] - y[anchor]) * (x[new] - x[anchor]) > (y[new] - y[anchor]) * (x[last] - x[anchor])
            if is_above_line:
                break
            hull.pop()
        hull.append(new)
    return np.asarray(candidates[hull])


class BetaShapes(NamedTuple):
    """The two shape parameters of a Beta distribution."""

    a: float
    b: float


def choose_h_measure_beta(prior: float) -> BetaShapes:
    """The H measure's distribution of the threshold, whose mode is the prior (Hand and Anagnostopoulos 2014)."""
    return BetaShapes(a=2.0, b=1 + (1 - prior) / prior)


def compute_h_measure(ranking: Ranking) -> float:
    """The share of a random ranking's least cost that this one saves, averaged over a distribution of thresholds."""
    total_weight = ranking.positives[-1] + ranking.negatives[-1]
    hull = find_roc_hull(ranking.false_positive_rate, ranking.recall)
    true_positives = ranking.positives[hull] / total_weight
    false_positives = ranking.negatives[hull] / total_weight
    ends = [0, -1]  # A random ranking's hull has only these: flagging nothing, and flagging everything.
    cost = _compute_mean_least_cost(true_positives, false_positives)
    random_cost = _compute_mean_least_cost(true_positives[ends], false_positives[ends])
    return 1 - cost / random_cost


def _compute_mean_least_cost(true_positives: Floats, false_positives: Floats) -> float:
    """The cost of the best hull point, averaged over thresholds. Both arrays are shares of all rows, by hull point.

    At the threshold c, a false alarm costs c and a miss 1 - c. Each hull point is the cheapest between two thresholds.
    """
    prior = true_positives[-1]
    a, b = choose_h_measure_beta(prior)
    switches = np.diff(true_positives) / np.diff(true_positives + false_positives)
    thresholds = np.concatenate([[1.0], switches, [0.0]])
    # Over each point's range of thresholds: the integral of the Beta density, and that of c times the density.
    probability = np.diff(_compute_beta_survival(thresholds, int(a), b))
    false_alarm_cost = a / (a + b) * np.diff(_compute_beta_survival(thresholds, int(a) + 1, b))
    miss_cost = probability - false_alarm_cost
    false_negatives = prior - true_positives
    return float(false_positives @ false_alarm_cost + false_negatives @ miss_cost)


def _compute_beta_survival(x: Floats, a: int, b: float) -> Floats:
    """P(Beta(a, b) > x). For a whole `a` it is a finite sum, and so needs no SciPy."""
    series = np.zeros_like(x)
    for power in range(a):
        rising_factorial = math.prod(b + step for step in range(power))
        series += rising_factorial / math.factorial(power) * x**power
    return np.asarray((1 - x).clip(0) ** b * series)
