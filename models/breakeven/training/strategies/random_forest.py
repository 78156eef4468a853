"""A random forest. Each tree sees a bounded sample, so the time hardly grows with the table."""

from numpy.random import Generator
from sklearn.ensemble import RandomForestClassifier

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import ForestOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.tree_sum import bin_matrix, wrap_forest

_MAX_ROWS_PER_TREE = 10_000
# Keeps the log-odds finite where every tree agrees. It is a multiple of the rare class's share.
_RELATIVE_SMOOTHING = 0.1


def fit(problem: BinaryProblem, rng: Generator, options: ForestOptions) -> Estimator:
    data = problem.data
    forest = RandomForestClassifier(
        options.trees,
        criterion="entropy",
        max_leaf_nodes=options.leaves,
        min_samples_leaf=3,
        max_samples=min(len(data.rows), _MAX_ROWS_PER_TREE),
        random_state=draw_seed(rng),
    )
    forest.fit(bin_matrix(problem.encoded), data.is_positive, sample_weight=data.weights)
    rare_share = min(data.prior, 1 - data.prior)
    return wrap_forest(problem.encoder, forest.estimators_, smoothing=_RELATIVE_SMOOTHING * rare_share)
