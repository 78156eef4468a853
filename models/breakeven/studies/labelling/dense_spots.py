"""Finds spots where rows lie far closer together than they do just outside (after He and Carbonell 2007).

Their method counts the rows within a radius that follows from a group's known size, and compares that count with the
neighbours'. No size is known here, so each row tries several, and larger ones in ever smaller samples.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven.studies.labelling.neighbours import NeighbourIndex, Neighbours, Points, join_neighbours
from breakeven.studies.labelling.views import View

MAX_SEARCHED_ROWS = 120_000

# The numbers of neighbours that a ball may hold.
_BALL_SIZES = np.array([4, 6, 9, 14, 21, 32])
_NEIGHBOURS = 64
# The farthest so many neighbours form the ring that a ball is compared with.
_RING_NEIGHBOURS = 16
_MIN_TABLE_ROWS = 24
_MIN_SAMPLE_ROWS = 300
_SAMPLE_SHRINK_FACTOR = 3
# A sample larger than this has time only for the last two views, which are the sharpest.
_LARGE_SAMPLE_ROWS = 50_000
_MIN_CANDIDATES = 300
_MAX_CANDIDATES = 3000
# The shuffled sample is this many times as large as the real one.
_SHUFFLED_COPIES = 4
_BLOCK_ROWS = 2048
# In nats, above the best score that chance gives among so many rows.
_CONFIDENCE_MARGIN = 9.0


@dataclass(frozen=True)
class Spots:
    """Dense spots, as parallel arrays. Each is a ball around one of `rows`, in one of the `views`.

    It holds about `sizes` rows, `density_ratios` times as many as its surroundings suggest. `scores` rank the spots,
    and `is_confident` marks those that chance does not explain. A spot's group may reach as far as its extent.
    """

    rows: Ints
    views: Ints
    radii: Floats
    extents: Floats
    sizes: Floats
    density_ratios: Floats
    scores: Floats
    is_confident: Flags


class _SearchPass(NamedTuple):
    """One search, of one sample in one view."""

    sample_size: int
    view: int


def find_spots(views: list[View], rng: Generator, deadline: Deadline) -> Spots:
    """Searches samples of every size in every view, for as long as there is time."""
    table_rows = len(views[0].points)
    order = rng.permutation(table_rows)
    passes = _plan_passes(min(table_rows, MAX_SEARCHED_ROWS), len(views))
    total_work = sum(search.sample_size**2 for search in passes)
    work_done = 0
    batches: list[Spots] = []
    for sample_size, view in passes:
        sample_rows = order[:sample_size]
        index = NeighbourIndex(views[view].points[sample_rows])
        # A row is its own nearest neighbour, so one more is asked for.
        neighbour_count = 1 + min(_NEIGHBOURS, sample_size // 3)
        blocks = []
        for start in range(0, sample_size, _BLOCK_ROWS):
            share_done = 0.05 + 0.9 * (work_done + start * sample_size) / total_work
            if not deadline.has_time_left(share_done, "measuring densities"):
                return _join_spots(batches)
            blocks.append(index.nearest(index.points[start : start + _BLOCK_ROWS], neighbour_count))
        balls = _CandidateBalls(join_neighbours(blocks))
        shuffled = NeighbourIndex(views[view].draw_shuffled(_SHUFFLED_COPIES * sample_size, rng))
        expected_by_chance = balls.count_shuffled_points(shuffled, index.points) / _SHUFFLED_COPIES
        batches.append(balls.choose_best(expected_by_chance, sample_rows, view=view, table_rows=table_rows))
        work_done += sample_size**2
    return _join_spots(batches)


def _plan_passes(row_count: int, view_count: int) -> list[_SearchPass]:
    """Small samples come first, so that a search that is cut short still has the larger groups."""
    if row_count < _MIN_TABLE_ROWS:
        return []
    sample_sizes = [row_count]
    while sample_sizes[-1] // _SAMPLE_SHRINK_FACTOR >= _MIN_SAMPLE_ROWS:
        sample_sizes.append(sample_sizes[-1] // _SAMPLE_SHRINK_FACTOR)
    passes: list[_SearchPass] = []
    for sample_size in reversed(sample_sizes):
        first_view = max(view_count - 2, 0) if sample_size > _LARGE_SAMPLE_ROWS else 0
        passes.extend(_SearchPass(sample_size, view) for view in range(first_view, view_count))
    return passes


def _join_spots(batches: list[Spots]) -> Spots:
    if not batches:
        no_ints = np.empty(0, np.int64)
        no_floats = np.empty(0)
        return Spots(no_ints, no_ints, no_floats, no_floats, no_floats, no_floats, no_floats, np.empty(0, np.bool_))
    return Spots(
        rows=np.concatenate([batch.rows for batch in batches]),
        views=np.concatenate([batch.views for batch in batches]),
        radii=np.concatenate([batch.radii for batch in batches]),
        extents=np.concatenate([batch.extents for batch in batches], dtype=np.float64),
        sizes=np.concatenate([batch.sizes for batch in batches]),
        density_ratios=np.concatenate([batch.density_ratios for batch in batches]),
        scores=np.concatenate([batch.scores for batch in batches]),
        is_confident=np.concatenate([batch.is_confident for batch in batches]),
    )


class _CandidateBalls:
    """A ball of each size around the most promising rows of a sample. Arrays are (candidates, sizes).

    What a ball should hold is estimated in three ways: from how much farther its row's last neighbour is, from equal
    balls around the farthest neighbours, and from rows of shuffled columns.
    """

    def __init__(self, neighbours: Neighbours) -> None:
        distances = neighbours.distances.clip(min=1e-9)
        neighbour_count = distances.shape[1] - 1
        self._sizes = _BALL_SIZES[neighbour_count >= 2 * _BALL_SIZES]

        # A count grows as the radius to the power of the intrinsic dimension, which the median row gives.
        log_radius_ratios = np.log(distances[:, -1:] / distances[:, self._sizes], dtype=np.float64)
        log_count_ratios = np.log(neighbour_count / (self._sizes - 1 / 3))
        dimensions = log_count_ratios / np.median(log_radius_ratios, axis=0).clip(min=1e-9)
        expected = (neighbour_count * np.exp(-dimensions * log_radius_ratios)).clip(min=1e-30)

        ranking = np.argsort(-_poisson_excess(self._sizes, expected).max(axis=1), kind="stable")
        candidates = ranking[: min(_MAX_CANDIDATES, max(len(ranking) // 4, _MIN_CANDIDATES))]
        self._candidates = candidates
        self._expected_by_distance = expected[candidates]
        self._radii = distances[candidates][:, self._sizes]
        self._outer_radii = distances[candidates, -1]

        ring_size = min(_RING_NEIGHBOURS, neighbour_count // 4)
        ring = neighbours.indices[candidates, -ring_size:]
        ring_distances = distances[ring, 1:].reshape(len(candidates), -1)
        # Half a row, over the whole ring.
        self._min_expected = 0.5 / ring_size
        self._expected_by_ring = self._count_within_radii(ring_distances) / ring_size + self._min_expected

    def count_shuffled_points(self, shuffled: NeighbourIndex, sample_points: Points) -> Ints:
        """How many of the shuffled points each ball holds."""
        neighbours = shuffled.nearest(sample_points[self._candidates], _SHUFFLED_COPIES * int(self._sizes[-1]))
        return self._count_within_radii(neighbours.distances)

    def choose_best(self, expected_by_chance: Floats, sample_rows: Ints, *, view: int, table_rows: int) -> Spots:
        """Each candidate's best ball. Confidence is judged against the highest of the three estimates."""
        expected = np.maximum(np.sqrt(self._expected_by_distance * self._expected_by_ring), expected_by_chance)
        highest_expected = np.max([self._expected_by_distance, self._expected_by_ring, expected_by_chance], axis=0)
        cautious_scores = _poisson_excess(self._sizes, highest_expected).max(axis=1)
        scores = _poisson_excess(self._sizes, expected)
        every_candidate = np.arange(len(scores))
        best_ball = scores.argmax(axis=1)
        radii = self._radii[every_candidate, best_ball].astype(np.float64)
        sizes = self._sizes[best_ball]
        return Spots(
            rows=sample_rows[self._candidates],
            views=np.full(len(scores), view),
            radii=radii,
            extents=np.minimum(np.sqrt(radii * self._outer_radii), 3 * radii),
            sizes=(sizes + 1) * table_rows / len(sample_rows),
            density_ratios=sizes / np.maximum(expected[every_candidate, best_ball], self._min_expected),
            scores=scores[every_candidate, best_ball],
            is_confident=cautious_scores > np.log(table_rows) + _CONFIDENCE_MARGIN,
        )

    def _count_within_radii(self, distances: Points) -> Ints:
        return np.column_stack([(distances <= radii[:, None]).sum(axis=1) for radii in self._radii.T])


def _poisson_excess(counts: Ints, expected: Floats) -> Floats:
    """The Poisson log-likelihood ratio of counts above what was expected; 0 where there is no excess."""
    expected = np.minimum(expected, counts)
    return np.asarray(counts * np.log(counts / expected) - counts + expected)
