"""A table's rows as points, in a few ways, since a group may be compact in one view and not in another.

Each column becomes its ranks, with ties and missing values in random order. Columns that have nothing to do with each
other then fill a cube evenly, whatever their units, skew or type.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.studies.labelling.neighbours import Points

_MAX_DIMENSIONS = 32
# A numeric column in which one value has a larger share than this is a count or a code, more than a measurement.
_DISCRETE_SHARE = 0.1
# Where ties are drawn together, they keep this share of their spread.
_TIE_SPREAD = 0.15


@dataclass(frozen=True)
class View:
    """One way to see the rows as `points`, (rows, dimensions), made from ranked `columns`, (columns, rows).

    A wide table's points are a random projection, which keeps a group compact.
    """

    columns: Points
    projection: Points
    points: Points

    @classmethod
    def from_columns(cls, columns: Points, rng: Generator) -> Self:
        projection = np.eye(len(columns), dtype=np.float32)
        if len(columns) > _MAX_DIMENSIONS:
            directions = rng.normal(size=(len(columns), _MAX_DIMENSIONS))
            projection = np.linalg.qr(directions).Q.astype(np.float32)
        return cls(columns, projection, columns.T @ projection)

    def draw_shuffled(self, count: int, rng: Generator) -> Points:
        """Draws points whose columns are independent of each other, so that they have no groups."""
        shuffled = np.array([column[rng.integers(len(column), size=count)] for column in self.columns])
        return np.asarray(shuffled.T @ self.projection)


def build_views(rows: Floats, is_number: Flags, rng: Generator) -> list[View]:
    """Up to three views: by all columns, by all with ties drawn together, and by the measurements alone."""
    row_count, column_count = rows.shape
    ranks = np.empty((column_count, row_count), np.float32)
    tight_ranks = np.empty_like(ranks)
    is_discrete = ~is_number
    for index, column in enumerate(rows.T):
        shuffle = rng.permutation(row_count)
        order = shuffle[np.argsort(column[shuffle], kind="stable")]
        ranks[index, order] = np.linspace(-0.5, 0.5, row_count)

        _, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
        commonest_count = np.bincount(value_of_row[~np.isnan(column)], minlength=1).max()
        if commonest_count > max(_DISCRETE_SHARE * row_count, 1):
            is_discrete[index] = True
        mid_ranks = (np.bincount(value_of_row, ranks[index]) / counts)[value_of_row]
        spread = _TIE_SPREAD if is_discrete[index] else 1
        tight_ranks[index] = mid_ranks + (ranks[index] - mid_ranks) * spread

    column_sets = [ranks]
    if is_discrete.any():
        column_sets.append(tight_ranks)
        if np.count_nonzero(~is_discrete) >= 2:
            column_sets.append(ranks[~is_discrete])
    return [View.from_columns(columns, rng) for columns in column_sets]
