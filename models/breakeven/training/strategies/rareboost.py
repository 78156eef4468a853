"""RareBoost: a positive vote is as strong as true positives outweigh false ones, and a negative vote likewise.

AdaBoost gives both votes one strength, from the accuracy, which the common class settles alone.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import AdaBoostOptions
from breakeven.training.strategies.adaboost_loop import AdaBoostLoop, VoteStrengths, WeightedConfusion


class _RareBoostLoop(AdaBoostLoop):
    """AdaBoost with a separate strength for each kind of vote."""

    def vote_strengths(self, confusion: WeightedConfusion) -> VoteStrengths:
        return VoteStrengths(
            negative=np.log(confusion.true_negative / confusion.false_negative) / 2,
            positive=np.log(confusion.true_positive / confusion.false_positive) / 2,
        )


def fit(problem: BinaryProblem, rng: Generator, options: AdaBoostOptions) -> Estimator:
    return _RareBoostLoop(problem, rng, options).run()
