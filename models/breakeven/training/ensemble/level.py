"""Forecasts the level of the log-odds for the rows that come after a table, from how it moved within the table.

The level is taken to be a constant, plus a steady trend, a random walk and a passing effect of each period. How large
each of the three is, if it is there at all, is weighed by how well that explains the periods' rates.
"""

from itertools import product

import numpy as np
from scipy.special import expit, softmax

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.training.ensemble.fit_result import FitResult
from breakeven.training.validation.folds import number_periods
from breakeven.training.validation.sample import TrainingSample

_PERIODS = 12
_MIN_RARE_ROWS_PER_PERIOD = 4
# Standard deviations in log-odds, each with its prior chance. Those of the trend and the walk are over the whole span.
_TRENDS = {0.0: 0.85, 0.6: 0.15}
_WALKS = {0.0: 0.9, 0.5: 0.07, 1.5: 0.03}
_PASSING_EFFECTS = {0.0: 0.55, 0.15: 0.15, 0.3: 0.15, 0.7: 0.15}
# The variance of the constant, and of the prior that keeps a period with no positives finite.
_WIDE_VARIANCE = 4.0
_NEWTON_STEPS = 12
# A smaller shift is within the error of any level, and would only set the model apart from its evidence.
_MIN_SHIFT = 0.05


def level_for_later_rows(fit_result: FitResult, sample: TrainingSample) -> Floats:
    """Returns what to add to each class's logit so that a fit suits the rows after its sample. It is 0 with no time."""
    if sample.times is None:
        return np.zeros(sample.n_classes)
    is_used = fit_result.calibrated_on
    logits = fit_result.stacked_logits
    if logits is None:
        logits = fit_result.reference_logits(sample.rows[is_used])
    shift = forecast_level_shift(logits, sample.codes[is_used], sample.weights[is_used], sample.times[is_used])
    return np.where(np.abs(shift) < _MIN_SHIFT, 0.0, shift)


def forecast_level_shift(logits: Floats, codes: Ints, weights: Floats, times: Floats) -> Floats:
    """Returns what to add to `logits`, (rows, classes), which are right on average, to suit the end of `times`."""
    shift = np.zeros(logits.shape[1])
    for code in range(1, logits.shape[1]):
        is_used = (codes == 0) | (codes == code)
        log_odds = logits[is_used, code] - logits[is_used, 0]
        shift[code] = _forecast(log_odds, codes[is_used] == code, weights[is_used], times[is_used])
    return shift


def _forecast(log_odds: Floats, is_positive: Flags, weights: Floats, times: Floats) -> float:
    rare_rows = min(is_positive.sum(), (~is_positive).sum())
    periods = number_periods(times, int(np.clip(rare_rows // _MIN_RARE_ROWS_PER_PERIOD, 1, _PERIODS)))
    if periods.max() < 2:
        return 0.0
    levels, variances = _measure_levels(log_odds, is_positive, weights, periods)
    sizes = np.bincount(periods)
    # Each period's middle, as a share of the rows, and then the end.
    positions = np.append((sizes.cumsum() - sizes / 2) / sizes.sum(), 1.0)

    log_posteriors = []
    forecasts = []
    for trend, walk, passing in product(_TRENDS, _WALKS, _PASSING_EFFECTS):
        lasting = _WIDE_VARIANCE + trend**2 * np.outer(positions - 0.5, positions - 0.5)
        lasting += walk**2 * np.minimum.outer(positions, positions)
        covariance = lasting[:-1, :-1] + np.diag(variances + passing**2)
        solved = np.linalg.solve(covariance, levels)
        log_likelihood = -(levels @ solved + np.linalg.slogdet(covariance)[1]) / 2
        log_posteriors.append(log_likelihood + np.log(_TRENDS[trend] * _WALKS[walk] * _PASSING_EFFECTS[passing]))
        smoothed = lasting[:, :-1] @ solved
        # The rows' average is one of rates, and not of log-odds.
        forecasts.append(smoothed[-1] - np.log(np.average(np.exp(smoothed[:-1]), weights=1 / variances)))
    return float(softmax(log_posteriors) @ forecasts)


def _measure_levels(log_odds: Floats, is_positive: Flags, weights: Floats, periods: Ints) -> tuple[Floats, Floats]:
    """Returns what would have to be added to the log-odds in each period, and the variance of that estimate."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(periods, weights * values), np.float64)

    levels = np.zeros(periods.max() + 1)
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(log_odds + levels[periods])
        gradients = total(is_positive - probabilities) - levels / _WIDE_VARIANCE
        levels += (gradients / (total(probabilities * (1 - probabilities)) + 1 / _WIDE_VARIANCE)).clip(-1, 1)
    spreads = expit(log_odds) * expit(-log_odds) + 1e-12
    return levels, total(weights * spreads) / total(spreads) ** 2
