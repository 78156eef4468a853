"""Where distances between rows are measured: among the inputs, or along their main directions if they are many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from sklearn.cluster import KMeans

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import ColumnIndexer, Problem
from breakeven.training.inputs import Encoded, LearnerInput
from breakeven.training.strategies.base import seed_from

_MOST_DIMENSIONS = 32
_MOST_CLUSTERED_ROWS = 5_000


@dataclass(frozen=True)
class Space:
    inputs: list[LearnerInput]
    projection: Layer

    @classmethod
    def of(cls, problem: Problem) -> Self:
        values = problem.encoded.values
        is_small = len(values) <= _MOST_DIMENSIONS
        directions = np.eye(len(values)) if is_small else np.linalg.eigh(np.cov(values))[1][:, -_MOST_DIMENSIONS:]
        return cls(problem.encoder.inputs, Layer(directions, np.zeros(directions.shape[1])))

    def points(self, encoded: Encoded) -> Floats:
        """(rows, dimensions)"""
        return np.asarray(encoded.values.T @ self.projection.weights)

    def columns(self, place: ColumnIndexer) -> Ints:
        return np.array([place(each) for each in self.inputs])


def clustered(points: Floats, most: int, rng: Generator) -> tuple[Floats, Ints]:
    """The centres that k-means finds, and each point's. No cluster is empty."""
    some = points[rng.permutation(len(points))[:_MOST_CLUSTERED_ROWS]]
    count = min(most, len(np.unique(some.round(6), axis=0)))
    means = KMeans(count, n_init=2, random_state=seed_from(rng)).fit(some)
    used, clusters = np.unique(means.predict(points), return_inverse=True)
    return means.cluster_centers_[used], clusters
