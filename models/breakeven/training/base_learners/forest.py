"""Extremely randomised trees on binned inputs."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from breakeven._base.arrays import Floats
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored, fitted_tree_nodes
from breakeven.training.inputs import Encoded

_MOST_TREES, _MOST_LEAVES = 120, 200
_MOST_ROWS_PER_TREE, _MOST_INPUTS_PER_SPLIT = 10_000, 24


class Forest:
    def __init__(self, problem: Problem, rng: Generator, most_splits: int) -> None:
        self.encoder, self.base_logit, data = problem.encoder, problem.base_logit, problem.data
        self.smoothing = 0.1 * min(data.prior, 1 - data.prior)
        # Cuts are drawn evenly between a node's extremes, so a bin stands at its values, not at its number.
        self.positions = [_positions(edges) for edges in self.encoder.edges]
        leaves = min(30 + 3 * problem.rare_rows // 2, _MOST_LEAVES)
        forest = ExtraTreesClassifier(
            min(_MOST_TREES, most_splits // leaves),
            criterion="entropy",
            max_leaf_nodes=leaves,
            min_samples_leaf=2,
            max_features=min((len(self.positions) + 1) // 2, _MOST_INPUTS_PER_SPLIT),
            bootstrap=True,
            max_samples=min(len(data.rows), _MOST_ROWS_PER_TREE),
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(self._placed(problem.encoded), data.is_positive, sample_weight=data.weights)
        self.trees = [each.tree_ for each in forest.estimators_]
        self.shares = [tree.value[:, 0, -1] / len(self.trees) for tree in self.trees]

    def scores(self, encoded: Encoded) -> Floats:
        placed = np.ascontiguousarray(self._placed(encoded))
        share = sum(shares[tree.apply(placed)] for tree, shares in zip(self.trees, self.shares, strict=True))
        return np.asarray(np.log((share + self.smoothing) / (1 - share + self.smoothing)) - self.base_logit)[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        trees = [self._nodes(tree, shares, place) for tree, shares in zip(self.trees, self.shares, strict=True)]
        return Stored([Trees.from_nodes(trees, smoothing=self.smoothing)], -self.base_logit)

    def _placed(self, encoded: Encoded) -> NDArray[np.float32]:
        return np.array([own[bins] for own, bins in zip(self.positions, encoded.bins, strict=True)], np.float32).T

    def _nodes(self, tree: Any, shares: Floats, place: ColumnIndexer) -> TreeNodes:
        cuts = zip(tree.feature.clip(0), tree.threshold, strict=True)
        bins = np.array([np.searchsorted(self.positions[index], cut, side="right") - 1 for index, cut in cuts])
        return fitted_tree_nodes(self.encoder, place, tree, bins, shares)


def _positions(edges: Floats) -> Floats:
    """A value inside each bin, exact in float32, in which scikit-learn's forests compare."""
    if not len(edges):
        return np.zeros(1)
    middles = np.r_[edges[0] - 0.25, (edges[1:] + edges[:-1]) / 2, edges[-1] + 0.25]
    return np.asarray(middles.astype(np.float32), np.float64)
