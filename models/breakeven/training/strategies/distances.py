"""The space in which distances between rows are measured, and clustering in it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from sklearn.cluster import KMeans

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput
from breakeven.training.strategies.base import draw_seed

_MAX_DIMENSIONS = 32
_MAX_KMEANS_ROWS = 5_000


@dataclass(frozen=True)
class DistanceSpace:
    """The encoded inputs as coordinates or, if there are many, their leading principal components."""

    inputs: list[LearnerInput]
    projection: Layer

    @classmethod
    def fit(cls, problem: BinaryProblem) -> Self:
        values = problem.encoded.values
        if len(values) <= _MAX_DIMENSIONS:
            directions = np.eye(len(values))
        else:
            # The eigenvalues ascend, so the leading components are the last.
            directions = np.linalg.eigh(np.cov(values)).eigenvectors[:, -_MAX_DIMENSIONS:]
        return cls(problem.encoder.inputs, Layer(directions, np.zeros(directions.shape[1])))

    def project(self, encoded: EncodedRows) -> Floats:
        """The rows as points, (rows, dimensions)."""
        return np.asarray(encoded.values.T @ self.projection.weights)

    def stored_columns(self, index_of: ColumnIndexer) -> Ints:
        """The columns of the stored model that the projection reads."""
        return np.array([index_of(learner_input) for learner_input in self.inputs])


class Clustering(NamedTuple):
    """The clusters' `centres`, (clusters, dimensions), and in `labels` the cluster of each point."""

    centres: Floats
    labels: Ints


def cluster_points(points: Floats, max_clusters: int, rng: Generator) -> Clustering:
    """Clusters by k-means, fitted on a sample of the points. No cluster is empty."""
    sample = points[rng.permutation(len(points))[:_MAX_KMEANS_ROWS]]
    distinct_points = len(np.unique(sample.round(6), axis=0))
    kmeans = KMeans(min(max_clusters, distinct_points), n_init=2, random_state=draw_seed(rng)).fit(sample)
    used_clusters, labels = np.unique(kmeans.predict(points), return_inverse=True)
    return Clustering(kmeans.cluster_centers_[used_clusters], labels)
