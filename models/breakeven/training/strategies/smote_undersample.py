"""Some synthetic rare rows, and then random under-sampling for the rest of the way to the ratio."""

from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import SmoteUndersample
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.rows import MOST_OVERSAMPLED_ROWS, at_most, counted, rare_rows_wanted, undersampled
from breakeven.training.strategies.smote import with_synthetic


def fit(problem: Problem, rng: Generator, options: SmoteUndersample) -> Estimator:
    problem = counted(at_most(problem, MOST_OVERSAMPLED_ROWS, rng))
    room = rare_rows_wanted(problem, options.ratio) - problem.rare_rows
    wider, _ = with_synthetic(problem, min(round(options.synthetic * problem.rare_rows), room), options.neighbours, rng)
    return fit_plain(options.learner, undersampled(wider, options.ratio, rng), rng)
