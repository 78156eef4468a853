"""iNNE (Bandaragoda et al.): each of a few negative rows is the centre of a sphere that reaches the nearest other.

A row in no sphere is isolated, and scores 1. Otherwise the smallest sphere around it gives 1 less the radius of that
sphere's neighbour over its own, so that a row is judged against the density nearby. Many such sets are averaged.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats
from breakeven.model.form import Spheres
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Problem, Stored
from breakeven.training.catalog.options import Inne
from breakeven.training.inputs import Encoded
from breakeven.training.strategies.rows import drawn, take
from breakeven.training.strategies.space import Space

# The neighbour lies on the surface, where rounding would decide whether it is inside.
_SHRINK = 1 - 1e-7
# Twins would have spheres of no size, and then a row just like them would be isolated.
_LEAST_RADIUS = 1e-3
_USUAL_SHARE, _MOST_CUT_ROWS = 0.9, 1_000


@dataclass(frozen=True)
class _Isolation:
    """`centres` is (sets, spheres, dimensions), the smallest sphere first."""

    space: Space
    centres: Floats
    radii: Floats
    isolation: Floats
    cut: float = 0.0

    def scores(self, encoded: Encoded) -> Floats:
        points, total = self.space.points(encoded), np.zeros(len(encoded.rows))
        for centres, radii, isolation in zip(self.centres, self.radii, self.isolation, strict=True):
            is_inside = cdist(points, centres) < radii
            total += np.where(is_inside.any(axis=1), isolation[is_inside.argmax(axis=1)], 1)
        return (total / len(self.centres) - self.cut)[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        values, centres = (self.isolation - 1) / len(self.centres), np.concatenate(self.centres)
        spheres = Spheres(self.space.columns(place), self.space.projection, centres, self.radii, values)
        return Stored([spheres], 1 - self.cut)


def fit(problem: Problem, rng: Generator, options: Inne) -> Estimator:
    space, negatives = Space.of(problem), ~problem.data.is_positive
    points = space.points(problem.encoded)
    sets = [spheres_around(points[drawn(problem, negatives, options.rows, rng)]) for _ in range(options.sets)]
    centres, radii, isolation = map(np.array, zip(*sets, strict=True))
    fitted = _Isolation(space, centres, radii, isolation)
    usual = fitted.scores(take(problem, drawn(problem, negatives, _MOST_CUT_ROWS, rng)).encoded)
    return replace(fitted, cut=float(np.quantile(usual, _USUAL_SHARE)))


def spheres_around(centres: Floats) -> tuple[Floats, Floats, Floats]:
    """The centres, their radii and their isolation scores, from the smallest sphere on."""
    distances = cdist(centres, centres)
    np.fill_diagonal(distances, np.inf)
    radii = distances.min(axis=1).clip(_LEAST_RADIUS) * _SHRINK
    order = np.argsort(radii, kind="stable")
    return centres[order], radii[order], (1 - radii[distances.argmin(axis=1)] / radii)[order]
