"""Keeps single rows' values out of what a model stores: its knots, its cuts and its typical values."""

import numpy as np

from breakeven._base.arrays import Flags, Floats

# A number or a category is stored as it is only if at least this many rows have it.
MIN_SHARED_ROWS = 5
# A code among many has an effect, under a short hash and never by name, if at least this many rows have it.
MIN_CODE_ROWS = 2
# Any other number gives way to a round one, from a window of this many rows on each side of it.
WINDOW_REACH = 2


def is_shared(values: Floats, ordered: Floats) -> Flags:
    """Marks the `values` that enough rows have. `ordered` has every row's value, ascending."""
    counts = np.searchsorted(ordered, values, side="right") - np.searchsorted(ordered, values, side="left")
    return np.asarray(counts >= MIN_SHARED_ROWS)


def coarsened(values: Floats, ordered: Floats) -> Floats:
    """Replaces each of `values` that too few rows have by a round number near it.

    `ordered` has every row's value, ascending, and no NaN. Each result has `MIN_SHARED_ROWS` rows at or beyond it on
    both sides, so an outlier leaves no trace. With too few rows for that, one number stands for them all; and with
    fewer than `MIN_SHARED_ROWS`, NaN does.
    """
    if len(ordered) < MIN_SHARED_ROWS:
        return np.full(len(values), np.nan)
    lowest_rank = MIN_SHARED_ROWS - 1 + WINDOW_REACH
    highest_rank = len(ordered) - 1 - lowest_rank
    if highest_rank < lowest_rank:
        replacements = round_between(ordered[:1], ordered[-1:])
    else:
        ranks = np.searchsorted(ordered, values).clip(lowest_rank, highest_rank)
        replacements = round_between(ordered[ranks - WINDOW_REACH], ordered[ranks + WINDOW_REACH])
    return np.where(is_shared(values, ordered), values, replacements)


def round_between(low: Floats, high: Floats) -> Floats:
    """Returns a number from `low` to `high` that has none of their finer digits.

    It is their middle, rounded to the largest power of two that fits between them. The exact middle would give one
    end away to anyone who knows the other, as they do where most rows have 0.
    """
    # Halved first, so that nothing overflows. The exponent of half the width is that of the power of two.
    middle = low / 2 + high / 2
    _, exponents = np.frexp(high / 2 - low / 2)
    rounded = np.ldexp(np.round(np.ldexp(middle, -exponents)), exponents)
    return np.asarray(rounded.clip(low, high))
