"""Random under-sampling."""

from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Sampling
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.rows import undersampled


def fit(problem: Problem, rng: Generator, options: Sampling) -> Estimator:
    return fit_plain(options.learner, undersampled(problem, options.ratio, rng), rng)
