"""A random forest. Each tree sees a bounded sample, so the time hardly grows with the table."""

from numpy.random import Generator
from sklearn.ensemble import RandomForestClassifier

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Forest
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.trees import bins_of, forest_of

_MOST_ROWS_PER_TREE = 10_000


def fit(problem: Problem, rng: Generator, options: Forest) -> Estimator:
    data = problem.data
    forest = RandomForestClassifier(
        options.trees,
        criterion="entropy",
        max_leaf_nodes=options.leaves,
        min_samples_leaf=3,
        max_samples=min(len(data.rows), _MOST_ROWS_PER_TREE),
        random_state=seed_from(rng),
    )
    forest.fit(bins_of(problem.encoded), data.is_positive, sample_weight=data.weights)
    return forest_of(problem.encoder, forest, smoothing=0.1 * min(data.prior, 1 - data.prior))
