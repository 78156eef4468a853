"""A one-class SVM. Its kernel is `1 / (1 + distance)`, which, unlike a Gaussian, still ranks rows that lie far out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist
from sklearn.svm import OneClassSVM

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, RbfFeatures
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Problem, Stored
from breakeven.training.catalog.options import OneClassSvm
from breakeven.training.inputs import Encoded
from breakeven.training.strategies.rows import drawn, take
from breakeven.training.strategies.space import Space

# The kernel matrix has an entry for each pair.
_MOST_ROWS = 2_000


@dataclass(frozen=True)
class _Boundary:
    space: Space
    supports: Floats
    heights: Floats
    bias: float

    def scores(self, encoded: Encoded) -> Floats:
        return np.asarray(self.heights @ _kernel(self.supports, self.space.points(encoded)) + self.bias)[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        return Stored(
            [RbfFeatures(self.space.columns(place), self.space.projection, self.supports, self.heights)], self.bias
        )


def fit(problem: Problem, rng: Generator, options: OneClassSvm) -> Estimator:
    space, is_inside_positive = Space.of(problem), options.learns == "rare"
    own = take(problem, drawn(problem, problem.data.is_positive == is_inside_positive, _MOST_ROWS, rng)).encoded
    spread = np.sqrt(space.points(own).var(axis=0).sum()) + 0.1
    space = replace(space, projection=Layer(space.projection.weights / spread, space.projection.bias))
    points = space.points(own)
    svm = OneClassSVM(kernel="precomputed", nu=options.outside).fit(_kernel(points, points))
    # In units of the boundary's level, which grows with the rows, so that folds agree.
    scale = (1 if is_inside_positive else -1) / svm.offset_.item()
    return _Boundary(space, points[svm.support_], scale * svm.dual_coef_[0], scale * svm.intercept_.item())


def _kernel(a: Floats, b: Floats) -> Floats:
    return np.asarray(1 / (1 + cdist(a, b)))
