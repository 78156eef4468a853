"""Extremely randomised trees on binned inputs."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Trees
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore, convert_sklearn_tree
from breakeven.training.preprocessing.inputs import EncodedRows

_MAX_TREES = 120
_MAX_ROWS_PER_TREE = 10_000
_MAX_INPUTS_PER_SPLIT = 24
_MIN_LEAF_ROWS = 2
# A leaf has at least as many rows as hold, on average, this many rare ones. Smaller leaves close in on single rare
# rows, which can then be read off where the leaves of many trees overlap.
_MIN_EXPECTED_RARE_ROWS_PER_LEAF = 0.25
# A tree may have more leaves the more rare rows there are.
_MIN_LEAVES = 30
_LEAVES_PER_RARE_ROW = 1.5
_MAX_LEAVES = 200
# This part of the rare class's share is added to each class's probability, which keeps the log-odds finite.
_SMOOTHING = 0.1
# The first and last bins have only one edge, and stand this far beyond it.
_OUTER_BIN_OFFSET = 0.25


class ExtraTrees:
    """A forest whose score is the log-odds of its trees' mean probability. It has one candidate."""

    def __init__(self, problem: BinaryProblem, rng: Generator, max_splits: int) -> None:
        data = problem.data
        self._encoder = problem.encoder
        self._base_logit = problem.base_logit
        self._smoothing = _SMOOTHING * min(data.prior, 1 - data.prior)
        # Cuts are drawn evenly between a node's extremes, so a bin must stand at its values, not at its number.
        self._bin_centres = [_bin_centres(edges) for edges in self._encoder.edges]

        max_leaves = min(_MIN_LEAVES + int(_LEAVES_PER_RARE_ROW * problem.rare_rows), _MAX_LEAVES)
        rows_per_rare_row = len(data.rows) / max(problem.rare_rows, 1)
        min_leaf_rows = max(_MIN_LEAF_ROWS, int(_MIN_EXPECTED_RARE_ROWS_PER_LEAF * rows_per_rare_row))
        half_of_inputs = (len(self._encoder.inputs) + 1) // 2
        directions = problem.directions
        forest = ExtraTreesClassifier(
            n_estimators=min(_MAX_TREES, max_splits // max_leaves),
            criterion="entropy",
            max_leaf_nodes=max_leaves,
            min_samples_leaf=min_leaf_rows,
            max_features=min(half_of_inputs, _MAX_INPUTS_PER_SPLIT),
            bootstrap=True,
            max_samples=min(len(data.rows), _MAX_ROWS_PER_TREE),
            monotonic_cst=directions if directions.any() else None,
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(self._design_matrix(problem.encoded), data.is_positive, sample_weight=data.weights)
        self._trees = [estimator.tree_ for estimator in forest.estimators_]
        # What each node adds to the mean probability. scikit-learn's `value` is (nodes, outputs, classes).
        self._node_values = [tree.value[:, 0, -1] / len(self._trees) for tree in self._trees]

    def scores(self, encoded: EncodedRows) -> Floats:
        design = np.ascontiguousarray(self._design_matrix(encoded))
        probabilities = np.zeros(len(design))
        for tree, node_values in zip(self._trees, self._node_values, strict=True):
            probabilities += node_values[tree.apply(design)]
        odds = (probabilities + self._smoothing) / (1 - probabilities + self._smoothing)
        return np.asarray(np.log(odds) - self._base_logit)[None]

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        trees = []
        for tree, node_values in zip(self._trees, self._node_values, strict=True):
            last_left_bins = self._last_left_bins(tree.feature, tree.threshold)
            trees.append(convert_sklearn_tree(self._encoder, index_column, tree, last_left_bins, node_values))
        return StoredScore([Trees.from_nodes(trees, smoothing=self._smoothing)], -self._base_logit)

    def _design_matrix(self, encoded: EncodedRows) -> NDArray[np.float32]:
        """Returns the centre of each row's bin of each input, (rows, inputs)."""
        by_input = [centres[bins] for centres, bins in zip(self._bin_centres, encoded.bins, strict=True)]
        return np.array(by_input, np.float32).T

    def _last_left_bins(self, node_inputs: Ints, thresholds: Floats) -> Ints:
        """Returns the highest bin that each node sends left. A leaf has a negative input, and its entry is unused."""
        bins = [
            np.searchsorted(self._bin_centres[input_index], threshold, side="right") - 1
            for input_index, threshold in zip(node_inputs.clip(0), thresholds, strict=True)
        ]
        return np.array(bins)


def _bin_centres(edges: Floats) -> Floats:
    """Returns a value inside each bin. It is exact in float32, in which scikit-learn's forests compare."""
    if len(edges) == 0:
        return np.zeros(1)
    centres = np.r_[edges[0] - _OUTER_BIN_OFFSET, (edges[1:] + edges[:-1]) / 2, edges[-1] + _OUTER_BIN_OFFSET]
    return np.asarray(centres.astype(np.float32), np.float64)
