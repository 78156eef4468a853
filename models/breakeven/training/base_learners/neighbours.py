"""Kernel logistic regression: rows are scored by how near they lie to a few training rows, half of them rare.

The kernel is `1 / (1 + distance)`, in the Nyström approximation. Distance stretches the relevant inputs, and
partly undoes their correlation, so that ten copies of one measurement do not count ten times.
"""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer, RbfFeatures
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored
from breakeven.training.inputs import Encoded
from breakeven.training.logistic import Regression

_MOST_INPUTS, _MOST_DIMENSIONS, _CENTRES = 32, 20, 160
_EMPHASIS, _WHITENING, _SPREAD = 0.3, 0.33, 0.7
_VARIANCES = (1.0, 4.0, 16.0, 64.0)  # of the process: the candidates
_STEPS = 3
_BLOCK_ROWS = 20_000


class Neighbours:
    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.encoder, self.inputs = problem.encoder, problem.most_relevant(_MOST_INPUTS)
        x = problem.encoded.values[self.inputs].T
        self.projection = _projection(x, problem.emphasis(self.inputs, _EMPHASIS))
        points = x @ self.projection
        self.centres = np.unique(points[_draw_centres(problem, rng)], axis=0)
        strengths, directions = np.linalg.eigh(self._nearness(self.centres))
        basis = (directions[:, strengths > 1e-3] / np.sqrt(strengths[strengths > 1e-3])).T
        terms = np.ones((len(basis) + 1, len(x)), np.float32)
        for start in range(0, len(x), _BLOCK_ROWS):
            terms[:-1, start : start + _BLOCK_ROWS] = basis @ self._nearness(points[start : start + _BLOCK_ROWS])
        means = terms[:-1].mean(axis=1)
        terms[:-1] -= means[:, None]
        path = _path(Regression(terms, problem.data.is_positive, problem.data.weights), problem.base_logit)
        self.heights = path[:, :-1] @ basis
        self.biases = path[:, -1] - path[:, :-1] @ means - problem.base_logit

    def scores(self, encoded: Encoded) -> Floats:
        nearness = self._nearness(encoded.values[self.inputs].T @ self.projection)
        return np.asarray(self.heights @ nearness + self.biases[:, None])

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        columns = np.array([place(self.encoder.inputs[index]) for index in self.inputs])
        projection = Layer(self.projection, np.zeros(self.projection.shape[1]))
        return Stored([RbfFeatures(columns, projection, self.centres, self.heights[candidate])], self.biases[candidate])

    def _nearness(self, points: Floats) -> Floats:
        return np.asarray(1 / (1 + cdist(self.centres, points)))


def _projection(x: Floats, emphasis: Floats) -> Floats:
    """(inputs, dimensions); projected rows lie `_SPREAD` from their mean, as a root mean square."""
    scales = emphasis / (x.std(axis=0) + 0.1)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(x * scales, rowvar=False)))
    floor = 0.01 * variances.mean() + 1e-9
    variances, directions = variances[-_MOST_DIMENSIONS:].clip(0), directions[:, -_MOST_DIMENSIONS:]
    stretch = (variances + floor) ** -_WHITENING
    return np.asarray(scales[:, None] * directions * stretch * _SPREAD / np.sqrt(variances @ stretch**2 + 1e-9))


def _draw_centres(problem: Problem, rng: Generator) -> Ints:
    is_rare = problem.data.is_positive == (problem.data.prior < 0.5)
    rare = rng.permutation(np.flatnonzero(is_rare))[: _CENTRES // 2]
    return np.append(rare, rng.permutation(np.flatnonzero(~is_rare))[: _CENTRES - len(rare)])


def _path(regression: Regression, base_logit: float) -> Floats:
    """(candidates, coefficients), each started from the last."""
    size = len(regression.terms) - 1
    path = [np.append(np.zeros(size), base_logit)]
    for variance in _VARIANCES:
        coefficients = path[-1]
        for _ in range(_STEPS):
            coefficients = regression.ridge_step(coefficients, np.append(np.full(size, 1 / variance), 1e-4))
        path.append(coefficients)
    return np.array(path[1:])
