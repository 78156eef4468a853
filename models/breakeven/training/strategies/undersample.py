"""Random under-sampling: common rows are dropped."""

from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SamplingOptions
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import undersample


def fit(problem: BinaryProblem, rng: Generator, options: SamplingOptions) -> Estimator:
    return fit_plain(options.learner, undersample(problem, options.ratio, rng), rng)
