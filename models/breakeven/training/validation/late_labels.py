"""Estimates the outcome delay from the way that the positive rate falls away at the end of a table."""

import numpy as np
from scipy.special import xlogy

from breakeven._base.arrays import Flags, Floats
from breakeven._base.durations import SECONDS_PER_DAY

_BLOCKS = 100
# The delays tried, as shares of the table's span.
_DELAY_SHARES = np.geomspace(0.02, 0.6, 30)
# The share of the delay that passes before the first label comes in.
_ONSETS = (0.0, 0.25, 0.5, 0.75, 0.95)
# The share of positives that are known at once.
_PROMPT_SHARES = (0.02, 0.1)
# Differences of deviance, in units of its dispersion: that show a fall, and that two delays cannot be told apart by.
_MIN_EVIDENCE = 20.0
_TOLERANCE = 2.0
# A fall over less than this share of the span holds few positives, so late labels must explain it better by a margin.
_SHORT_FALL_SHARE = 0.2
_SHORT_FALL_MARGIN = 4.0
# The ratios of the last rate to the first, of the real falls and the steady trends that late labels are compared with.
_REAL_FLOORS = (0.25, 0.35, 0.5, 0.7)
_TREND_RATIOS = np.geomspace(0.03, 1, 12)


def estimate_delay_days(times: Floats, is_positive: Flags, weights: Floats) -> float | None:
    """Returns how many days the labels seem to take, or None if the last rows do not lack positives.

    Late labels take the rate to nearly nothing at the very end. A rate that only drifts down, or steps down to a
    lower level, is taken for real. `times` are in seconds.
    """
    ages = times.max() - times
    span = ages.max()
    if span < SECONDS_PER_DAY or not is_positive.any():
        return None
    blocks = np.minimum(ages / span * _BLOCKS, _BLOCKS - 1).astype(np.int64)
    has_rows = np.bincount(blocks) > 0
    sizes = np.bincount(blocks, weights)[has_rows]
    positives = np.bincount(blocks, weights * is_positive)[has_rows] / weights[is_positive].mean()
    block_ages = np.bincount(blocks, weights * ages)[has_rows] / sizes / span

    def deviance(relative_rates: Floats) -> float:
        expected = sizes * relative_rates * positives.sum() / (sizes @ relative_rates)
        return float(2 * xlogy(positives, positives / expected).sum())

    by_delay = np.array([min(map(deviance, _falls(block_ages, delay, _PROMPT_SHARES))) for delay in _DELAY_SHARES])
    real_changes = [ratio ** (1 - block_ages) for ratio in _TREND_RATIOS]
    for delay in _DELAY_SHARES:
        real_changes += _falls(block_ages, delay, _REAL_FLOORS)
    dispersion = max(1.0, by_delay.min() / max(len(sizes) - 3, 1))
    is_falling = deviance(np.ones(len(sizes))) - by_delay.min() >= _MIN_EVIDENCE * dispersion
    margin = _SHORT_FALL_MARGIN if _DELAY_SHARES[by_delay.argmin()] < _SHORT_FALL_SHARE else 0.0
    if not is_falling or min(map(deviance, real_changes)) < by_delay.min() + margin * dispersion:
        return None
    # The longest that fits, since leaving out a few rows too many does no harm to the level.
    delay_share = _DELAY_SHARES[by_delay <= by_delay.min() + _TOLERANCE * dispersion].max()
    return float(np.ceil(delay_share * span / SECONDS_PER_DAY))


def _falls(ages: Floats, delay: float, floors: tuple[float, ...]) -> list[Floats]:
    """Curves of the rate at each age, which is whole from `delay` on, and falls to one of the `floors` at age 0."""
    ramps = [((ages / delay - onset) / (1 - onset)).clip(0, 1) for onset in _ONSETS]
    ramps.append(1 - np.exp(-3 * ages / delay))  # nearly all
    return [floor + (1 - floor) * ramp for ramp in ramps for floor in floors]
