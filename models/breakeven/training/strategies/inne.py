"""iNNE (Bandaragoda et al.): isolation by spheres, each from one of a few negative rows to the nearest other.

A row in no sphere is isolated, and scores 1. Otherwise the smallest sphere around it gives 1 less the radius of that
sphere's neighbour over its own, so that a row is judged against the density nearby. Many such sets are averaged.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats
from breakeven.model.form import Spheres
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, StoredScore
from breakeven.training.catalog.options import InneOptions
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.strategies.distances import DistanceSpace
from breakeven.training.strategies.resampling import draw_distinct_rows, take_rows

# At the full radius the neighbour would lie on the surface, where rounding decides whether it is inside.
_RADIUS_FACTOR = 1 - 1e-7
# Duplicate rows would have spheres of no size, and then a row just like them would be isolated.
_MIN_RADIUS = 1e-3
# The score's zero is put at this quantile of a sample of the negatives.
_THRESHOLD_QUANTILE = 0.9
_MAX_THRESHOLD_ROWS = 1_000


class SphereSet(NamedTuple):
    """Spheres from the smallest to the largest, each with the isolation score of the rows that it claims."""

    centres: Floats
    radii: Floats
    isolation: Floats


@dataclass(frozen=True)
class _InneEstimator:
    """Scores the mean isolation over the sets, less `threshold`."""

    space: DistanceSpace
    sphere_sets: list[SphereSet]
    threshold: float = 0.0

    def scores(self, encoded: EncodedRows) -> Floats:
        points = self.space.project(encoded)
        total = np.zeros(len(encoded.rows))
        for spheres in self.sphere_sets:
            is_inside = cdist(points, spheres.centres) < spheres.radii
            smallest_sphere = is_inside.argmax(axis=1)
            total += np.where(is_inside.any(axis=1), spheres.isolation[smallest_sphere], 1)
        return (total / len(self.sphere_sets) - self.threshold)[None]

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        centres = np.concatenate([spheres.centres for spheres in self.sphere_sets])
        radii = np.array([spheres.radii for spheres in self.sphere_sets])
        isolation = np.array([spheres.isolation for spheres in self.sphere_sets])
        # The stored form adds nothing for a row in no sphere, so that row's score of 1 moves into the bias.
        values = (isolation - 1) / len(self.sphere_sets)
        base_learner = Spheres(self.space.stored_columns(index_of), self.space.projection, centres, radii, values)
        return StoredScore([base_learner], 1 - self.threshold)


def fit(problem: BinaryProblem, rng: Generator, options: InneOptions) -> Estimator:
    space = DistanceSpace.fit(problem)
    points = space.project(problem.encoded)
    is_negative = ~problem.data.is_positive
    sphere_sets = []
    for _ in range(options.sets):
        centre_rows = draw_distinct_rows(problem, is_negative, options.rows, rng)
        sphere_sets.append(build_spheres(points[centre_rows]))
    estimator = _InneEstimator(space, sphere_sets)

    negatives = take_rows(problem, draw_distinct_rows(problem, is_negative, _MAX_THRESHOLD_ROWS, rng))
    threshold = float(np.quantile(estimator.scores(negatives.encoded), _THRESHOLD_QUANTILE))
    return replace(estimator, threshold=threshold)


def build_spheres(centres: Floats) -> SphereSet:
    """Gives each centre a sphere that reaches to the nearest other centre."""
    distances = cdist(centres, centres)
    np.fill_diagonal(distances, np.inf)
    radii = distances.min(axis=1).clip(min=_MIN_RADIUS) * _RADIUS_FACTOR
    isolation = 1 - radii[distances.argmin(axis=1)] / radii
    order = np.argsort(radii, kind="stable")
    return SphereSet(centres[order], radii[order], isolation[order])
