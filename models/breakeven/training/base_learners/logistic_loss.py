"""The log loss of a logistic regression, and Newton's method on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from breakeven._base.arrays import Flags, Floats

# The Hessian is summed over blocks of this many rows, so that no second copy of the design matrix is made.
_BLOCK_ROWS = 4096
_MIN_CURVATURE = 1e-9
_MAX_HALVINGS = 12
# A step may raise the objective by this much, which allows for rounding.
_LINE_SEARCH_SLACK = 1e-3
_MAX_NNLS_STEPS = 100  # for each constraint


def log_losses(logits: Floats, is_positive: Flags) -> Floats:
    """Returns each row's log loss, by a formula that cannot overflow. The mask `is_positive` counts as 0 or 1."""
    return np.asarray(np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - is_positive * logits)


class LogisticLoss:
    """The weighted, summed log loss of a linear model, as a function of its coefficients.

    The `design` matrix is (coefficients, rows), and may be float32 for speed.
    """

    def __init__(self, design: NDArray[np.floating[Any]], is_positive: Flags, weights: Floats) -> None:
        self._design = design
        self._is_positive = is_positive
        self._weights = weights
        self.n_coefficients = len(design)

    def quadratic_approximation(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Returns H and b such that, near `coefficients`, the loss is `c @ H @ c / 2 - b @ c` plus a constant."""
        dtype = self._design.dtype
        probabilities = expit(self._logits(coefficients))
        curvatures = self._weights * (probabilities * (1 - probabilities) + _MIN_CURVATURE)
        root_curvatures = np.sqrt(curvatures).astype(dtype)
        hessian = np.zeros((self.n_coefficients, self.n_coefficients))
        for start in range(0, len(probabilities), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = self._design[:, rows] * root_curvatures[rows]
            hessian += block @ block.T
        # The diagonal is raised by more than float32's rounding, so that the matrix stays positive definite.
        hessian[np.diag_indices_from(hessian)] *= 1 + 100 * np.finfo(dtype).eps
        residuals = (self._weights * (self._is_positive - probabilities)).astype(dtype)
        return hessian, hessian @ coefficients + self._design @ residuals

    def line_search(self, start: Floats, goal: Floats, penalty: Callable[[Floats], float]) -> Floats:
        """Backtracks: returns the first of `goal`, halfway there, and so on, that is no worse than `start`."""
        limit = self._loss(start) + penalty(start) + _LINE_SEARCH_SLACK
        for halvings in range(_MAX_HALVINGS):
            coefficients: Floats = start + (goal - start) / 2**halvings
            if self._loss(coefficients) + penalty(coefficients) <= limit:
                return coefficients
        return start

    def ridge_step(self, coefficients: Floats, precisions: Floats, constraints: Floats | None = None) -> Floats:
        """Takes one Newton step under independent normal priors with mean 0 and these `precisions`.

        `constraints` are as in `minimise_quadratic`.
        """
        hessian, linear_term = self.quadratic_approximation(coefficients)
        goal = minimise_quadratic(hessian + np.diag(precisions), linear_term, constraints)
        return self.line_search(coefficients, goal, ridge_penalty(precisions))

    def _logits(self, coefficients: Floats) -> Floats:
        return np.asarray(coefficients.astype(self._design.dtype) @ self._design, np.float64)

    def _loss(self, coefficients: Floats) -> float:
        return float(self._weights @ log_losses(self._logits(coefficients), self._is_positive))


def minimise_quadratic(hessian: Floats, linear_term: Floats, constraints: Floats | None = None) -> Floats:
    """Returns the c that minimises `c @ hessian @ c / 2 - linear_term @ c`, subject to `constraints @ c >= 0`.

    The dual problem, in the constraints' multipliers, is one of non-negative least squares.
    """
    factor = cholesky(hessian)
    if constraints is not None and len(constraints):
        whitened = solve_triangular(factor, np.column_stack([constraints.T, linear_term]), trans="T")
        multipliers, _residual = nnls(whitened[:, :-1], -whitened[:, -1], maxiter=_MAX_NNLS_STEPS * len(constraints))
        linear_term = linear_term + multipliers @ constraints
    return np.asarray(cho_solve((factor, False), linear_term))


def ridge_penalty(precisions: Floats) -> Callable[[Floats], float]:
    """Returns the penalty on coefficients that have independent normal priors with mean 0 and these `precisions`."""
    return lambda coefficients: float(precisions @ coefficients**2) / 2


_MAX_NEWTON_STEPS = 30
_NEWTON_TOLERANCE = 1e-6


# The solver needs a lower bound for every coefficient. This one is too low to matter.
_MIN_BIAS = -100.0


def fit_bounded_logistic(
    scores: Floats, is_positive: Flags, weights: Floats, *, centre: Floats, precision: Floats, floors: Floats
) -> tuple[Floats, float]:
    """Fits a logistic regression on `scores`, (scores, rows), and returns its coefficients and its bias.

    The coefficients are at least `floors`, and have a normal prior with mean `centre` and the matrix `precision`.
    The bias is free. `weights` are the rows'.
    """
    score_means = np.average(scores, axis=1, weights=weights)
    design = np.vstack([scores - score_means[:, None], np.ones(len(weights))])
    loss = LogisticLoss(design, is_positive, weights)
    base_logit = logit(np.average(is_positive, weights=weights))

    # From here on the bias is the last coefficient. A tiny ridge keeps the precision positive definite.
    prior_mean = np.append(centre, base_logit)
    prior_precision = np.pad(precision, (0, 1)) + 1e-9 * np.eye(len(prior_mean))
    lower_bounds = np.append(floors, _MIN_BIAS)

    def penalty(coefficients: Floats) -> float:
        deviation = coefficients - prior_mean
        return float(deviation @ prior_precision @ deviation / 2)

    coefficients = np.append(lower_bounds[:-1].clip(0), base_logit)
    for _ in range(_MAX_NEWTON_STEPS):
        # With a Cholesky factor, the bounded Newton step is a problem of non-negative least squares.
        hessian, linear_term = loss.quadratic_approximation(coefficients)
        factor = cholesky(hessian + prior_precision)
        right_side = solve_triangular(factor, linear_term + prior_precision @ prior_mean, trans="T")
        above_bounds, _residual = nnls(factor, right_side - factor @ lower_bounds)
        previous = coefficients
        coefficients = loss.line_search(coefficients, lower_bounds + above_bounds, penalty)
        if np.abs(coefficients - previous).max() < _NEWTON_TOLERANCE:
            break
    slopes = coefficients[:-1]
    return slopes, float(coefficients[-1] - score_means @ slopes)
