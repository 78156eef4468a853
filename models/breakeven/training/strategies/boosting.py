"""scikit-learn's histogram gradient boosting. The candidates are numbers of trees."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import HistGradientBoostingClassifier

from breakeven._base.arrays import Floats
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import (
    BinaryProblem,
    ColumnIndexer,
    Estimator,
    StoredScore,
    convert_binned_tree,
)
from breakeven.training.catalog.options import BoostingOptions
from breakeven.training.preprocessing.inputs import EncodedRows, Encoder
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.sklearn_private import BoostedTree, read_baseline, read_trees
from breakeven.training.strategies.tree_sum import bin_matrix, candidate_sizes


@dataclass(frozen=True)
class _BoostingEstimator:
    """A booster that was fitted on the inputs' bins."""

    encoder: Encoder
    booster: HistGradientBoostingClassifier

    def scores(self, encoded: EncodedRows) -> Floats:
        scores_by_round = list(self.booster.staged_decision_function(bin_matrix(encoded)))
        return np.array([scores_by_round[count - 1].ravel() for count in candidate_sizes(len(scores_by_round))])

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        count = candidate_sizes(self.booster.n_iter_)[candidate]
        nodes = [self._convert_tree(tree, index_of) for tree in read_trees(self.booster)[:count]]
        return StoredScore([Trees.from_nodes(nodes)], read_baseline(self.booster))

    def _convert_tree(self, tree: BoostedTree, index_of: ColumnIndexer) -> TreeNodes:
        return convert_binned_tree(
            self.encoder,
            index_of,
            left=tree.left,
            right=tree.right,
            inputs=tree.inputs,
            last_left_bin=np.floor(tree.thresholds).astype(np.int64),
            values=tree.values,
        )


def fit(problem: BinaryProblem, rng: Generator, options: BoostingOptions) -> Estimator:
    booster = HistGradientBoostingClassifier(
        max_iter=options.trees,
        max_leaf_nodes=options.leaves,
        learning_rate=options.learning_rate,
        max_depth=8,
        min_samples_leaf=10,
        l2_regularization=5,
        max_features=0.3,
        early_stopping=False,
        random_state=draw_seed(rng),
    )
    # The fit is faster with no weights than with weights of 1.
    weights = None if (problem.data.weights == 1).all() else problem.data.weights
    booster.fit(bin_matrix(problem.encoded), problem.data.is_positive, sample_weight=weights)
    return _BoostingEstimator(problem.encoder, booster)
