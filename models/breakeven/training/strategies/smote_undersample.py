"""SMOTE for part of the way to the class ratio, and then random under-sampling for the rest."""

from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SmoteUndersampleOptions
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import count_rare_rows_to_add, prepare_to_oversample, undersample
from breakeven.training.strategies.smote import add_synthetic_rows


def fit(problem: BinaryProblem, rng: Generator, options: SmoteUndersampleOptions) -> Estimator:
    problem = prepare_to_oversample(problem, rng)
    count = min(round(options.synthetic * problem.rare_rows), count_rare_rows_to_add(problem, options.ratio))
    augmented = add_synthetic_rows(problem, count, options.neighbours, rng)
    return fit_plain(options.learner, undersample(augmented.problem, options.ratio, rng), rng)
