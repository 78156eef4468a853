"""Chooses where to cut a number or a time, so that the cut is short to write."""

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.rule_form import MAX_TIME_BOUND_SECONDS

_MAX_NUMBER = 1e100
_MIN_EXPONENT = -300  # a much smaller power of ten would underflow
_TIME_UNITS = ("Y", "M", "D", "h", "m", "s")  # NumPy's, from a year down to a second


def sort_for_cutting(values: Floats, *, is_time: bool) -> Floats:
    """The values that are not missing, in ascending order, clipped to the range in which cuts can lie."""
    limit = MAX_TIME_BOUND_SECONDS - 1 if is_time else _MAX_NUMBER
    present = values[~np.isnan(values)]
    return np.sort(present.clip(-limit, limit))


def roundest_cut(low: float, high: float, *, is_time: bool) -> float:
    """The roundest value from `low` up to, but not including, `high`. It is `low` if no round one lies there."""
    candidates = _round_times_near(low) if is_time else _round_numbers_near(low, high)
    for candidate in candidates:
        if low <= candidate < high:
            return candidate
    return low


def _round_numbers_near(low: float, high: float) -> list[float]:
    """The multiples on either side of `low` of some round spacings, the roundest first."""
    coarsest = max(math.ceil(math.log10(high - low)), _MIN_EXPONENT)
    candidates = []
    for digit, exponent in [(1, coarsest), (5, coarsest - 1), (1, coarsest - 1), (1, coarsest - 2)]:
        multiple_below = math.floor(low / (digit * 10.0**exponent))
        for multiple in (multiple_below, multiple_below + 1):
            candidates.append(float(f"{multiple * digit}e{exponent}"))  # through text, since 3 * 0.1 is not 0.3
    return candidates


def _round_times_near(low: float) -> list[float]:
    """The starts of the years on either side of `low`, then of the months and so on, in seconds since 1970."""
    time = np.datetime64(math.floor(low), "s")
    candidates = []
    for unit in _TIME_UNITS:
        period = time.astype(f"datetime64[{unit}]")
        for start in (period, period + 1):
            candidates.append(float(start.astype("datetime64[s]").astype(np.int64)))
    return candidates
