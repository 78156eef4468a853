"""A one-class SVM. Its kernel is `1 / (1 + distance)`, which, unlike a Gaussian, still ranks rows that lie far out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist
from sklearn.svm import OneClassSVM

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, RbfFeatures
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, StoredScore
from breakeven.training.catalog.options import OneClassSvmOptions
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.strategies.distances import DistanceSpace
from breakeven.training.strategies.resampling import draw_distinct_rows, take_rows

# The kernel matrix has an entry for each pair of rows.
_MAX_ROWS = 2_000
# Added to the class's spread, in case all its rows are alike.
_MIN_SPREAD = 0.1


@dataclass(frozen=True)
class _SvmEstimator:
    """A weighted sum of kernels around the support vectors."""

    space: DistanceSpace
    support_vectors: Floats
    coefficients: Floats
    bias: float

    def scores(self, encoded: EncodedRows) -> Floats:
        similarities = _kernel(self.support_vectors, self.space.project(encoded))
        return np.asarray(self.coefficients @ similarities + self.bias)[None]

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        columns = self.space.stored_columns(index_of)
        return StoredScore(
            [RbfFeatures(columns, self.space.projection, self.support_vectors, self.coefficients)], self.bias
        )


def fit(problem: BinaryProblem, rng: Generator, options: OneClassSvmOptions) -> Estimator:
    encloses_positives = options.learns == "rare"
    is_enclosed = problem.data.is_positive if encloses_positives else ~problem.data.is_positive
    enclosed = take_rows(problem, draw_distinct_rows(problem, is_enclosed, _MAX_ROWS, rng)).encoded

    # The kernel has no width of its own, so distances are measured in units of the class's spread.
    space = DistanceSpace.fit(problem)
    spread = np.sqrt(space.project(enclosed).var(axis=0).sum()) + _MIN_SPREAD
    space = replace(space, projection=Layer(space.projection.weights / spread, space.projection.bias))
    points = space.project(enclosed)
    svm = OneClassSVM(kernel="precomputed", nu=options.outside).fit(_kernel(points, points))

    # The offset grows with the number of rows, so scores are in units of it, for the folds to agree.
    sign = 1 if encloses_positives else -1
    scale = sign / svm.offset_.item()
    return _SvmEstimator(space, points[svm.support_], scale * svm.dual_coef_[0], scale * svm.intercept_.item())


def _kernel(points: Floats, other_points: Floats) -> Floats:
    return np.asarray(1 / (1 + cdist(points, other_points)))
