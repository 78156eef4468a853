"""An isolation forest of the negative rows. The score is 1 less a row's mean path length over the expected length.

It reads the inputs' values and not their bins, which would hide how far out a row lies.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import IsolationForest

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, StoredScore
from breakeven.training.catalog.options import IsolationForestOptions
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.resampling import draw_distinct_rows
from breakeven.training.strategies.tree_sum import FittedTree

_MAX_ROWS = 20_000


@dataclass(frozen=True)
class _IsolationForestEstimator:
    """A forest that was fitted on the values of `inputs`."""

    inputs: list[LearnerInput]
    forest: IsolationForest

    def scores(self, encoded: EncodedRows) -> Floats:
        # scikit-learn gives -2 ** -(mean path length / expected path length).
        return np.asarray(1 + np.log2(-self.forest.score_samples(encoded.values.T)))[None]

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        nodes = [self._convert_tree(estimator.tree_, index_of) for estimator in self.forest.estimators_]
        return StoredScore([Trees.from_nodes(nodes)], 1.0)

    def _convert_tree(self, tree: FittedTree, index_of: ColumnIndexer) -> TreeNodes:
        # The root has depth 1. A leaf with several rows adds the path that would be expected among those.
        path_lengths = tree.compute_node_depths() - 1 + _expected_path_length(tree.n_node_samples)
        expected_length = _expected_path_length(np.array(self.forest.max_samples_))
        columns = np.zeros(tree.node_count, np.int64)
        for node in np.flatnonzero(tree.feature >= 0):
            columns[node] = index_of(self.inputs[tree.feature[node]])
        return TreeNodes(
            left=tree.children_left,
            right=tree.children_right,
            column=columns,
            low=widen_thresholds(tree.threshold),
            high=np.full(tree.node_count, np.inf),
            missing_right=np.zeros(tree.node_count, np.bool_),
            value=-path_lengths / expected_length / len(self.forest.estimators_),
        )


def fit(problem: BinaryProblem, rng: Generator, options: IsolationForestOptions) -> Estimator:
    negative_rows = draw_distinct_rows(problem, ~problem.data.is_positive, _MAX_ROWS, rng)
    points = problem.encoded.values[:, negative_rows].T
    forest = IsolationForest(
        n_estimators=options.trees, max_samples=min(options.rows, len(points)), random_state=draw_seed(rng)
    )
    return _IsolationForestEstimator(problem.encoder.inputs, forest.fit(points))


def widen_thresholds(thresholds: Floats) -> Floats:
    """Thresholds that split float64 values exactly as scikit-learn does, which rounds a value to float32 first.

    Each is the largest float64 that is at most the original threshold after that rounding.
    """
    nearest = thresholds.astype(np.float32)
    below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    above = np.nextafter(below, np.float32(np.inf))
    halfway = (below.astype(np.float64) + above) / 2
    halfway_rounds_down = halfway.astype(np.float32) == below
    return np.asarray(np.where(halfway_rounds_down, halfway, np.nextafter(halfway, -np.inf)))


def _expected_path_length(row_counts: Ints) -> Floats:
    """The mean number of random cuts that isolate one of so many rows: 0 for one row, and 1 for two."""
    n = row_counts.clip(min=3)
    for_three_or_more = 2 * (np.log(n - 1) + np.euler_gamma - (n - 1) / n)
    for_fewer = np.where(row_counts == 2, 1.0, 0.0)
    return np.asarray(np.where(row_counts > 2, for_three_or_more, for_fewer))
