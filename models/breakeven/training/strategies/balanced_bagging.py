"""Balanced bagging (Wallace et al.): the mean of trees, each grown on a bootstrap sample with level classes."""

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import ForestOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.resampling import resample_to_unit_weights
from breakeven.training.strategies.tree_sum import bin_matrix, wrap_forest

_MAX_ROWS_PER_CLASS = 2_500
_MAX_INPUTS_PER_SPLIT = 24
# Keeps the log-odds finite where every tree agrees.
_SMOOTHING = 0.02


def fit(problem: BinaryProblem, rng: Generator, options: ForestOptions) -> Estimator:
    # Small leaves hardly heed weights: a few heavy rows claim no more room than a few light ones.
    problem = resample_to_unit_weights(problem, rng)
    bins = bin_matrix(problem.encoded)
    rows_per_class = min(problem.rare_rows, _MAX_ROWS_PER_CLASS)
    forest = BalancedRandomForestClassifier(
        options.trees,
        criterion="entropy",
        max_leaf_nodes=options.leaves,
        min_samples_leaf=3,
        max_features=min(bins.shape[1], _MAX_INPUTS_PER_SPLIT),
        sampling_strategy={0: rows_per_class, 1: rows_per_class},
        replacement=True,
        bootstrap=False,
        random_state=draw_seed(rng),
    )
    forest.fit(bins, problem.data.is_positive.astype(np.int64))
    return wrap_forest(problem.encoder, forest.estimators_, smoothing=_SMOOTHING)
