"""Exact nearest neighbours by brute force, one tile of the distance matrix at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakeven._base.jit import kernel, step

Points = NDArray[np.float32]
Indices = NDArray[np.int32]

_QUERIES_PER_TILE = 256
_POINTS_PER_TILE = 1024
# Distances are screened in runs of this many.
_RUN_LENGTH = 32


class Neighbours(NamedTuple):
    """The nearest points of each query and their distances, nearest first. Both are (queries, neighbours)."""

    indices: Indices
    distances: Points


def join_neighbours(blocks: list[Neighbours]) -> Neighbours:
    indices = np.concatenate([block.indices for block in blocks])
    return Neighbours(indices, np.concatenate([block.distances for block in blocks]))


class NeighbourIndex:
    """Finds neighbours among `points`, (rows, dimensions). Centre them, and shuffle them to keep insertions few."""

    def __init__(self, points: Points) -> None:
        self.points = points
        # A query with a 1 appended, times this, is its squared distance less its own squared length.
        lifted = np.column_stack([-2 * points, np.square(points).sum(axis=1)])
        starts = range(0, len(points), _POINTS_PER_TILE)
        self._tiles = [lifted[start : start + _POINTS_PER_TILE].T.copy() for start in starts]

    def nearest(self, queries: Points, count: int) -> Neighbours:
        starts = range(0, len(queries), _QUERIES_PER_TILE)
        return join_neighbours([self._search(queries[start : start + _QUERIES_PER_TILE], count) for start in starts])

    def _search(self, queries: Points, count: int) -> Neighbours:
        lifted = np.column_stack([queries, np.ones(len(queries), np.float32)])
        indices = np.zeros((len(queries), count), np.int32)
        heaps = np.full((len(queries), count), np.inf, np.float32)
        for number, tile in enumerate(self._tiles):
            _keep_smallest(lifted @ tile, number * _POINTS_PER_TILE, heaps, indices)
        # Distances are measured again, because the product loses the digits of small ones.
        distances = np.linalg.norm(self.points[indices] - queries[:, None], axis=2)
        order = np.argsort(distances, axis=1, kind="stable")
        return Neighbours(np.take_along_axis(indices, order, axis=1), np.take_along_axis(distances, order, axis=1))


@step
def _replace_largest(heap: Points, indices: Indices, value: float, index: int) -> None:
    """Replaces the root of a max-heap, and sifts it down. `indices` move with the values."""
    node = 0
    while 2 * node + 1 < len(heap):
        child = 2 * node + 1
        if child + 1 < len(heap):
            # Steps to the larger child by adding the comparison, since a branch here cannot be predicted.
            child += int(heap[child + 1] > heap[child])
        if heap[child] <= value:
            break
        heap[node] = heap[child]
        indices[node] = indices[child]
        node = child
    heap[node] = value
    indices[node] = index


@kernel
def _keep_smallest(tile: Points, first_index: int, heaps: Points, indices: Indices) -> None:
    """Merges each row of the tile into that query's max-heap of the smallest values so far."""
    for query in range(len(tile)):
        values = tile[query]
        heap = heaps[query]
        heap_indices = indices[query]
        for start in range(0, len(values), _RUN_LENGTH):
            stop = min(start + _RUN_LENGTH, len(values))
            if stop - start == _RUN_LENGTH:
                # A fixed length, an unsigned index and a sum of comparisons with no branch let this run as vectors.
                largest = heap[0]
                smaller_count = 0
                for offset in range(_RUN_LENGTH):
                    smaller_count += values[np.uint64(start + offset)] < largest
                if smaller_count == 0:
                    continue
            for column in range(start, stop):
                if values[column] < heap[0]:
                    _replace_largest(heap, heap_indices, values[column], first_index + column)
