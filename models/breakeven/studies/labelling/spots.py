"""Spots where rows lie far closer together than they do just outside (after He and Carbonell 2007).

Their method counts the rows within a radius that follows from a group's known size, and compares that count with the
neighbours'. No size is known here, so each row tries several, and larger ones in ever smaller samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven.studies.labelling.neighbours import Index, Places, Points
from breakeven.studies.labelling.views import View

MOST_ROWS = 120_000

_SIZES = np.array([4, 6, 9, 14, 21, 32])
_NEIGHBOURS, _RING = 64, 16
_SMALLEST_SAMPLE, _LARGE_SAMPLE, _SHRINK = 300, 50_000, 3
_FEWEST_KEPT, _MOST_KEPT = 300, 3000
_COPIES = 4
_BLOCK_ROWS = 2048
_MARGIN = 9.0  # in nats, above the best that chance gives among so many rows


@dataclass(frozen=True)
class Spots:
    """A ball round each of `rows`, in one of the views.

    It holds about `sizes` rows, `contrasts` times as many as its surroundings suggest. `scores` rank the balls, and
    `is_confident` marks those that chance does not explain. Its group may reach as far as its extent.
    """

    rows: Ints
    views: Ints
    radii: Floats
    extents: Floats
    sizes: Floats
    contrasts: Floats
    scores: Floats
    is_confident: Flags

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))


def find_spots(views: list[View], rng: Generator, pace: Deadline) -> Spots:
    """Small samples come first, so that a search that is cut short still has the larger groups."""
    total = len(views[0].points)
    order, counts = rng.permutation(total), list(_sample_sizes(min(total, MOST_ROWS)))[::-1]
    # The last two views are the sharpest, and a large sample has time for no more.
    passes = [(count, at) for count in counts for at in range(len(views))[-2 if count > _LARGE_SAMPLE else 0 :]]
    whole, done = sum(count**2 for count, _ in passes), 0
    ints, floats = np.empty(0, np.int64), np.empty(0)
    parts = [Spots(ints, ints, floats, floats, floats, floats, floats, np.empty(0, np.bool_))]
    for count, at in passes:
        index, blocks = Index(views[at].points[order[:count]]), []
        for start in range(0, count, _BLOCK_ROWS):
            if not pace.has_time_left(0.05 + 0.9 * (done + start * count) / whole, "measuring densities"):
                return Spots.joined(parts)
            blocks.append(index.nearest(index.points[start : start + _BLOCK_ROWS], 1 + min(_NEIGHBOURS, count // 3)))
        found, distances = (np.concatenate(each) for each in zip(*blocks, strict=True))
        balls = _Balls(found, distances.clip(1e-9))
        by_chance = balls.count_among(Index(views[at].shuffled(_COPIES * count, rng)), index.points) / _COPIES
        parts.append(balls.best(by_chance, order[:count], view=at, total=total))
        done += count**2
    return Spots.joined(parts)


def _sample_sizes(count: int) -> Iterator[int]:
    if count >= 6 * _SIZES[0]:
        yield count
    while (count := count // _SHRINK) >= _SMALLEST_SAMPLE:
        yield count


class _Balls:
    """Round the likeliest rows of a sample, a ball of each size. Arrays are (rows, sizes).

    What a ball should hold is judged three ways: from how much farther its row's last neighbour is, from equal balls
    round the farthest neighbours, and from rows of shuffled columns.
    """

    def __init__(self, found: Places, distances: Points) -> None:
        most = distances.shape[1] - 1
        self._sizes = sizes = _SIZES[most >= 2 * _SIZES]
        stretch = np.log(distances[:, -1:] / distances[:, sizes], dtype=np.float64)
        dimensions = np.log(most / (sizes - 1 / 3)) / np.median(stretch, axis=0).clip(1e-9)
        by_distance = (most * np.exp(-dimensions * stretch)).clip(1e-30)
        likeliest = np.argsort(-_surprise(sizes, by_distance).max(axis=1), kind="stable")
        self._kept = kept = likeliest[: min(_MOST_KEPT, max(len(likeliest) // 4, _FEWEST_KEPT))]
        self._by_distance, self._radii, self._outer = by_distance[kept], distances[kept][:, sizes], distances[kept, -1]
        ring = distances[found[kept, -min(_RING, most // 4) :], 1:]
        self._least = 0.5 / ring.shape[1]
        self._by_ring = self._inside(ring.reshape(len(kept), -1)) / ring.shape[1] + self._least

    def count_among(self, others: Index, points: Points) -> Ints:
        return self._inside(others.nearest(points[self._kept], _COPIES * int(self._sizes[-1]))[1])

    def best(self, by_chance: Floats, rows: Ints, *, view: int, total: int) -> Spots:
        """Each row's best ball. `rows` are the sample's, of `total`."""
        expected = np.maximum(np.sqrt(self._by_distance * self._by_ring), by_chance)
        at_most = np.max([self._by_distance, self._by_ring, by_chance], axis=0)
        scores = _surprise(self._sizes, expected)
        best = np.arange(len(scores)), scores.argmax(axis=1)
        radii, sizes = self._radii[best].astype(np.float64), self._sizes[best[1]]
        return Spots(
            rows=rows[self._kept],
            views=np.full(len(scores), view),
            radii=radii,
            extents=np.minimum(np.sqrt(radii * self._outer), 3 * radii),
            sizes=(sizes + 1) * total / len(rows),
            contrasts=sizes / np.maximum(expected[best], self._least),
            scores=scores[best],
            is_confident=_surprise(self._sizes, at_most).max(axis=1) > np.log(total) + _MARGIN,
        )

    def _inside(self, distances: Points) -> Ints:
        return np.column_stack([(distances <= radii[:, None]).sum(axis=1) for radii in self._radii.T])


def _surprise(counts: Ints, expected: Floats) -> Floats:
    """The Poisson log-likelihood ratio of an excess."""
    expected = np.minimum(expected, counts)
    return np.asarray(counts * np.log(counts / expected) - counts + expected)
