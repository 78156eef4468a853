"""Where to cut a number or a time, so that the cut is short to write."""

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.rule_form import LAST_SECOND

_LARGEST = 1e100


def ordered(values: Floats, *, is_time: bool) -> Floats:
    """Those that are present, ascending, within the range in which cuts can lie."""
    largest = LAST_SECOND - 1 if is_time else _LARGEST
    return np.sort(values[~np.isnan(values)].clip(-largest, largest))


def roundest(low: float, high: float, *, is_time: bool) -> float:
    """A value from `low` up to, but not including, `high`."""
    candidates = _round_times(low) if is_time else _round_numbers(low, high)
    return next((each for each in candidates if low <= each < high), low)


def _round_numbers(low: float, high: float) -> list[float]:
    coarsest = max(math.ceil(math.log10(high - low)), -300)
    steps = [(1, coarsest), (5, coarsest - 1), (1, coarsest - 1), (1, coarsest - 2)]
    # Through text, since 3 * 0.1 is not 0.3.
    return [
        float(f"{(math.floor(low / (digit * 10.0**power)) + more) * digit}e{power}")
        for digit, power in steps
        for more in (0, 1)
    ]


def _round_times(low: float) -> list[float]:
    moment = np.datetime64(math.floor(low), "s")
    starts = [moment.astype(f"datetime64[{unit}]") + more for unit in "YMDhms" for more in (0, 1)]
    return [float(start.astype("datetime64[s]").astype(np.int64)) for start in starts]
