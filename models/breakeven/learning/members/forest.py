"""Extremely randomised trees on binned inputs, each node's share shrunk towards its parent's."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from breakeven.arrays import Floats
from breakeven.learning.inputs import Encoded
from breakeven.learning.members.base import Place, Problem, Stored, tree_nodes
from breakeven.scorer.form import TreeNodes, Trees

_MOST_TREES, _MOST_LEAVES = 120, 256
_MOST_ROWS_PER_TREE = 30_000
_PARENT_ROWS = 3.0


class Forest:
    def __init__(self, problem: Problem, rng: Generator, most_splits: int) -> None:
        self.encoder, self.base_logit, data = problem.encoder, problem.base_logit, problem.data
        self.smoothing = 0.02 * min(data.prior, 1 - data.prior)
        # Cuts are drawn evenly between a node's extremes, so a bin stands at its values, not at its number.
        self.positions = [_positions(edges) for edges in self.encoder.edges]
        leaves = int(np.clip(2 * problem.rare_rows, 16, _MOST_LEAVES))
        is_large = len(data.rows) > _MOST_ROWS_PER_TREE
        forest = ExtraTreesClassifier(
            min(_MOST_TREES, most_splits // leaves),
            criterion="entropy",
            max_leaf_nodes=leaves,
            max_features=min(max(2, round(0.3 * len(self.positions))), len(self.positions), 30),
            bootstrap=is_large,
            max_samples=_MOST_ROWS_PER_TREE if is_large else None,
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(self._placed(problem.encoded), data.is_positive, sample_weight=data.weights)
        self.trees = [each.tree_ for each in forest.estimators_]
        self.shares = [_shrunk_shares(tree) / len(self.trees) for tree in self.trees]

    def scores(self, encoded: Encoded) -> Floats:
        placed = np.ascontiguousarray(self._placed(encoded))
        share = sum(shares[tree.apply(placed)] for tree, shares in zip(self.trees, self.shares, strict=True))
        return np.asarray(np.log((share + self.smoothing) / (1 - share + self.smoothing)) - self.base_logit)[None]

    def stored(self, candidate: int, place: Place) -> Stored:
        trees = [self._nodes(tree, shares, place) for tree, shares in zip(self.trees, self.shares, strict=True)]
        return Stored([Trees.from_nodes(trees, smoothing=self.smoothing)], -self.base_logit)

    def _placed(self, encoded: Encoded) -> NDArray[np.float32]:
        return np.array([own[bins] for own, bins in zip(self.positions, encoded.bins, strict=True)], np.float32).T

    def _nodes(self, tree: Any, shares: Floats, place: Place) -> TreeNodes:
        cuts = zip(tree.feature.clip(0), tree.threshold, strict=True)
        bins = np.array([np.searchsorted(self.positions[index], cut, side="right") - 1 for index, cut in cuts])
        return tree_nodes(
            self.encoder,
            place,
            left=tree.children_left,
            right=tree.children_right,
            inputs=tree.feature,
            last_left_bin=bins,
            values=shares,
        )


def _positions(edges: Floats) -> Floats:
    """A value inside each bin, exact in float32, in which scikit-learn's forests compare."""
    if not len(edges):
        return np.zeros(1)
    middles = np.r_[edges[0] - 0.25, (edges[1:] + edges[:-1]) / 2, edges[-1] + 0.25]
    return np.asarray(middles.astype(np.float32), np.float64)


def _shrunk_shares(tree: Any) -> Floats:
    left, right, rows = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    shares = np.array(tree.value[:, 0, -1])
    level = np.zeros(1, np.int64)
    while len(parents := level[left[level] >= 0]):
        level = np.append(left[parents], right[parents])
        inherited = _PARENT_ROWS * np.tile(shares[parents], 2)
        shares[level] = (rows[level] * shares[level] + inherited) / (rows[level] + _PARENT_ROWS)
    return shares
