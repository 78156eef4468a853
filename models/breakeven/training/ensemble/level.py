"""Forecasts the level of the log-odds for the rows that come after a table, from how it moved within the table.

The level is taken to be a constant, plus a steady trend, a random walk and a passing effect of each period. How large
each of the three is, if it is there at all, is weighed by how well that explains the periods' rates.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, logit, softmax

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.training.ensemble.fit_result import FitResult
from breakeven.training.validation.folds import number_periods
from breakeven.training.validation.sample import TrainingSample

_PERIODS = 16
_MIN_RARE_ROWS_PER_PERIOD = 4
# Standard deviations in log-odds, each with its prior chance. Those of the trend and the walk are over the whole span.
_TRENDS = {0.0: 0.85, 0.6: 0.15}
_WALKS = {0.0: 0.9, 0.5: 0.07, 1.5: 0.03}
_PASSING_EFFECTS = {0.0: 0.55, 0.15: 0.15, 0.3: 0.15, 0.7: 0.15}
# The trends to weigh once the level is known to have moved.
_SURE_TRENDS = {1.0: 1.0}
# The variance of the constant, and of the prior that keeps a period with no positives finite.
_WIDE_VARIANCE = 4.0
_NEWTON_STEPS = 12
# A smaller shift is within the error of any level, and would only set the model apart from its evidence.
_MIN_SHIFT = 0.05


@dataclass(frozen=True)
class _Rows:
    """Rows of one class and of the first, which is not positive."""

    is_positive: Flags
    weights: Floats
    times: Floats

    def take(self, mask: Flags) -> "_Rows":
        return _Rows(self.is_positive[mask], self.weights[mask], self.times[mask])


def level_for_later_rows(fit_result: FitResult, sample: TrainingSample) -> Floats:
    """Returns what to add to each class's logit so that a fit suits the rows after its sample. It is 0 with no time.

    It is as much as both the rate and the fit's errors have moved. The rate alone would count again what the features
    explain, and the errors alone would take the differences between the folds' models for a change in the world.
    """
    shifts = np.zeros(sample.n_classes)
    if sample.times is None:
        return shifts
    is_calibrated = fit_result.calibrated_on
    logits = fit_result.stacked_logits
    if logits is None:
        logits = fit_result.reference_logits(sample.rows[is_calibrated])
    for code in range(1, sample.n_classes):
        is_used = np.isin(sample.codes, (0, code)) & ~sample.labels.is_chosen
        every_row = _Rows(sample.codes == code, sample.weights, sample.times)
        rows = every_row.take(is_used)
        constant = np.full(len(rows.times), logit(np.average(rows.is_positive, weights=rows.weights)))
        by_rate = _forecast(rows, constant, is_calibrated[is_used], _TRENDS)
        log_odds = (logits[:, code] - logits[:, 0])[is_used[is_calibrated]]
        by_errors = _forecast(every_row.take(is_used & is_calibrated), log_odds, True, _SURE_TRENDS)
        shifts[code] = np.median([by_rate, by_errors, 0])
    return np.where(np.abs(shifts) < _MIN_SHIFT, 0.0, shifts)


def _forecast(rows: _Rows, log_odds: Floats, is_reference: Flags | bool, trends: dict[float, float]) -> float:
    """Returns how far the level, counted from `log_odds`, ends above its average in the reference rows."""
    rare_rows = min(rows.is_positive.sum(), (~rows.is_positive).sum())
    periods = number_periods(rows.times, int(np.clip(rare_rows // _MIN_RARE_ROWS_PER_PERIOD, 1, _PERIODS)))
    if periods.max() < 2:
        return 0.0
    levels, variances = _measure_levels(rows, log_odds, periods)
    reference_weights = np.bincount(periods, rows.weights * is_reference)
    sizes = np.bincount(periods)
    # Each period's middle, as a share of the rows, and then the end.
    positions = np.append((sizes.cumsum() - sizes / 2) / sizes.sum(), 1.0)

    log_posteriors = []
    forecasts = []
    for trend, walk, passing in product(trends, _WALKS, _PASSING_EFFECTS):
        lasting = _WIDE_VARIANCE + trend**2 * np.outer(positions - 0.5, positions - 0.5)
        lasting += walk**2 * np.minimum.outer(positions, positions)
        covariance = lasting[:-1, :-1] + np.diag(variances + passing**2)
        solved = np.linalg.solve(covariance, levels)
        log_likelihood = -(levels @ solved + np.linalg.slogdet(covariance)[1]) / 2
        log_posteriors.append(log_likelihood + np.log(trends[trend] * _WALKS[walk] * _PASSING_EFFECTS[passing]))
        smoothed = lasting[:, :-1] @ solved
        # The rows' average is one of rates, and not of log-odds.
        forecasts.append(smoothed[-1] - np.log(np.average(np.exp(smoothed[:-1]), weights=reference_weights)))
    return float(softmax(log_posteriors) @ forecasts)


def _measure_levels(rows: _Rows, log_odds: Floats, periods: Ints) -> tuple[Floats, Floats]:
    """Returns what would have to be added to the log-odds in each period, and the variance of that estimate."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(periods, rows.weights * values), np.float64)

    levels = np.zeros(periods.max() + 1)
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(log_odds + levels[periods])
        gradients = total(rows.is_positive - probabilities) - levels / _WIDE_VARIANCE
        levels += (gradients / (total(probabilities * (1 - probabilities)) + 1 / _WIDE_VARIANCE)).clip(-1, 1)
    spreads = expit(log_odds) * expit(-log_odds) + 1e-12
    return levels, total(rows.weights * spreads) / total(spreads) ** 2
