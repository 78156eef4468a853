"""RareBoost: a positive vote is as strong as true positives outweigh false ones, and a negative vote likewise.

AdaBoost gives both one strength, from the accuracy, which the common class settles alone.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Rounds
from breakeven.training.strategies.rounds import AdaBoosting


class _RareBoosting(AdaBoosting):
    def strengths(self, confusion: Floats) -> Floats:
        return np.asarray(np.log(np.diag(confusion) / np.diag(confusion[:, ::-1])) / 2)


def fit(problem: Problem, rng: Generator, options: Rounds) -> Estimator:
    return _RareBoosting(problem, rng, options).run()
