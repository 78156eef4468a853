"""Works out the gaps between a row's times, which extend the row. Training and scoring both come through here."""

import math
from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.jit import compile_for_types_of, kernel
from breakeven.model.form import Gap


class GapAppender:
    """Extends rows of `feature_count` features by a number for each of `gaps`."""

    def __init__(self, gaps: Sequence[Gap], feature_count: int) -> None:
        self._feature_count = feature_count
        self._ends = np.array([(gap.start, gap.end) for gap in gaps], np.int64).reshape(-1, 2)
        self._day_starts = np.array([gap.day_start for gap in gaps], np.float64)  # None becomes NaN
        if gaps:
            example_rows = np.empty((2, 2))
            self._append = compile_for_types_of(_append_gaps, example_rows, 0, self._ends, self._day_starts)

    def __call__(self, rows: Floats) -> Floats:
        """Returns (rows, features + gaps). With no gaps, `rows` come back as they are."""
        if len(self._ends) == 0:
            return rows
        return self._append(np.ascontiguousarray(rows, np.float64), self._feature_count, self._ends, self._day_starts)


@kernel
def _append_gaps(rows: Floats, feature_count: int, ends: Ints, day_starts: Floats) -> Floats:
    extended = np.empty((len(rows), feature_count + len(ends)))
    for row in range(len(rows)):
        for feature in range(feature_count):
            extended[row, feature] = rows[row, feature]
        for gap in range(len(ends)):
            start = rows[row, ends[gap, 0]]
            end = rows[row, ends[gap, 1]]
            day_start = day_starts[gap]
            if math.isnan(day_start):
                days = (end - start) / SECONDS_PER_DAY
            else:
                days = np.floor((end - day_start) / SECONDS_PER_DAY) - np.floor((start - day_start) / SECONDS_PER_DAY)
            extended[row, feature_count + gap] = days
    return extended
