"""Standard errors for rows that are not independent, because they share an entity or a period."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel, step

Z_95 = 1.959964  # the standard normal's quantile at 0.975

_MAX_BLOCKS = 10


class Spread(NamedTuple):
    """How an estimate varies from one sample to another.

    `variance_slope` is how much its variance grows for each unit that the true value is higher. It is 1 for a count of
    rare events, which is why a count that came out low also looks more certain than it is.
    """

    standard_error: float
    variance_slope: float


class _Layout(NamedTuple):
    """Each row's clusters, as the kernel takes them. A cell is one entity in one block. What is absent is empty."""

    groups: Ints
    cells: Ints
    blocks: Ints
    strata: Ints
    weights_in_stratum: Floats
    group_count: int
    cell_count: int
    block_count: int
    stratum_count: int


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
        layout = self._layout
        # The kernel checks no index.
        assert all(len(each) in (0, len(influences)) for each in (layout.groups, layout.blocks, layout.strata))
        sums = _sum_by_cluster(np.require(influences, np.float64, ["C", "W"]), *layout)
        within_rows, between_entities, between_cells, between_blocks, third_moment = sums
        variance = within_rows + _find_excess_variance(between_entities, self._entity_count, counted=within_rows)
        # What an entity's rows share within a block is counted already (Cameron, Gelbach and Miller 2011).
        variance += _find_excess_variance(between_blocks, layout.block_count, counted=between_cells)
        if variance == 0:
            return Spread(0.0, 0.0)
        return Spread(math.sqrt(variance), third_moment / variance)

    def total_by_entity(self, values: Floats) -> Floats:
        """The sum of `values` over each entity's rows. Without groups, each row is an entity."""
        if self.groups is None:
            return values
        return np.asarray(np.bincount(self.groups, values), np.float64)

    @cached_property
    def _entity_count(self) -> int:
        return 0 if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    @cached_property
    def _layout(self) -> _Layout:
        groups = _as_indices(self.groups)
        assert groups.min(initial=0) >= 0
        blocks = _as_indices(None if self.periods is None else _join_periods(self.periods))
        cells = _as_indices(None)
        if len(groups) > 0 and len(blocks) > 0:
            cells = _as_indices(np.unique(groups * _MAX_BLOCKS + blocks, return_inverse=True)[1])
        strata = _as_indices(self.strata)
        weights_in_stratum = np.empty(0) if self.weights_in_stratum is None else self.weights_in_stratum
        counts = [int(each.max(initial=-1)) + 1 for each in (groups, cells, blocks, strata)]
        return _Layout(groups, cells, blocks, strata, weights_in_stratum, *counts)


INDEPENDENT = Clusters()


def _as_indices(indices: Ints | None) -> Ints:
    """Always the same type of array, so that the kernel is compiled once."""
    return np.empty(0, np.int64) if indices is None else np.require(indices, np.int64, ["C", "W"])


def _join_periods(periods: Ints) -> Ints:
    """Each row's block: a run of consecutive periods. Neighbouring days are alike, and long runs much less so.

    The blocks are numbered from 0, and have about equally many rows.
    """
    in_order = np.sort(periods)
    starts = np.unique(in_order[np.arange(_MAX_BLOCKS) * len(in_order) // _MAX_BLOCKS])
    return np.asarray(np.searchsorted(starts[1:], periods, side="right"))


def _find_excess_variance(between_clusters: float, count: int, *, counted: float) -> float:
    """What the squared totals of `count` clusters add to the variance `counted`, widened by Student's t."""
    if count < 2:
        return 0.0
    excess = max(between_clusters * count / (count - 1) - counted, 0.0)
    return excess * float(stdtrit(count - 1, 0.975) / Z_95) ** 2


@kernel
def _sum_by_cluster(
    influences: Floats,
    groups: Ints,
    cells: Ints,
    blocks: Ints,
    strata: Ints,
    weights_in_stratum: Floats,
    group_count: int,
    cell_count: int,
    block_count: int,
    stratum_count: int,
) -> tuple[float, float, float, float, float]:
    """The sums of squared totals by row, entity, cell and block, and the sum of cubed totals by entity.

    Without groups, each row is an entity and a cell.
    """
    by_stratum = np.zeros(stratum_count)
    for row in range(len(strata)):
        by_stratum[strata[row]] += influences[row]

    by_entity = np.zeros(group_count)
    by_cell = np.zeros(cell_count)
    by_block = np.zeros(block_count)
    row_squares = row_cubes = 0.0
    for row in range(len(influences)):
        influence = influences[row]
        if stratum_count > 0:
            influence -= weights_in_stratum[row] * by_stratum[strata[row]]
        row_squares += influence**2
        row_cubes += influence**3
        if group_count > 0:
            by_entity[groups[row]] += influence
        if cell_count > 0:
            by_cell[cells[row]] += influence
        if block_count > 0:
            by_block[blocks[row]] += influence

    block_squares, _ = _sum_squares_and_cubes(by_block)
    if group_count == 0:
        return row_squares, row_squares, row_squares, block_squares, row_cubes
    entity_squares, entity_cubes = _sum_squares_and_cubes(by_entity)
    cell_squares, _ = _sum_squares_and_cubes(by_cell)
    return row_squares, entity_squares, cell_squares, block_squares, entity_cubes


@step
def _sum_squares_and_cubes(values: Floats) -> tuple[float, float]:
    squares = cubes = 0.0
    for value in values:
        squares += value**2
        cubes += value**3
    return squares, cubes
