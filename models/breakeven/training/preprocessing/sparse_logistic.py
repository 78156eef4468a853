"""Ridge logistic regression on indicators, of which each row has exactly one in each term."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel
from breakeven.training.preprocessing.target_encoding import FoldedLabels

_PASSES = 5
_MAX_STEP = 1.0  # in log-odds; a full Newton step overshoots where positives are rare
_MAX_ODDS = 1e30


class SparseLogistic:
    """A sum of one effect from each term, which counts from the prior's log-odds.

    `term_points` has each row's point in each term, and `penalties` each term's ridge penalty. The terms' points are
    numbered end to end in `points`, (terms, rows). A point with fewer rows than its entry of `min_rows` has no effect.
    """

    def __init__(
        self, term_points: Sequence[Ints], min_rows: Sequence[Floats], penalties: Sequence[float], labels: FoldedLabels
    ) -> None:
        self._starts = np.cumsum([0, *(len(term) for term in min_rows)])
        self.points = np.array(term_points) + self._starts[:-1, None]
        self._min_rows = np.concatenate(min_rows)
        self._penalties = np.array(penalties, np.float64)
        self._labels = labels

    def fit_table(self, is_used: Flags) -> Floats:
        """Returns each point's effect, as the marked rows give it."""
        labels = self._labels
        points = self.points.compress(is_used, axis=1)
        is_free = np.bincount(points.ravel(), minlength=len(self._min_rows)) >= self._min_rows
        odds = np.full(points.shape[1], np.exp(logit(labels.prior)))
        return _backfit(
            points, self._starts, is_free, self._penalties, labels.is_positive[is_used], labels.weights[is_used], odds
        )


@kernel
def _backfit(
    points: Ints, starts: Ints, is_free: Flags, penalties: Floats, is_positive: Flags, weights: Floats, odds: Floats
) -> Floats:
    """Takes a Newton step in each term in turn, whose effects share no row. It updates each row's `odds`."""
    effects = np.zeros(len(is_free))
    factors = np.ones(len(is_free))
    for _ in range(_PASSES):
        gradients = np.zeros(len(is_free))
        curvatures = np.zeros(len(is_free))
        for term in range(len(points)):
            for row in range(len(odds)):
                probability = odds[row] / (1 + odds[row])
                point = np.uint64(points[term, row])
                gradients[point] += weights[row] * (is_positive[row] - probability)
                curvatures[point] += weights[row] * probability * (1 - probability)
            penalty = penalties[term]
            for index in range(starts[term], starts[term + 1]):
                if is_free[index]:
                    newton_step = (gradients[index] - penalty * effects[index]) / (curvatures[index] + penalty)
                    change = min(max(newton_step, -_MAX_STEP), _MAX_STEP)
                    effects[index] += change
                    factors[index] = np.exp(change)
            for row in range(len(odds)):
                odds[row] = min(odds[row] * factors[np.uint64(points[term, row])], _MAX_ODDS)
    return effects
