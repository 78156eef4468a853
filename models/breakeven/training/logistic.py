"""The log loss, and Newton's method on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from breakeven._base.arrays import Flags, Floats

_BLOCK_ROWS = 4096


def log_losses(logits: Floats, is_positive: Flags) -> Floats:
    return np.asarray(np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - is_positive * logits)


class Regression:
    """Weighted logistic regression on `terms` (terms, rows), which may be float32 for speed."""

    def __init__(self, terms: NDArray[np.floating[Any]], is_positive: Flags, weights: Floats) -> None:
        self.terms, self.is_positive, self.weights = terms, is_positive, weights

    def logits(self, coefficients: Floats) -> Floats:
        return np.asarray(coefficients.astype(self.terms.dtype) @ self.terms, np.float64)

    def quadratic(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """H and b such that, near `coefficients`, the summed loss is `c @ H @ c / 2 - b @ c` plus a constant."""
        p = expit(self.logits(coefficients))
        roots = np.sqrt(self.weights * (p * (1 - p) + 1e-9)).astype(self.terms.dtype)
        hessian = np.zeros((len(self.terms), len(self.terms)))
        for start in range(0, len(p), _BLOCK_ROWS):
            block = self.terms[:, start : start + _BLOCK_ROWS] * roots[start : start + _BLOCK_ROWS]
            hessian += block @ block.T
        # More than float32's rounding, so that the matrix stays positive definite.
        hessian[np.diag_indices_from(hessian)] *= 1 + 100 * np.finfo(self.terms.dtype).eps
        residuals = (self.weights * (self.is_positive - p)).astype(self.terms.dtype)
        return hessian, hessian @ coefficients + self.terms @ residuals

    def towards(self, start: Floats, goal: Floats, penalty: Callable[[Floats], float]) -> Floats:
        """The first of `goal`, halfway there, and so on, that is no worse than `start`."""

        def objective(coefficients: Floats) -> float:
            return float(self.weights @ log_losses(self.logits(coefficients), self.is_positive)) + penalty(coefficients)

        limit = objective(start) + 1e-3
        steps = (start + (goal - start) / 2**halvings for halvings in range(12))
        return next((step for step in steps if objective(step) <= limit), start)

    def ridge_step(self, coefficients: Floats, precisions: Floats) -> Floats:
        hessian, pull = self.quadratic(coefficients)
        goal = cho_solve(cho_factor(hessian + np.diag(precisions)), pull)
        return self.towards(coefficients, goal, lambda c: float(precisions @ c**2) / 2)
