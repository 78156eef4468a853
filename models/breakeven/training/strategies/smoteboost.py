"""SMOTEBoost: each round's tree also sees synthetic rare rows, and is then judged on the real rows alone."""

from typing import Any

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import SmoteBoost
from breakeven.training.strategies.rounds import MOST_ROWS, AdaBoosting
from breakeven.training.strategies.smote import with_synthetic
from breakeven.training.strategies.trees import bins_of


class SmoteBoosting(AdaBoosting):
    """Rounds draw from one pool. A synthetic row has the current weight of the real row nearest to it."""

    def __init__(self, problem: Problem, rng: Generator, options: SmoteBoost) -> None:
        super().__init__(problem, rng, options)
        self.count = int(np.clip(options.synthetic * self.problem.rare_rows, 1, MOST_ROWS / 2))
        size = min(self.count * options.trees, 2 * MOST_ROWS)
        wider, self.nearest = with_synthetic(self.problem, size, options.neighbours, rng)
        self.pool = bins_of(wider.encoded)[-size:]

    def training_rows(self, weights: Floats) -> tuple[Any, Flags, Floats]:
        picked = self.rng.choice(len(self.pool), self.count, replace=False)
        like = np.append(np.arange(len(weights)), self.nearest[picked])
        return np.vstack([self.bins, self.pool[picked]]), self.is_positive[like], weights[like]


def fit(problem: Problem, rng: Generator, options: SmoteBoost) -> Estimator:
    return SmoteBoosting(problem, rng, options).run()
