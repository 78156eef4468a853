"""An isolation forest of the negative rows. The score is 1 less a row's mean depth over the usual depth.

It reads the inputs' values and not their bins, which would hide how far out a row lies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn import ensemble

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Problem, Stored
from breakeven.training.catalog.options import IsolationForest
from breakeven.training.inputs import Encoded, LearnerInput
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.rows import drawn

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class _Isolation:
    inputs: list[LearnerInput]
    forest: Any

    def scores(self, encoded: Encoded) -> Floats:
        return np.asarray(1 + np.log2(-self.forest.score_samples(encoded.values.T)))[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        return Stored([Trees.from_nodes([self._nodes(each.tree_, place) for each in self.forest.estimators_])], 1.0)

    def _nodes(self, tree: Any, place: ColumnIndexer) -> TreeNodes:
        count, usual = tree.node_count, _usual_depth(np.array(self.forest.max_samples_))
        depths = tree.compute_node_depths() - 1 + _usual_depth(tree.n_node_samples)
        return TreeNodes(
            left=tree.children_left,
            right=tree.children_right,
            column=np.array([place(self.inputs[index]) if index >= 0 else 0 for index in tree.feature]),
            low=float64_cuts(tree.threshold),
            high=np.full(count, np.inf),
            missing_right=np.zeros(count, np.bool_),
            value=-depths / usual / len(self.forest.estimators_),
        )


def fit(problem: Problem, rng: Generator, options: IsolationForest) -> Estimator:
    x = problem.encoded.values[:, drawn(problem, ~problem.data.is_positive, _MOST_ROWS, rng)].T
    forest = ensemble.IsolationForest(
        n_estimators=options.trees, max_samples=min(options.rows, len(x)), random_state=seed_from(rng)
    )
    return _Isolation(problem.encoder.inputs, forest.fit(x))


def float64_cuts(thresholds: Floats) -> Floats:
    """The largest numbers that are at most `thresholds` after rounding to float32, as scikit-learn compares them."""
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.asarray(np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf)))


def _usual_depth(rows: Ints) -> Floats:
    """The mean number of random cuts that isolate one of so many rows."""
    many = rows.clip(3)
    return np.asarray(np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma - (many - 1) / many), rows == 2))
