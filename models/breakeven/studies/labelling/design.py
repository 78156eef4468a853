"""Bayesian experimental design: which labels would most reduce the variance of a model's log-odds, where it is costly.

The model's error is taken as a Gaussian process over the features, and a label as an observation of it with precision
p(1 - p). Rows are picked one at a time, each given those before it, so a row like an earlier one adds little.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats
from breakeven.model.form import Feature
from breakeven.training.preprocessing.axes import drop_missing

_MAX_FEATURES = 48
_MAX_CATEGORIES = 12
_MAX_DIMENSIONS = 120
_RBF_CENTRES = 160
# Of the Matérn 3/2 kernel, in a space where rows lie 1 from their mean.
_LENGTH_SCALE = 1.5
_MIN_EIGENVALUE = 1e-4
_INDICATOR_HEIGHT = 1.5
_BLOCK_ROWS = 10_000
# The share of its gain that a copy of an earlier pick keeps.
_DUPLICATE_NOVELTY = 1e-4


class ErrorBasis:
    """A finite basis for the model's error: a constant, slopes and RBF features, with standard normal coefficients.

    `rows` are a sample, in random order. Distances stretch the features of high `importances`.
    """

    def __init__(self, features: Sequence[Feature], rows: Floats, importances: Floats, rng: Generator) -> None:
        self._rows = rows
        self._features = features
        self._feature_indices = np.argsort(-importances, kind="stable")[:_MAX_FEATURES].tolist()
        self._emphasis = np.sqrt(importances / (importances.mean() + 1e-12) + 0.2)

        inputs = self._encode(rows)
        variances = inputs.var(axis=0)
        self._kept_inputs = np.argsort(-variances, kind="stable")[:_MAX_DIMENSIONS]
        self._means = inputs.mean(axis=0)
        self._scale = 1 / np.sqrt(variances[self._kept_inputs].sum() + 1e-6)

        # The Nyström approximation: kernels around some rows, whitened.
        centre_rows = rows[rng.permutation(len(rows))[:_RBF_CENTRES]]
        self._centres = np.unique(self.project(centre_rows), axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(self._kernel(self._centres))
        is_kept = eigenvalues > _MIN_EIGENVALUE
        self._whitening = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])

    def project(self, rows: Floats) -> Floats:
        """The rows as points, (rows, dimensions)."""
        return np.asarray((self._encode(rows) - self._means)[:, self._kept_inputs] * self._scale)

    def evaluate(self, points: Floats) -> Floats:
        """The value of each basis function at each point, (points, functions)."""
        return np.column_stack([np.ones(len(points)), points, self._kernel(points) @ self._whitening])

    def moments(self, rows: Floats, weights: Floats) -> Floats:
        """The weighted Gram matrix of the basis over these rows, (functions, functions)."""
        size = 1 + len(self._kept_inputs) + self._whitening.shape[1]
        total = np.zeros((size, size))
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            values = self.evaluate(self.project(rows[block])) * np.sqrt(weights[block, None])
            total += values.T @ values
        return total

    def random_spacing(self, count: int) -> float:
        """The mean distance from each of that many random rows, and at least 20, to the nearest other."""
        points = self.project(self._rows[: max(count, 20)])
        distances = np.sort(cdist(points[:200], points))
        # The nearest point is the row itself. Only a lone row has no second.
        return float(distances[:, :2].max(axis=1).mean())

    def _kernel(self, points: Floats) -> Floats:
        distances = np.sqrt(3) * cdist(points, self._centres) / _LENGTH_SCALE
        return np.asarray((1 + distances) * np.exp(-distances))

    def _encode(self, rows: Floats) -> Floats:
        """A column for each number, and an indicator for each missing value and each common category."""
        columns = []
        for index in self._feature_indices:
            reference = drop_missing(self._rows[:, index])
            values = rows[:, index]
            emphasis = self._emphasis[index]
            is_missing = np.isnan(values)
            indicators = [is_missing]
            if self._features[index].type == "category":
                categories, counts = np.unique(reference, return_counts=True)
                commonest = categories[np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]]
                indicators.extend(values == category for category in commonest)
            elif len(reference):
                columns.append(emphasis * np.where(is_missing, 0, _scale_robustly(values, reference)))
            columns.extend(np.where(indicator, _INDICATOR_HEIGHT * emphasis, 0.0) for indicator in indicators)
        return np.column_stack(columns)


def _scale_robustly(values: Floats, reference: Floats) -> Floats:
    """Brings values to about unit scale, with long tails drawn in. Ranks would spread out a crowd of near copies."""
    median = np.median(reference)
    spread = _one_if_zero(np.abs(reference - median).mean())

    def compress(x: Floats) -> Floats:
        return np.asarray(np.arcsinh((x.clip(reference.min(), reference.max()) - median) / spread))

    return np.asarray(compress(values) / _one_if_zero(compress(reference).std())).clip(-4, 4)


def _one_if_zero(scale: float) -> float:
    return 1.0 if scale == 0 else scale


class GreedyDesign:
    """Picks the rows whose labels most reduce the weighted posterior variance of the error.

    `information` is the moments of the labelled rows, weighted by their precisions. `stakes` is the moments of the rows
    to be decided, weighted by what uncertainty costs there.
    """

    def __init__(self, basis: ErrorBasis, information: Floats, stakes: Floats) -> None:
        self._basis = basis
        self._information = information
        self._stakes = stakes

    def pick(self, rows: Floats, precisions: Floats, preferences: Floats, size: int) -> Iterator[tuple[int, float]]:
        """Yields `size` row indices, best first, each with what its label adds to those before, times its preference.

        A row counts for less still if it lies nearer to an earlier pick than half of what random picks would.
        """
        points = self._basis.project(rows)
        squared_norms = np.square(points).sum(axis=1)
        values = self._basis.evaluate(points)
        covariance = np.linalg.inv(self._information + np.eye(len(self._stakes)))
        cross_covariances = values @ covariance
        variances = (cross_covariances * values).sum(axis=1)
        # For each row, its squared covariance with the rows to be decided, summed by their stakes.
        influence = (cross_covariances @ self._stakes * cross_covariances).sum(axis=1)
        squared_spacing = (self._basis.random_spacing(size) / 2) ** 2 + 1e-9
        novelty = np.ones(len(rows))
        for _ in range(size):
            gains = novelty * preferences * precisions * influence.clip(min=0) / (1 + precisions * variances)
            best = int(np.where(novelty > 0, gains, -1).argmax())
            yield best, float(gains[best])

            # The label takes the outer product of `update` off the covariance (Sherman and Morrison).
            update = covariance @ values[best] * np.sqrt(precisions[best] / (1 + precisions[best] * variances[best]))
            staked_update = self._stakes @ update
            row_updates = values @ update
            cross_terms = values @ (covariance @ staked_update)
            influence += row_updates * (row_updates * (update @ staked_update) - 2 * cross_terms)
            variances -= row_updates**2
            covariance -= np.outer(update, update)

            squared_distances = squared_norms + squared_norms[best] - 2 * points @ points[best]
            novelty = np.minimum(novelty, (squared_distances / squared_spacing).clip(min=_DUPLICATE_NOVELTY))
            novelty[best] = 0
