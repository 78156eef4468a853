"""Finds, by hashing, the rows of a table that repeat rows of a training table."""

import math

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl

Hashes = NDArray[np.uint64]

# One overlap is clearly greater than another if its `excess` is greater by this much.
CLEAR_EXCESS = 0.1

_STANDARD_ERRORS_OF_CHANCE = 3


class RowOverlap:
    """Which new rows have the hash of a training row, and whether that is more than chance would give.

    New rows match by chance about as often as training rows match each other (Good 1953). `excess` is the share of
    new rows that match, less that rate and three standard errors. So it is positive only if some rows are copies.
    """

    def __init__(self, training_hashes: Hashes, new_hashes: Hashes) -> None:
        self.training_hashes = training_hashes
        self.new_hashes = new_hashes
        distinct_hashes, counts = np.unique(training_hashes, return_counts=True)
        positions = np.searchsorted(distinct_hashes, new_hashes).clip(max=len(distinct_hashes) - 1)
        self.is_repeat = distinct_hashes[positions] == new_hashes

        chance_rate = 1 - np.count_nonzero(counts == 1) / len(training_hashes)
        standard_error = math.sqrt(chance_rate * (1 / len(new_hashes) + 2 / len(training_hashes)))
        self.excess = float(self.is_repeat.mean()) - chance_rate - _STANDARD_ERRORS_OF_CHANCE * standard_error


def hash_cells(rows: Floats) -> Hashes:
    """Hashes each cell of (rows, features), at float32 precision, and returns (features, rows).

    Each feature has its own seed. The hash of a row, over any of its features, is the sum of those cells' hashes.
    """
    with np.errstate(over="ignore"):
        columns = (rows + 0.0).astype(np.float32).T  # Adding zero turns -0.0 into 0.0.
    return np.array([pl.Series(column, nan_to_null=True).hash(seed).to_numpy() for seed, column in enumerate(columns)])


def match_on_unaltered_columns(training_cells: Hashes, new_cells: Hashes) -> RowOverlap:
    """The overlap on those columns that seem unaltered. Both arguments are from `hash_cells`.

    It starts from the column that overlaps most by itself, and adds each other one in turn unless that loses matches.
    """
    excess_by_column = [
        RowOverlap(training_column, new_column).excess
        for training_column, new_column in zip(training_cells, new_cells, strict=True)
    ]
    best_column, *other_columns = np.argsort(-np.array(excess_by_column))
    overlap = RowOverlap(training_cells[best_column], new_cells[best_column])
    for column in other_columns:
        wider = RowOverlap(overlap.training_hashes + training_cells[column], overlap.new_hashes + new_cells[column])
        if wider.excess > overlap.excess - CLEAR_EXCESS / 2:
            overlap = wider
    return overlap
