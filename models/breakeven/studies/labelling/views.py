"""A table's rows as points, in a few ways, since a group may be compact in one and not in another.

Each column becomes its ranks, with ties and missing values in random order. Columns that have nothing to do with each
other then fill a cube evenly, whatever their units, skew or type.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.studies.labelling.neighbours import Points

_MOST_DIMENSIONS = 32
_COMMONEST_SHARE = 0.1  # a number with a commoner value is a count or a code, more than a measurement
_TIE_SPREAD = 0.15


@dataclass(frozen=True)
class View:
    """`columns` is (columns, rows). A wide table's points are a random projection, which keeps a group compact."""

    columns: Points
    projection: Points
    points: Points

    @classmethod
    def of(cls, columns: Points, rng: Generator) -> Self:
        projection = np.eye(len(columns), dtype=np.float32)
        if len(columns) > _MOST_DIMENSIONS:
            projection = np.linalg.qr(rng.normal(size=(len(columns), _MOST_DIMENSIONS)))[0].astype(np.float32)
        return cls(columns, projection, columns.T @ projection)

    def shuffled(self, count: int, rng: Generator) -> Points:
        """Points whose columns are drawn apart from each other, so that they have no groups."""
        drawn = np.array([column[rng.integers(len(column), size=count)] for column in self.columns])
        return np.asarray(drawn.T @ self.projection)


def views_of(rows: Floats, is_number: Flags, rng: Generator) -> list[View]:
    """By all columns; the same with ties drawn together; and by the measurements alone."""
    ranks, drawn = np.empty((2, *rows.T.shape), np.float32)
    is_coarse = ~is_number
    for place, column in enumerate(rows.T):
        order = rng.permutation(len(rows))
        ranks[place, order[np.argsort(column[order], kind="stable")]] = np.linspace(-0.5, 0.5, len(rows))
        _, ties, counts = np.unique(column, return_inverse=True, return_counts=True)
        middles = (np.bincount(ties, ranks[place]) / counts)[ties]
        is_coarse[place] |= np.bincount(ties, ~np.isnan(column)).max() > max(_COMMONEST_SHARE * len(rows), 1)
        drawn[place] = middles + (ranks[place] - middles) * (_TIE_SPREAD if is_coarse[place] else 1)
    sets = [ranks]
    if is_coarse.any():
        sets += [drawn, ranks[~is_coarse]] if (~is_coarse).sum() >= 2 else [drawn]
    return [View.of(columns, rng) for columns in sets]
