"""Balanced class weights: each class gets half of the total weight."""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import WrapperOptions
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import reweight


def fit(problem: BinaryProblem, rng: Generator, options: WrapperOptions) -> Estimator:
    prior = problem.data.prior
    class_shares = np.where(problem.data.is_positive, prior, 1 - prior)
    return fit_plain(options.learner, reweight(problem, 1 / class_shares), rng)
