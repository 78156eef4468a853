"""SMOTE: synthetic rare rows, each on the line from a rare row to one of its neighbours."""

from dataclasses import replace

import numpy as np
from imblearn.over_sampling import SMOTE
from numpy.random import Generator
from sklearn.metrics import pairwise_distances_argmin

from breakeven._base.arrays import Ints
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Smote
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.rows import MOST_OVERSAMPLED_ROWS, at_most, counted, is_rare, rare_rows_wanted, take

_MOST_PARENTS = 5_000


def fit(problem: Problem, rng: Generator, options: Smote) -> Estimator:
    problem = counted(at_most(problem, MOST_OVERSAMPLED_ROWS, rng))
    count = rare_rows_wanted(problem, options.ratio) - problem.rare_rows
    return fit_plain(options.learner, with_synthetic(problem, count, options.neighbours, rng)[0], rng)


def with_synthetic(problem: Problem, count: int, neighbours: int, rng: Generator) -> tuple[Problem, Ints]:
    """The rows, followed by `count` synthetic ones; and the real row nearest to each of those.

    Only numbers are mixed. Categories, the marks of missing values and the weight are those of that nearest row.
    """
    if not count:
        return problem, np.empty(0, np.int64)
    parents, real = rng.permutation(np.flatnonzero(is_rare(problem)))[:_MOST_PARENTS], len(problem.data.rows)
    x = problem.encoded.values[:, parents].T
    sampler = SMOTE(
        sampling_strategy={1: len(x) + count}, k_neighbors=min(neighbours, len(x) - 1), random_state=seed_from(rng)
    )
    # The sampler wants a second class, of which it reads nothing.
    made = sampler.fit_resample(np.vstack([x, x[:1]]), np.append(np.ones(len(x), np.int64), 0))[0][-count:]
    nearest = parents[pairwise_distances_argmin(made, x)]
    wider = take(problem, np.append(np.arange(real), nearest))
    values, is_number = wider.encoded.values, [each.kind == "number" for each in problem.encoder.inputs]
    values[is_number, real:] = made.T[is_number]
    return replace(wider, encoded=problem.encoder.binned(wider.data.rows, values)), nearest
