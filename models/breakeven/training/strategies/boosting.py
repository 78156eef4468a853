"""scikit-learn's histogram boosting. The candidates are its first so many trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import HistGradientBoostingClassifier

from breakeven._base.arrays import Floats
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Problem, Stored, tree_nodes
from breakeven.training.catalog.options import Boosting
from breakeven.training.inputs import Encoded, Encoder
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.trees import bins_of, stages


@dataclass(frozen=True)
class _Boosted:
    encoder: Encoder
    booster: Any

    def scores(self, encoded: Encoded) -> Floats:
        by_stage = list(self.booster.staged_decision_function(bins_of(encoded)))
        return np.array([by_stage[length - 1].ravel() for length in stages(len(by_stage))])

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        # No public attribute has these trees. Should the private ones change, training's own check fails.
        rounds = self.booster._predictors[: stages(self.booster.n_iter_)[candidate]]
        trees = Trees.from_nodes([self._nodes(tree.nodes, place) for (tree,) in rounds])
        return Stored([trees], self.booster._baseline_prediction.item())

    def _nodes(self, nodes: Any, place: ColumnIndexer) -> TreeNodes:
        return tree_nodes(
            self.encoder,
            place,
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            right=nodes["right"],
            inputs=nodes["feature_idx"],
            last_left_bin=np.floor(nodes["num_threshold"]).astype(np.int64),
            values=nodes["value"],
        )


def fit(problem: Problem, rng: Generator, options: Boosting) -> Estimator:
    booster = HistGradientBoostingClassifier(
        max_iter=options.trees,
        max_leaf_nodes=options.leaves,
        learning_rate=options.learning_rate,
        max_depth=8,
        min_samples_leaf=10,
        l2_regularization=5,
        max_features=0.3,
        early_stopping=False,
        random_state=seed_from(rng),
    )
    weights = None if (problem.data.weights == 1).all() else problem.data.weights  # which is faster
    return _Boosted(problem.encoder, booster.fit(bins_of(problem.encoded), problem.data.is_positive, weights))
