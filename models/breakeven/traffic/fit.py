"""How well a mixture of the two classes explains new scores, at every prior."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import (
    NEGATIVE,
    POSITIVE,
    STEPS,
    ReferenceDistribution,
    mixing_weights,
    step_covariance,
)

# The grid of priors on which a fit is given. The least squares are solved at some of them, and interpolated between.
GRID_LOG_ODDS = np.linspace(-14, 14, 2801)
GRID_PRIORS = 1 / (1 + np.exp(-GRID_LOG_ODDS))
_SOLVE_EVERY = 25
_SOLVED_PRIORS = GRID_PRIORS[::_SOLVE_EVERY]

_MAX_FLOOR_RECORDS = 1e6  # past these the variance floor would sink into rounding, and a covariance could be singular
_STUDENT_DEGREES_OF_FREEDOM = 12
_CHI_SQUARED_DEGREES_OF_FREEDOM = STEPS - 1  # one goes to fitting the prior
_REWEIGHTING_ROUNDS = 4
_TINY = 1e-30  # keeps a divisor above 0 where the classes score alike


@dataclass(frozen=True)
class Baseline:
    """Earlier scores from the same model, at a prior that is taken as known. Against these, the refit's gap cancels."""

    scores: Histogram
    prior: float


class _Mixture(NamedTuple):
    """What the step means of new scores are compared with, at each of the solved priors."""

    class_means: Floats  # (classes, steps)
    traffic_covariance: Floats  # (priors, steps, steps): the error that more records would remove
    reference_covariance: Floats  # (priors, steps, steps): the error that they would not


class MixtureFit:
    """Generalised least squares of the scores' step means, against the held-out rows or against a `baseline`.

    The residual at each prior has a part that another prior would close, which gives `z_scores`, one for each of
    `GRID_PRIORS`. No prior would close the rest, which gives `p_value`, of a chi-squared test of goodness of fit.
    """

    def __init__(self, scores: Histogram, reference: ReferenceDistribution, baseline: Baseline | None = None) -> None:
        if baseline is None:
            mixture = _mixture_of_held_out_rows(scores.total, reference)
        else:
            mixture = _mixture_of_baseline(scores.total, reference, baseline)
        residuals = reference.steps @ scores.shares - mixing_weights(_SOLVED_PRIORS) @ mixture.class_means
        class_difference = mixture.class_means[POSITIVE] - mixture.class_means[NEGATIVE]
        covariances = mixture.traffic_covariance + mixture.reference_covariance
        inverse_covariances = np.asarray(np.linalg.inv(covariances), np.float64)

        step_weights = inverse_covariances @ reference.contrast
        inverse_standard_errors = np.sqrt(step_weights @ reference.contrast + _TINY)
        prior_corrections = np.vecdot(step_weights, residuals) / inverse_standard_errors**2
        self._inverse_standard_errors = _interpolate_to_grid(inverse_standard_errors)
        self.z_scores = _interpolate_to_grid(prior_corrections) * self._inverse_standard_errors

        traffic_variances = np.einsum("pi,pij,pj->p", step_weights, mixture.traffic_covariance, step_weights)
        sensitivities = np.abs(step_weights @ class_difference) + _TINY
        self._traffic_standard_errors = _interpolate_to_grid(np.sqrt(traffic_variances) / sensitivities)

        self.p_value = _chi_squared_p_value(_min_chi_squared(residuals, inverse_covariances, class_difference))

    def z_score_at(self, prior: float) -> float:
        """How many standard errors the scores lie above what `prior` would give."""
        return float(np.interp(prior, GRID_PRIORS, self.z_scores))

    def standard_error_at(self, prior: float) -> float:
        """The standard error of the estimated prior, if `prior` is the true one."""
        return 1 / float(np.interp(prior, GRID_PRIORS, self._inverse_standard_errors))

    def traffic_standard_error_at(self, prior: float) -> float:
        """The part of that standard error that more records would remove."""
        return float(np.interp(prior, GRID_PRIORS, self._traffic_standard_errors))

    def interval(self, standard_errors: float) -> tuple[float, float]:
        """The range of priors that fit within so many standard errors of the best one.

        It is measured from the best one, and not from a perfect fit, so that it keeps a width at the boundary.
        """
        chi_squared = np.square(self.z_scores)
        accepted = np.flatnonzero(chi_squared <= chi_squared.min() + standard_errors**2)
        # It ends at the nearest rejected prior on each side, or at 0 or 1 where there is none.
        below = accepted[0] - 1
        above = accepted[-1] + 1
        low = float(GRID_PRIORS[below]) if below >= 0 else 0.0
        high = float(GRID_PRIORS[above]) if above < len(GRID_PRIORS) else 1.0
        return low, high

    def likelihood(self) -> Floats:
        """The likelihood of each of `GRID_PRIORS`, up to a factor.

        Its tails are those of Student's t, as the refit's gap is judged from a few folds.
        """
        degrees = _STUDENT_DEGREES_OF_FREEDOM
        density = (1 + np.square(self.z_scores) / degrees) ** (-(degrees + 1) / 2)
        return np.asarray(self._inverse_standard_errors * density)


def collinearity_p_value(
    scores: Histogram, first: Histogram, second: Histogram, reference: ReferenceDistribution
) -> float:
    """Tests whether the step means of `scores` lie on the line through those of `first` and `second`.

    They do if the three differ only in their prior. This p-value owes nothing to the labelled rows.
    """
    covariances = []
    for histogram in (scores, first, second):
        record_covariance = step_covariance(reference.steps, histogram.shares)
        covariances.append(_covariance_of_mean(record_covariance, histogram.total))
    origin = reference.steps @ first.shares
    offset = reference.steps @ scores.shares - origin
    direction = reference.steps @ second.shares - origin

    # The residual's covariance depends on the position along the line, so the least squares are reweighted in turn.
    position = 0.0
    for _ in range(_REWEIGHTING_ROUNDS):
        coefficients = [1, 1 - position, position]  # of the three means in the residual, but for their signs
        inverse_covariance = np.linalg.inv(np.tensordot(np.square(coefficients), np.array(covariances), 1))
        weighted_direction = direction @ inverse_covariance
        position = float(weighted_direction @ offset / (weighted_direction @ direction + _TINY))
    residual = offset - position * direction
    return _chi_squared_p_value(float(residual @ inverse_covariance @ residual))


def _mixture_of_held_out_rows(records: float, reference: ReferenceDistribution) -> _Mixture:
    return _Mixture(
        class_means=reference.step_means,
        traffic_covariance=_covariance_of_mean(reference.record_covariance(_SOLVED_PRIORS), records),
        reference_covariance=reference.error_covariance(mixing_weights(_SOLVED_PRIORS)),
    )


def _mixture_of_baseline(records: float, reference: ReferenceDistribution, baseline: Baseline) -> _Mixture:
    """The mixture in which the baseline's scores, less their positives, stand in for the held-out negatives."""
    positive_means = reference.step_means[POSITIVE]
    baseline_means = reference.steps @ baseline.scores.shares
    negative_means = (baseline_means - baseline.prior * positive_means) / (1 - baseline.prior)

    # At each prior, the mixture is so much of the baseline, and for the rest the held-out positives.
    baseline_weights = (1 - _SOLVED_PRIORS) / (1 - baseline.prior)
    held_out_weights = np.zeros((len(_SOLVED_PRIORS), 2))
    held_out_weights[:, POSITIVE] = 1 - baseline_weights

    of_new_records = _covariance_of_mean(reference.record_covariance(_SOLVED_PRIORS), records)
    of_baseline = _covariance_of_mean(reference.record_covariance(np.array([baseline.prior])), baseline.scores.total)
    return _Mixture(
        class_means=np.array([negative_means, positive_means]),
        traffic_covariance=of_new_records + np.square(baseline_weights)[:, None, None] * of_baseline,
        reference_covariance=reference.error_covariance(held_out_weights),
    )


def _covariance_of_mean(record_covariance: Floats, records: float) -> Floats:
    """The covariance of the step means of so many records, with a floor under each variance.

    The floor is what one record could do, so that a step with few records beyond it is not taken as normal.
    """
    floor = np.eye(STEPS) / (2 * min(records, _MAX_FLOOR_RECORDS)) ** 2
    return np.asarray(record_covariance / records + floor)


def _interpolate_to_grid(values_at_solved_priors: Floats) -> Floats:
    return np.asarray(np.interp(GRID_PRIORS, _SOLVED_PRIORS, values_at_solved_priors))


def _min_chi_squared(residuals: Floats, inverse_covariances: Floats, class_difference: Floats) -> float:
    """Chi-squared at the prior that is the best fit under its own covariance."""
    step_weights = inverse_covariances @ class_difference
    corrections = np.vecdot(step_weights, residuals) / (step_weights @ class_difference + _TINY)
    best_priors = np.clip(_SOLVED_PRIORS + corrections, 0, 1)

    # That fixed point is where the best prior first stops being above the one whose covariance was used.
    past_fixed_point = np.flatnonzero(best_priors <= _SOLVED_PRIORS)
    index = past_fixed_point[0] if len(past_fixed_point) > 0 else len(_SOLVED_PRIORS) - 1
    residual = residuals[index] - (best_priors[index] - _SOLVED_PRIORS[index]) * class_difference
    return float(residual @ inverse_covariances[index] @ residual)


def _chi_squared_p_value(chi_squared: float) -> float:
    """The upper tail of the chi-squared distribution, in its closed form for even degrees of freedom."""
    half = chi_squared / 2
    series = sum(half**k / math.factorial(k) for k in range(_CHI_SQUARED_DEGREES_OF_FREEDOM // 2))
    return math.exp(-half) * series
