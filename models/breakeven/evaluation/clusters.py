"""Standard errors for rows that are not independent, because they share an entity or a period."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from breakeven._base.arrays import Flags, Floats, Ints

Z_95 = 1.959964  # the standard normal's quantile at 0.975

_MAX_BLOCKS = 10


class Spread(NamedTuple):
    """How an estimate varies from one sample to another.

    `variance_slope` is how much its variance grows for each unit that the true value is higher. It is 1 for a count of
    rare events, which is why a count that came out low also looks more certain than it is.
    """

    standard_error: float
    variance_slope: float


@dataclass(frozen=True)
class Clusters:
    """Which rows vary together. With no field set, rows are independent.

    `groups` numbers each row's entity from 0. `periods` are whole numbers that rise with time, such as days.
    `strata` are the rows' classes where a stated prior fixes each class's total weight, which then adds no error.
    """

    groups: Ints | None = None
    periods: Ints | None = None
    strata: Ints | None = None
    weights_in_stratum: Floats | None = None  # They add up to 1 in each.

    def with_strata(self, strata: Ints, weights: Floats) -> "Clusters":
        """The same clusters, for rows whose `weights` were scaled to a stated total in each stratum."""
        return replace(self, strata=strata, weights_in_stratum=weights / np.bincount(strata, weights)[strata])

    def take(self, selection: Ints | Flags) -> "Clusters":
        """The clusters of the rows that these indices, or this mask, select. No total is fixed among those."""
        return Clusters(
            None if self.groups is None else self.groups[selection],
            None if self.periods is None else self.periods[selection],
        )

    def standard_error(self, influences: Floats) -> float:
        """The standard error of `measure_spread`."""
        return self.measure_spread(influences).standard_error

    def measure_spread(self, influences: Floats) -> Spread:
        """The spread of an estimate whose error is the sum of `influences`, which has one for each row.

        A weighted mean's are `weights * (values - mean)`. A row that takes no part has 0. What entities and periods
        add is widened by Student's t where they are few, so `Z_95` standard errors are always half of a 95% interval.
        """
        if self.strata is not None and self.weights_in_stratum is not None:
            influences = influences - self.weights_in_stratum * np.bincount(self.strata, influences)[self.strata]
        by_entity = self.total_by_entity(influences)
        within_rows = _sum_of_squares(influences)
        variance = within_rows
        if self.groups is not None:
            variance += _find_excess_variance(by_entity, self._entity_count, counted=within_rows)
        if self._blocks is not None:
            by_block = _total_by(self._blocks, influences)
            # What an entity's rows share within a block is counted already (Cameron, Gelbach and Miller 2011).
            counted = within_rows if self._cells is None else _sum_of_squares(_total_by(self._cells, influences))
            variance += _find_excess_variance(by_block, len(by_block), counted=counted)
        if variance == 0:
            return Spread(0.0, 0.0)
        third_moment = float(np.einsum("i,i,i", by_entity, by_entity, by_entity))
        return Spread(math.sqrt(variance), third_moment / variance)

    def total_by_entity(self, values: Floats) -> Floats:
        """The sum of `values` over each entity's rows. Without groups, each row is an entity."""
        return values if self.groups is None else _total_by(self.groups, values)

    @cached_property
    def _entity_count(self) -> int:
        assert self.groups is not None
        return int(np.count_nonzero(np.bincount(self.groups)))

    @cached_property
    def _blocks(self) -> Ints | None:
        """Each row's run of consecutive periods, from 0. Neighbouring days are alike, and long runs much less so.

        The runs have about equally many rows. None if there is only one.
        """
        if self.periods is None:
            return None
        in_order = np.sort(self.periods)
        starts = np.unique(in_order[np.arange(_MAX_BLOCKS) * len(in_order) // _MAX_BLOCKS])
        if len(starts) == 1:
            return None
        return np.asarray(np.searchsorted(starts[1:], self.periods, side="right"))

    @cached_property
    def _cells(self) -> Ints | None:
        """Each row's pair of entity and block, from 0."""
        if self.groups is None or self._blocks is None:
            return None
        return np.asarray(np.unique(self.groups * _MAX_BLOCKS + self._blocks, return_inverse=True)[1])


INDEPENDENT = Clusters()


def _find_excess_variance(totals: Floats, count: int, *, counted: float) -> float:
    """What `count` clusters with these totals add to the variance `counted`, widened by Student's t."""
    if count < 2:
        return 0.0
    excess = max(_sum_of_squares(totals) * count / (count - 1) - counted, 0.0)
    return excess * float(stdtrit(count - 1, 0.975) / Z_95) ** 2


def _total_by(clusters: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(clusters, values), np.float64)


def _sum_of_squares(values: Floats) -> float:
    return float(np.einsum("i,i", values, values))  # `@` would start threads
