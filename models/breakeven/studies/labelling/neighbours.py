"""Exact nearest neighbours, a tile of distances at a time."""

import numpy as np
from numpy.typing import NDArray

from breakeven._base.jit import kernel, step

Points = NDArray[np.float32]
Places = NDArray[np.int32]

_QUERIES, _REFERENCES, _RUN = 256, 1024, 32


class Index:
    def __init__(self, points: Points) -> None:
        """`points` is (rows, dimensions), centred and in random order, which keeps insertions few."""
        self.points = points
        # A query with a 1 appended, times this, is its squared distance less its own squared length.
        lifted = np.column_stack([-2 * points, np.square(points).sum(axis=1)])
        self._tiles = [lifted[start : start + _REFERENCES].T.copy() for start in range(0, len(points), _REFERENCES)]

    def nearest(self, queries: Points, count: int) -> tuple[Places, Points]:
        """For each query, the `count` nearest points and their distances, nearest first."""
        parts = [self._nearest(queries[start : start + _QUERIES], count) for start in range(0, len(queries), _QUERIES)]
        return np.concatenate([found for found, _ in parts]), np.concatenate([far for _, far in parts])

    def _nearest(self, own: Points, count: int) -> tuple[Places, Points]:
        queries = np.column_stack([own, np.ones(len(own), np.float32)])
        found, values = np.zeros((len(own), count), np.int32), np.full((len(own), count), np.inf, np.float32)
        for number, tile in enumerate(self._tiles):
            _keep_least(queries @ tile, number * _REFERENCES, values, found)
        # Measured again, because the product loses the digits of small distances.
        distances = np.linalg.norm(self.points[found] - own[:, None], axis=2)
        order = np.argsort(distances, axis=1, kind="stable")
        return np.take_along_axis(found, order, 1), np.take_along_axis(distances, order, 1)


@step
def _replace_top(values: Points, found: Places, value: float, place: int) -> None:
    """Of a heap whose largest value is first."""
    at = 0
    while 2 * at + 1 < len(values):
        child = 2 * at + 1
        if child + 1 < len(values):
            child += int(values[child + 1] > values[child])
        if values[child] <= value:
            break
        values[at], found[at] = values[child], found[child]
        at = child
    values[at], found[at] = value, place


@kernel
def _keep_least(tile: Points, first: int, values: Points, found: Places) -> None:
    for query in range(len(tile)):
        row, heap, places = tile[query], values[query], found[query]
        for start in range(0, len(row), _RUN):
            stop, limit, hits = min(start + _RUN, len(row)), heap[0], 0
            if stop - start == _RUN:
                for offset in range(_RUN):  # of a fixed length and with no branch, so that it runs as vectors
                    hits += row[np.uint64(start + offset)] < limit
                if not hits:
                    continue
            for at in range(start, stop):
                if row[at] < heap[0]:
                    _replace_top(heap, places, row[at], first + at)
