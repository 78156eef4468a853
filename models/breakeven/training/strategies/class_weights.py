"""Each class gets half of the weight."""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Wrapper
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.rows import reweighted


def fit(problem: Problem, rng: Generator, options: Wrapper) -> Estimator:
    prior = problem.data.prior
    return fit_plain(
        options.learner, reweighted(problem, 1 / np.where(problem.data.is_positive, prior, 1 - prior)), rng
    )
