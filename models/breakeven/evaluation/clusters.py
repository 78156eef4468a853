"""Standard errors for rows that are not independent, because they share an entity or a period."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from breakeven._base.arrays import Flags, Floats, Ints

Z_95 = 1.959964  # the standard normal's quantile at 0.975

_MAX_BLOCKS = 10


@dataclass(frozen=True)
class Clusters:
    """Which rows vary together. With neither field, rows are independent.

    `groups` numbers each row's entity from 0. `periods` are whole numbers that rise with time, such as days.
    """

    groups: Ints | None = None
    periods: Ints | None = None

    def take(self, selection: Ints | Flags) -> "Clusters":
        """The clusters of the rows that these indices, or this mask, select."""
        return Clusters(
            None if self.groups is None else self.groups[selection],
            None if self.periods is None else self.periods[selection],
        )

    def standard_error(self, influences: Floats) -> float:
        """The standard error of an estimate whose error is the sum of `influences`, which has one for each row.

        A weighted mean's are `weights * (values - mean)`. A row that takes no part has 0. The result is widened by
        Student's t where clusters are few, so `Z_95` times it is always half of a 95% interval.
        """
        variance = _sum_of_squares(influences, None)
        if self.groups is not None:
            variance = max(variance, _sum_of_squares(influences, self.groups))
        if self._blocks is not None:
            count = int(self._blocks.max()) + 1
            between_blocks = _sum_of_squares(influences, self._blocks) * count / (count - 1)
            # What an entity's rows share within a block is counted already (Cameron, Gelbach and Miller 2011).
            excess = max(between_blocks - _sum_of_squares(influences, self._cells), 0.0)
            variance += excess * (stdtrit(count - 1, 0.975) / Z_95) ** 2
        return math.sqrt(variance)

    @cached_property
    def _blocks(self) -> Ints | None:
        """Each row's run of consecutive periods, from 0. Neighbouring days are alike, and long runs much less so."""
        if self.periods is None:
            return None
        _, ranks = np.unique(self.periods, return_inverse=True)
        count = int(ranks.max(initial=0)) + 1
        if count == 1:
            return None
        return np.asarray(ranks * min(count, _MAX_BLOCKS) // count)

    @cached_property
    def _cells(self) -> Ints | None:
        """Each row's pair of entity and block, from 0."""
        if self.groups is None or self._blocks is None:
            return None
        return np.asarray(np.unique(self.groups * _MAX_BLOCKS + self._blocks, return_inverse=True)[1])


INDEPENDENT = Clusters()


def _sum_of_squares(influences: Floats, clusters: Ints | None) -> float:
    totals = influences if clusters is None else np.bincount(clusters, influences)
    return float(np.einsum("i,i", totals, totals))
