"""What a dataset's column holds, in the terms in which a model file describes a feature."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.model.importing.foreign import ValueRange
from breakeven.tables.spelling import TRUTH, is_truth_pair, key_of

_MAX_SAMPLED_VALUES = 5000


def truth_keys(column: pl.Series) -> tuple[str, ...] | None:
    """The keys for no and yes, if a column of text holds only those. A column of bools may show just one."""
    keys = {key_of(value) for value in column.drop_nulls().unique()}
    if keys <= {"false", "true"}:
        return ("false", "true")
    return tuple(sorted(keys)) if is_truth_pair(keys) else None


def numbers_in(column: pl.Series) -> Floats | None:
    """A column's present values as a library would be given them, or None if they are words or times.

    Text counts if it is all no and yes, or all digits, such as `007`.
    """
    present = column.drop_nulls()
    if column.dtype == pl.Float64:
        return present.to_numpy()
    if column.dtype != pl.String:
        return None
    if truth_keys(present):
        distinct = present.unique()
        truths = [TRUTH[key_of(value)] for value in distinct]
        return present.replace_strict(distinct, truths, return_dtype=pl.Float64).to_numpy()
    numbers = present.cast(pl.Float64, strict=False)
    return numbers.to_numpy() if numbers.is_finite().fill_null(False).all() else None


class ColumnSample:
    """Evenly spaced present values of a column. `numbers` is as `numbers_in` gives it."""

    def __init__(self, column: pl.Series) -> None:
        present = column.drop_nulls()
        self._values = present.gather_every(len(present) // _MAX_SAMPLED_VALUES + 1)
        self.numbers = numbers_in(self._values)

    def share_outside(self, value_range: ValueRange) -> float:
        """The share of the values that are not numbers in this range."""
        if self.numbers is None:
            return 1.0
        return float(np.count_nonzero(~value_range.holds(self.numbers)) / max(len(self.numbers), 1))

    def share_not_among(self, keys: Iterable[str]) -> float:
        """The share of the values that have none of these distinct keys."""
        known = sum(self._key_counts[key] for key in keys)
        return (len(self._values) - known) / max(len(self._values), 1)

    @cached_property
    def _key_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for value, count in Counter(self._values.to_list()).items():
            counts[key_of(value)] += count
        return counts
