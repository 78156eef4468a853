"""Kernel logistic regression on RBF features: a row is scored by how near it lies to a few training rows.

The kernel is `1 / (1 + distance)`, in the Nyström approximation. Distance stretches the relevant inputs, and
partly undoes their correlation, so that ten copies of one measurement do not count ten times.
"""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer, RbfFeatures
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore
from breakeven.training.base_learners.logistic_loss import LogisticLoss
from breakeven.training.preprocessing.inputs import EncodedRows

_MAX_INPUTS = 32
_MAX_CENTRES = 160

# The projection into the space where distance is measured.
_MAX_COMPONENTS = 20
_RELEVANCE_POWER = 0.3
_STD_FLOOR = 0.1  # added to each input's standard deviation, so that a nearly constant one is not blown up
_WHITENING_POWER = 0.33  # 0.5 would whiten fully
_VARIANCE_FLOOR = 0.01  # added to each component's variance, as a share of their mean
_RMS_RADIUS = 0.7  # how far projected rows lie from their mean, as a root mean square

# The candidates: the prior variance of the Gaussian process.
_PRIOR_VARIANCES = (1.0, 4.0, 16.0, 64.0)
_INTERCEPT_PRECISION = 1e-4
_NEWTON_STEPS = 3
# Directions in which the centres' kernel matrix has a smaller eigenvalue are dropped.
_MIN_EIGENVALUE = 1e-3
_BLOCK_ROWS = 20_000


class RbfRegression:
    """A weighted sum of kernels round some training rows, the centres. It has a candidate for each prior variance."""

    def __init__(self, problem: BinaryProblem, rng: Generator) -> None:
        self._encoder = problem.encoder
        self._input_indices = problem.most_relevant(_MAX_INPUTS)
        inputs = problem.encoded.values[self._input_indices].T
        self._projection = _fit_projection(inputs, problem.relevance_scales(self._input_indices, _RELEVANCE_POWER))
        points = inputs @ self._projection
        self._centres = np.unique(points[_draw_centre_rows(problem, rng)], axis=0)
        basis = _nystroem_basis(self._kernel(self._centres))

        # The design matrix has the centred Nyström features, and a last row of ones for the intercept.
        design = np.ones((len(basis) + 1, len(points)), np.float32)
        nystroem_features = design[:-1]
        for start in range(0, len(points), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            nystroem_features[:, block] = basis @ self._kernel(points[block])
        feature_means = nystroem_features.mean(axis=1)
        nystroem_features -= feature_means[:, None]

        loss = LogisticLoss(design, problem.data.is_positive, problem.data.weights)
        coefficients = _fit_candidates(loss, problem.base_logit)
        slopes = coefficients[:, :-1]
        intercepts = coefficients[:, -1]
        self._centre_weights = slopes @ basis  # (candidates, centres)
        self._biases = intercepts - slopes @ feature_means - problem.base_logit

    def scores(self, encoded: EncodedRows) -> Floats:
        points = encoded.values[self._input_indices].T @ self._projection
        return np.asarray(self._centre_weights @ self._kernel(points) + self._biases[:, None])

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        columns = np.array([index_column(self._encoder.inputs[index]) for index in self._input_indices])
        projection = Layer(self._projection, np.zeros(self._projection.shape[1]))
        rbf_features = RbfFeatures(columns, projection, self._centres, self._centre_weights[candidate])
        return StoredScore([rbf_features], self._biases[candidate])

    def _kernel(self, points: Floats) -> Floats:
        """Returns the kernel of each centre with each projected row, (centres, rows)."""
        return np.asarray(1 / (1 + cdist(self._centres, points)))


def _fit_projection(inputs: Floats, relevance_scales: Floats) -> Floats:
    """Returns the matrix, (inputs, components), that maps rows to their partly whitened principal components."""
    scales = relevance_scales / (inputs.std(axis=0) + _STD_FLOOR)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(inputs * scales, rowvar=False)))
    variance_floor = _VARIANCE_FLOOR * variances.mean() + 1e-9
    # The eigenvalues come in ascending order, so the leading components are the last.
    variances = variances[-_MAX_COMPONENTS:].clip(0)
    directions = directions[:, -_MAX_COMPONENTS:]
    whitening = (variances + variance_floor) ** -_WHITENING_POWER
    rms_radius = np.sqrt(variances @ whitening**2 + 1e-9)
    return np.asarray(scales[:, None] * directions * whitening * _RMS_RADIUS / rms_radius)


def _draw_centre_rows(problem: BinaryProblem, rng: Generator) -> Ints:
    """Draws the rows that become centres, up to half of them from the rare class."""
    data = problem.data
    is_rare = data.is_positive if data.prior < 0.5 else ~data.is_positive
    rare_rows = rng.permutation(np.flatnonzero(is_rare))[: _MAX_CENTRES // 2]
    common_rows = rng.permutation(np.flatnonzero(~is_rare))[: _MAX_CENTRES - len(rare_rows)]
    return np.append(rare_rows, common_rows)


def _nystroem_basis(centre_kernel: Floats) -> Floats:
    """Returns the matrix, (features, centres), that turns a row's kernels into its Nyström features."""
    eigenvalues, eigenvectors = np.linalg.eigh(centre_kernel)
    is_kept = eigenvalues > _MIN_EIGENVALUE
    return np.asarray(eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T


def _fit_candidates(loss: LogisticLoss, base_logit: float) -> Floats:
    """Fits the coefficients under each prior variance, starting from the last. Returns (candidates, coefficients)."""
    n_features = loss.n_coefficients - 1
    coefficients = np.append(np.zeros(n_features), base_logit)
    candidates = []
    for variance in _PRIOR_VARIANCES:
        precisions = np.append(np.full(n_features, 1 / variance), _INTERCEPT_PRECISION)
        for _ in range(_NEWTON_STEPS):
            coefficients = loss.ridge_step(coefficients, precisions)
        candidates.append(coefficients)
    return np.array(candidates)
