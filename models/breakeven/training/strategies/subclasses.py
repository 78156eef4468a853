"""Japkowicz: the positive rows are clustered, and each cluster is learned against the negatives as a class of its own.

A row is as likely positive as its likeliest subclass makes it. So a simple learner can find groups that lie apart.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Subclasses
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import largest
from breakeven.training.strategies.rows import take
from breakeven.training.strategies.space import Space, clustered

_ROWS_PER_SUBCLASS = 10


def fit(problem: Problem, rng: Generator, options: Subclasses) -> Estimator:
    is_positive = problem.data.is_positive
    points = Space.of(problem).points(problem.encoded)[is_positive]
    count = int(np.clip(len(points) // _ROWS_PER_SUBCLASS, 1, options.clusters))
    subclass = np.full(len(is_positive), -1)
    subclass[is_positive] = clustered(points, count, rng)[1]
    own_rows = (~is_positive | (subclass == each) for each in range(subclass.max() + 1))
    return largest([fit_plain(options.learner, take(problem, own), rng) for own in own_rows])
