"""Temperature scaling with a bias for each class, which calibrates the logits of more than two classes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from breakeven._base.arrays import Floats, Ints

# The biases are all but free. This keeps that of a class finite where a fold has none of its rows.
_BIAS_PRECISION = 1e-4


class TemperatureScaling(NamedTuple):
    """One slope for all logits, and a bias for each class, of which the first is 0.

    Rows keep their order by the odds of any class against any other.
    """

    slope: float
    bias: Floats

    def logits(self, model_logits: Floats) -> Floats:
        return self.slope * model_logits + self.bias


def fit_temperature(logits: Floats, codes: Ints, weights: Floats, *, min_slope: float) -> TemperatureScaling:
    """Fits the scaling to `logits`, (rows, classes), with a standard normal prior that draws its slope towards 1."""
    class_count = logits.shape[1]
    is_label = np.eye(class_count)[codes]
    means = np.average(logits, axis=0, weights=weights)
    centred = logits - means  # which keeps the slope and the biases from pulling against each other
    precision = np.append(1.0, np.full(class_count, _BIAS_PRECISION))
    prior_mean = np.append(1.0, np.zeros(class_count))

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(coefficients[0] * centred + coefficients[1:], axis=1)
        residuals = weights[:, None] * (np.exp(log_probabilities) - is_label)
        deviation = coefficients - prior_mean
        loss = precision @ deviation**2 / 2 - weights @ (is_label * log_probabilities).sum(axis=1)
        gradient = precision * deviation + np.append((residuals * centred).sum(), residuals.sum(axis=0))
        return float(loss), gradient

    bounds = [(min_slope, None)] + [(None, None)] * class_count
    fitted = minimize(loss_and_gradient, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    bias = fitted[1:] - fitted[0] * means
    return TemperatureScaling(float(fitted[0]), bias - bias[0])
