"""scikit-learn's fitted trees as estimators.

The trees are fitted on the inputs' bins and not on their values. scikit-learn compares in float32, in which a bin's
number is exact, so the stored tree splits exactly where the fitted one does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Trees
from breakeven.training.base_learners.base import ColumnIndexer, StoredScore, convert_sklearn_tree
from breakeven.training.preprocessing.inputs import EncodedRows, Encoder

# The `tree_` attribute of a fitted tree, whose class scikit-learn does not export.
FittedTree = Any
# The bin of each input, (rows, inputs).
BinMatrix = NDArray[np.float32]

_CANDIDATE_SHARES = np.array([0.125, 0.25, 0.5, 1])


def bin_matrix(encoded: EncodedRows) -> BinMatrix:
    """The rows' bins, in the layout and type that scikit-learn's trees read."""
    return np.ascontiguousarray(encoded.bins.T, np.float32)


def candidate_sizes(max_size: int) -> Ints:
    """The numbers of trees, or of neighbours, to offer as candidates: from an eighth of `max_size` to all of it."""
    return np.asarray(np.ceil(max_size * _CANDIDATE_SHARES), np.int64)


@dataclass(frozen=True)
class TreeSum:
    """An estimator that adds up the values of the leaves that a row reaches.

    `node_values` has an array for each tree. Candidate i uses the first `tree_counts[i]` trees. With `smoothing`, the
    sum is a probability and the score is its smoothed log-odds, as in `Trees`.
    """

    encoder: Encoder
    trees: list[FittedTree]
    node_values: list[Floats]
    tree_counts: Ints
    smoothing: float | None = None

    def scores(self, encoded: EncodedRows) -> Floats:
        bins = bin_matrix(encoded)
        sums = np.zeros((len(self.tree_counts), len(encoded.rows)))
        for index, (tree, values) in enumerate(zip(self.trees, self.node_values, strict=True)):
            candidate_uses_tree = index < self.tree_counts
            sums[candidate_uses_tree] += values[tree.apply(bins)]
        if self.smoothing is None:
            return sums
        return np.asarray(np.log((sums + self.smoothing) / (1 - sums + self.smoothing)))

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        # As a part of a mixture, it may be asked for a later candidate than it has. Its last one then serves.
        count = self.tree_counts[min(candidate, len(self.tree_counts) - 1)]
        nodes = []
        for tree, values in zip(self.trees[:count], self.node_values[:count], strict=True):
            last_left_bin = np.floor(tree.threshold).astype(np.int64)
            nodes.append(convert_sklearn_tree(self.encoder, index_of, tree, last_left_bin, values))
        return StoredScore([Trees.from_nodes(nodes, smoothing=self.smoothing)])


def wrap_forest(encoder: Encoder, classifiers: list[DecisionTreeClassifier], *, smoothing: float) -> TreeSum:
    """An estimator that scores the log-odds of the fitted trees' mean share of positives."""
    trees = [classifier.tree_ for classifier in classifiers]
    # `value` holds the share of each class: (nodes, outputs, classes).
    shares = [tree.value[:, 0, 1] / len(trees) for tree in trees]
    return TreeSum(encoder, trees, shares, np.array([len(trees)]), smoothing)


def wrap_tree(encoder: Encoder, tree: FittedTree, node_values: Floats) -> TreeSum:
    """An estimator that scores the value of the leaf that a row reaches."""
    return TreeSum(encoder, [tree], [node_values], np.ones(1, np.int64))
