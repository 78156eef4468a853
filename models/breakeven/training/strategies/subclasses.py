"""Japkowicz's subclasses: the positive rows are clustered, and each cluster is learned against all the negatives.

A row gets the score of its likeliest subclass. So a simple learner can find groups that lie apart.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SubclassesOptions
from breakeven.training.strategies.distances import DistanceSpace, cluster_points
from breakeven.training.strategies.mixing import maximum_of
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import take_rows

# There is at most one subclass for every so many positives.
_ROWS_PER_SUBCLASS = 10


def fit(problem: BinaryProblem, rng: Generator, options: SubclassesOptions) -> Estimator:
    is_positive = problem.data.is_positive
    positive_points = DistanceSpace.fit(problem).project(problem.encoded)[is_positive]
    max_clusters = int(np.clip(len(positive_points) // _ROWS_PER_SUBCLASS, 1, options.clusters))
    clusters = cluster_points(positive_points, max_clusters, rng)
    subclass_of_row = np.full(len(is_positive), -1)
    subclass_of_row[is_positive] = clusters.labels

    models = []
    for subclass in range(len(clusters.centres)):
        subset = take_rows(problem, ~is_positive | (subclass_of_row == subclass))
        models.append(fit_plain(options.learner, subset, rng))
    return maximum_of(models)
