"""Cluster-based over-sampling, against imbalance within each class as well as between them.

Each common cluster is brought to the size of the largest, and the rare clusters to equal parts of the same total. How
often a row is repeated then depends on where it lies, so the estimator comes with a tilt.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import ClusterOversampleOptions
from breakeven.training.strategies.base import TiltedEstimator
from breakeven.training.strategies.distances import DistanceSpace, cluster_points
from breakeven.training.strategies.mixing import weighted_sum_of
from breakeven.training.strategies.nearest_neighbours import NeighbourVote
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import prepare_to_oversample, rare_mask, take_rows

_MAX_ROWS_PER_CLASS = 100_000
# Faint, so that it counts only where two centres are about equally near.
_PRIOR_VOTE = 0.01


def fit(problem: BinaryProblem, rng: Generator, options: ClusterOversampleOptions) -> Estimator:
    problem = prepare_to_oversample(problem, rng)
    space = DistanceSpace.fit(problem)
    points = space.project(problem.encoded)
    is_rare = rare_mask(problem)
    common_rows = np.flatnonzero(~is_rare)
    rare_rows = np.flatnonzero(is_rare)
    common_clusters = cluster_points(points[common_rows], options.clusters, rng)
    rare_clusters = cluster_points(points[rare_rows], options.clusters, rng)
    common_sizes = np.bincount(common_clusters.labels)
    rows_per_class = min(common_sizes.max() * len(common_sizes), _MAX_ROWS_PER_CLASS)

    indices = [np.arange(len(points))]
    log_repeats = []
    signs = []
    for class_rows, clusters in ((common_rows, common_clusters), (rare_rows, rare_clusters)):
        sizes = np.bincount(clusters.labels)
        shortfalls = (rows_per_class // len(sizes) - sizes).clip(min=0)
        for cluster, shortfall in enumerate(shortfalls):
            indices.append(rng.choice(class_rows[clusters.labels == cluster], shortfall))
        log_repeats.append(_build_log_repeats(space, clusters.centres, repeats=1 + shortfalls / sizes))
        signs.append(1.0 if problem.data.is_positive[class_rows[0]] else -1.0)

    estimator = fit_plain(options.learner, take_rows(problem, np.concatenate(indices)), rng)
    return TiltedEstimator(estimator, tilt=weighted_sum_of(log_repeats, np.array(signs)))


def _build_log_repeats(space: DistanceSpace, centres: Floats, repeats: Floats) -> Estimator:
    """An estimator that scores the log of how often the rows of the nearest cluster are repeated.

    It is a vote of one neighbour, in which a centre's two votes stand in the ratio of its `repeats`.
    """
    centre_votes = repeats[:, None] ** [-0.5, 0.5]
    votes = np.vstack([centre_votes, np.full(2, _PRIOR_VOTE)])
    return NeighbourVote(space, centres, votes, neighbour_counts=np.ones(1, np.int64))
