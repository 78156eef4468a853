"""Cluster-based over-sampling, against imbalance within each class as well as between them.

Each common cluster is brought to the size of the largest, and the rare clusters to equal parts of the same total. How
often a row is repeated then depends on where it lies, so that is a tilt.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Clustered
from breakeven.training.strategies.base import Tilted
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import weighted
from breakeven.training.strategies.nearest_neighbours import Vote
from breakeven.training.strategies.rows import MOST_OVERSAMPLED_ROWS, at_most, counted, is_rare, take
from breakeven.training.strategies.space import Space, clustered

_MOST_ROWS_PER_SIDE = 100_000
_FAINT_VOTE = 0.01


def fit(problem: Problem, rng: Generator, options: Clustered) -> Estimator:
    level, tilt = levelled(counted(at_most(problem, MOST_OVERSAMPLED_ROWS, rng)), options.clusters, rng)
    return Tilted(fit_plain(options.learner, level, rng), tilt)


def levelled(problem: Problem, clusters: int, rng: Generator) -> tuple[Problem, Estimator]:
    """The rows with their repeats, and the tilt."""
    space, rare = Space.of(problem), is_rare(problem)
    points, sides = space.points(problem.encoded), [np.flatnonzero(~rare), np.flatnonzero(rare)]
    found = [clustered(points[side], clusters, rng) for side in sides]
    common_sizes = np.bincount(found[0][1])
    total = min(common_sizes.max() * len(common_sizes), _MOST_ROWS_PER_SIDE)
    places, log_repeats = [np.arange(len(points))], []
    for side, (centres, cluster_of) in zip(sides, found, strict=True):
        sizes = np.bincount(cluster_of)
        extra = (total // len(sizes) - sizes).clip(0)
        places += [rng.choice(side[cluster_of == cluster], count) for cluster, count in enumerate(extra)]
        votes = np.vstack([(1 + extra / sizes)[:, None] ** [-0.5, 0.5], np.full(2, _FAINT_VOTE)])
        log_repeats.append(Vote(space, centres, votes, np.ones(1, np.int64)))
    signs = np.array([1.0 if problem.data.is_positive[side[0]] else -1.0 for side in sides])
    return take(problem, np.concatenate(places)), weighted(log_repeats, signs)
