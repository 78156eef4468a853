"""Wallace et al.: the mean of trees, each grown on a bootstrap sample with as many common rows as rare ones."""

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Forest
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.rows import unweighted
from breakeven.training.strategies.trees import bins_of, forest_of

_MOST_ROWS_PER_SIDE, _MOST_INPUTS_PER_SPLIT = 2_500, 24


def fit(problem: Problem, rng: Generator, options: Forest) -> Estimator:
    # Small leaves hardly heed weights: a few heavy rows claim no more room than a few light ones.
    problem = unweighted(problem, rng)
    bins, rows = bins_of(problem.encoded), min(problem.rare_rows, _MOST_ROWS_PER_SIDE)
    bag = BalancedRandomForestClassifier(
        options.trees,
        criterion="entropy",
        max_leaf_nodes=options.leaves,
        min_samples_leaf=3,
        max_features=min(bins.shape[1], _MOST_INPUTS_PER_SPLIT),
        sampling_strategy={0: rows, 1: rows},
        replacement=True,
        bootstrap=False,
        random_state=seed_from(rng),
    )
    bag.fit(bins, problem.data.is_positive.astype(np.int64))
    return forest_of(problem.encoder, bag, smoothing=0.02)
