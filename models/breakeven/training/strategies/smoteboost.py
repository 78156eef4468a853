"""SMOTEBoost: each round's tree also sees synthetic rare rows, and is then judged on the real rows alone."""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SmoteBoostOptions
from breakeven.training.strategies.adaboost_loop import MAX_BOOSTED_ROWS, AdaBoostLoop, RoundRows
from breakeven.training.strategies.smote import add_synthetic_rows
from breakeven.training.strategies.tree_sum import bin_matrix

_MAX_SYNTHETIC_ROWS_PER_ROUND = MAX_BOOSTED_ROWS // 2
_MAX_POOL_ROWS = 2 * MAX_BOOSTED_ROWS


class SmoteBoostLoop(AdaBoostLoop):
    """AdaBoost whose rounds each draw synthetic rows from one pool, which is made at the start.

    A synthetic row has the current weight of the real row nearest to it.
    """

    def __init__(self, problem: BinaryProblem, rng: Generator, options: SmoteBoostOptions) -> None:
        super().__init__(problem, rng, options)
        wanted_per_round = options.synthetic * self.problem.rare_rows
        self._rows_per_round = int(np.clip(wanted_per_round, 1, _MAX_SYNTHETIC_ROWS_PER_ROUND))
        pool_size = min(self._rows_per_round * options.trees, _MAX_POOL_ROWS)
        augmented = add_synthetic_rows(self.problem, pool_size, options.neighbours, rng)
        self._pool_bins = bin_matrix(augmented.problem.encoded)[-pool_size:]
        self._nearest_real_rows = augmented.nearest_real_rows

    def round_rows(self, weights: Floats) -> RoundRows:
        picked = self.rng.choice(len(self._pool_bins), self._rows_per_round, replace=False)
        bins = np.vstack([self.bins, self._pool_bins[picked]])
        source_rows = np.append(np.arange(len(weights)), self._nearest_real_rows[picked])
        return RoundRows(bins, self.is_positive[source_rows], weights[source_rows])


def fit(problem: BinaryProblem, rng: Generator, options: SmoteBoostOptions) -> Estimator:
    return SmoteBoostLoop(problem, rng, options).run()
