"""Kernel logistic regression on RBF features: a row is scored by how near it lies to a few points, the centres.

The kernel is `1 / (1 + distance)`, in the Nyström approximation. Distance stretches the relevant inputs, and
partly undoes their correlation, so that ten copies of one measurement do not count ten times.

The centres are stored with the model, and the projection can be undone. So they are never training rows, but random
draws from a Gaussian mixture that is fitted to each class.

No sum of kernels is monotone. So a monotone input takes no part in the distance, and has a slope of its own instead.
"""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Flags, Floats
from breakeven.model.form import BaseLearner, Layer, Network, SyntheticRbfFeatures
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore
from breakeven.training.base_learners.logistic_loss import LogisticLoss
from breakeven.training.preprocessing.inputs import EncodedRows

_MAX_INPUTS = 32
_CENTRES_PER_CLASS = 80

# The mixture of each class, from which its centres are drawn.
_MAX_CLUSTERS = 8
_MIN_CLUSTER_ROWS = 20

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
    """A weighted sum of kernels round synthetic centres. It has a candidate for each prior variance."""

    def __init__(self, problem: BinaryProblem, rng: Generator) -> None:
        self._encoder = problem.encoder
        self._input_indices = problem.most_relevant(_MAX_INPUTS)
        inputs = problem.encoded.values[self._input_indices].T
        directions = problem.directions[self._input_indices]
        scales = problem.relevance_scales(self._input_indices, _RELEVANCE_POWER)
        self._projection = _fit_projection(inputs, np.where(directions == 0, scales, 0.0))
        self._monotone_indices = self._input_indices[directions != 0]
        signs = directions[directions != 0]
        points = inputs @ self._projection
        self._centres = _draw_centres(points, problem.data.is_positive, rng)
        basis = _nystroem_basis(self._kernel(self._centres))

        # The design matrix has the centred Nyström features, the monotone inputs, and ones for the intercept.
        design = np.ones((len(basis) + len(signs) + 1, len(points)), np.float32)
        nystroem_features = design[: len(basis)]
        monotone_rows = slice(len(basis), -1)
        design[monotone_rows] = signs[:, None] * problem.encoded.values[self._monotone_indices]
        for start in range(0, len(points), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            nystroem_features[:, block] = basis @ self._kernel(points[block])
        feature_means = nystroem_features.mean(axis=1)
        nystroem_features -= feature_means[:, None]

        loss = LogisticLoss(design, problem.data.is_positive, problem.data.weights)
        coefficients = _fit_candidates(loss, np.eye(len(design))[monotone_rows], problem.base_logit)
        self._monotone_slopes = signs * coefficients[:, monotone_rows].clip(0)  # (candidates, monotone inputs)
        slopes = coefficients[:, : len(basis)]
        intercepts = coefficients[:, -1]
        self._centre_weights = slopes @ basis  # (candidates, centres)
        self._biases = intercepts - slopes @ feature_means - problem.base_logit

    def scores(self, encoded: EncodedRows) -> Floats:
        points = encoded.values[self._input_indices].T @ self._projection
        monotone_part = self._monotone_slopes @ encoded.values[self._monotone_indices]
        return np.asarray(self._centre_weights @ self._kernel(points) + monotone_part + self._biases[:, None])

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        columns = np.array([index_column(self._encoder.inputs[index]) for index in self._input_indices])
        projection = Layer(self._projection, np.zeros(self._projection.shape[1]))
        learners: list[BaseLearner] = [
            SyntheticRbfFeatures(columns, projection, self._centres, self._centre_weights[candidate])
        ]
        if len(self._monotone_indices):
            columns = np.array([index_column(self._encoder.inputs[index]) for index in self._monotone_indices])
            learners.append(Network(columns, (Layer(self._monotone_slopes[candidate][:, None], np.zeros(1)),)))
        return StoredScore(learners, self._biases[candidate])

    def _kernel(self, points: Floats) -> Floats:
        """Returns the kernel of each centre with each projected row, (centres, rows)."""
        return np.asarray(1 / (1 + cdist(self._centres, points)))


def _fit_projection(inputs: Floats, relevance_scales: Floats) -> Floats:
    """Returns the matrix, (inputs, components), that maps rows to their partly whitened principal components."""
    scales = relevance_scales / (inputs.std(axis=0) + _STD_FLOOR)
    variances, directions = np.linalg.eigh(_covariance(inputs * scales))
    variance_floor = _VARIANCE_FLOOR * variances.mean() + 1e-9
    # The eigenvalues come in ascending order, so the leading components are the last.
    variances = variances[-_MAX_COMPONENTS:].clip(0)
    directions = directions[:, -_MAX_COMPONENTS:]
    whitening = (variances + variance_floor) ** -_WHITENING_POWER
    rms_radius = np.sqrt(variances @ whitening**2 + 1e-9)
    return np.asarray(scales[:, None] * directions * whitening * _RMS_RADIUS / rms_radius)


def _draw_centres(points: Floats, is_positive: Flags, rng: Generator) -> Floats:
    """Draws the centres, (centres, components), equally many for each class.

    Each is a cluster's mean plus normal noise. All clusters share one covariance, since a cluster's own could point
    at a single row that lies apart from the rest. A class too small for a cluster takes the clusters of all rows.
    """
    means = []
    residuals = []
    for is_in_class in (is_positive, ~is_positive):
        class_points = points[is_in_class] if is_in_class.sum() >= _MIN_CLUSTER_ROWS else points
        clusters = _split_into_clusters(class_points, _MAX_CLUSTERS)
        cluster_means = np.array([cluster.mean(axis=0) for cluster in clusters])
        means.append(cluster_means[np.arange(_CENTRES_PER_CLASS) % len(clusters)])
        residuals += [cluster - mean for cluster, mean in zip(clusters, cluster_means, strict=True)]
    covariance = _covariance(np.vstack(residuals))
    noise = rng.multivariate_normal(np.zeros(len(covariance)), covariance, 2 * _CENTRES_PER_CLASS, method="eigh")
    return np.asarray(np.vstack(means) + noise)


def _split_into_clusters(points: Floats, max_clusters: int) -> list[Floats]:
    """Halves the points again and again across their first principal component. Unlike k-means, it isolates none."""
    if max_clusters < 2 or len(points) < 2 * _MIN_CLUSTER_ROWS:
        return [points]
    _, directions = np.linalg.eigh(_covariance(points))
    order = np.argsort(points @ directions[:, -1], kind="stable")
    clusters = []
    for half in np.array_split(order, 2):
        clusters += _split_into_clusters(points[half], max_clusters // 2)
    return clusters


def _covariance(points: Floats) -> Floats:
    """Returns the covariance matrix of `points`, (rows, dimensions), also if there is only one dimension."""
    return np.atleast_2d(np.cov(points, rowvar=False))


def _nystroem_basis(centre_kernel: Floats) -> Floats:
    """Returns the matrix, (features, centres), that turns a row's kernels into its Nyström features."""
    eigenvalues, eigenvectors = np.linalg.eigh(centre_kernel)
    is_kept = eigenvalues > _MIN_EIGENVALUE
    return np.asarray(eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T


def _fit_candidates(loss: LogisticLoss, constraints: Floats, base_logit: float) -> Floats:
    """Fits the coefficients under each prior variance, starting from the last. Returns (candidates, coefficients)."""
    n_features = loss.n_coefficients - 1
    coefficients = np.append(np.zeros(n_features), base_logit)
    candidates = []
    for variance in _PRIOR_VARIANCES:
        precisions = np.append(np.full(n_features, 1 / variance), _INTERCEPT_PRECISION)
        for _ in range(_NEWTON_STEPS):
            coefficients = loss.ridge_step(coefficients, precisions, constraints)
        candidates.append(coefficients)
    return np.array(candidates)
