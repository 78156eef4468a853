"""AdaCost: a costly row starts heavier, gains more weight when it is missed, and loses less when it is not.

With costs c scaled to at most 1, the update's exponent is multiplied by `(1 + c) / 2` after a mistake and by
`(1 - c) / 2` otherwise. A vote's strength is AdaBoost's: with those factors in it, it soon turns negative.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import AdaCost
from breakeven.training.strategies.rounds import AdaBoosting


class CostBoosting(AdaBoosting):
    def __init__(self, problem: Problem, rng: Generator, options: AdaCost) -> None:
        super().__init__(problem, rng, options)
        ratio = options.cost_ratio or (1 - problem.data.prior) / problem.data.prior
        self.costs = np.where(self.is_positive, ratio, 1) / max(ratio, 1)

    def first_weights(self) -> Floats:
        return np.asarray(super().first_weights() * self.costs)

    def exponents(self, margins: Floats) -> Floats:
        return np.asarray(-margins * (1 - np.sign(margins) * self.costs) / 2)


def fit(problem: Problem, rng: Generator, options: AdaCost) -> Estimator:
    return CostBoosting(problem, rng, options).run()
