"""scikit-learn's trees, fitted on the inputs' bins, as estimators. It compares in float32, where bins are exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import ColumnIndexer, Stored, fitted_tree_nodes
from breakeven.training.inputs import Encoded, Encoder


def bins_of(encoded: Encoded) -> NDArray[np.float32]:
    """(rows, inputs)"""
    return np.ascontiguousarray(encoded.bins.T, np.float32)


def class_weights_in(tree: Any) -> Floats:
    """(nodes, 2): the weight of the negative and of the positive rows at each node of a fitted `tree_`."""
    return np.asarray(tree.value[:, 0] * tree.weighted_n_node_samples[:, None])


def stages(count: int) -> Ints:
    """The candidates of a sequence of trees: its first so many."""
    return np.asarray(np.ceil(count * np.array([0.125, 0.25, 0.5, 1])), np.int64)


@dataclass(frozen=True)
class TreeSum:
    """`trees` are `tree_`s, with `values` by node. Each of `lengths` is a candidate. For `smoothing`, see `Trees`."""

    encoder: Encoder
    trees: list[Any]
    values: list[Floats]
    lengths: Ints
    smoothing: float | None = None

    def scores(self, encoded: Encoded) -> Floats:
        bins, sums = bins_of(encoded), np.zeros((len(self.lengths), len(encoded.rows)))
        for number, (tree, values) in enumerate(zip(self.trees, self.values, strict=True)):
            sums[number < self.lengths] += values[tree.apply(bins)]
        if self.smoothing is None:
            return sums
        return np.asarray(np.log((sums + self.smoothing) / (1 - sums + self.smoothing)))

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        pairs = list(zip(self.trees, self.values, strict=True))[: self.lengths.take(candidate, mode="clip")]
        return Stored([Trees.from_nodes([self._nodes(*pair, place) for pair in pairs], smoothing=self.smoothing)])

    def _nodes(self, tree: Any, values: Floats, place: ColumnIndexer) -> TreeNodes:
        return fitted_tree_nodes(self.encoder, place, tree, np.floor(tree.threshold).astype(np.int64), values)


def forest_of(encoder: Encoder, forest: Any, *, smoothing: float) -> TreeSum:
    """The log-odds of a fitted forest's mean share of positives."""
    trees = [each.tree_ for each in forest.estimators_]
    shares = [tree.value[:, 0, 1] / len(trees) for tree in trees]
    return TreeSum(encoder, trees, shares, np.array([len(trees)]), smoothing)


def one_tree(encoder: Encoder, tree: Any, values: Floats) -> TreeSum:
    return TreeSum(encoder, [tree], [values], np.ones(1, np.int64))
