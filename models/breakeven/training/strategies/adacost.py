"""AdaCost: a costly row starts heavier, gains more weight when it is missed, and loses less when it is not.

With costs c scaled to at most 1, the update's exponent is multiplied by `(1 + c) / 2` after a mistake and by
`(1 - c) / 2` otherwise. A vote's strength stays AdaBoost's, because with those factors in it, it soon turns negative.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import AdaCostOptions
from breakeven.training.strategies.adaboost_loop import AdaBoostLoop


class _AdaCostLoop(AdaBoostLoop):
    """AdaBoost with each row's cost in its first weight and in every update."""

    def __init__(self, problem: BinaryProblem, rng: Generator, options: AdaCostOptions) -> None:
        super().__init__(problem, rng, options)
        cost_ratio = options.cost_ratio
        if cost_ratio is None:
            cost_ratio = (1 - problem.data.prior) / problem.data.prior
        self.costs = np.where(self.is_positive, cost_ratio, 1) / max(cost_ratio, 1)

    def initial_weights(self) -> Floats:
        return np.asarray(super().initial_weights() * self.costs)

    def log_weight_changes(self, margins: Floats) -> Floats:
        return np.asarray(-margins * (1 - np.sign(margins) * self.costs) / 2)


def fit(problem: BinaryProblem, rng: Generator, options: AdaCostOptions) -> Estimator:
    return _AdaCostLoop(problem, rng, options).run()
