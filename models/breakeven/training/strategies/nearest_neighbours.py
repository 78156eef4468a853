"""A vote of the nearest rows, in which nearer ones count more. The candidates are numbers of neighbours."""

import numpy as np
from numpy.random import Generator
from sklearn.neighbors import NearestNeighbors

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import LEAST_REACH, Nearest
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored
from breakeven.training.catalog.options import Neighbours
from breakeven.training.inputs import Encoded
from breakeven.training.strategies.rows import at_most
from breakeven.training.strategies.space import Space
from breakeven.training.strategies.trees import stages

_MOST_ROWS = 5_000
_PRIOR_VOTES = 2.0
_BLOCK_ROWS = 256


class Vote:
    """Scores as `Nearest` does; `votes` ends in the row that always counts."""

    def __init__(self, space: Space, centres: Floats, votes: Floats, neighbours: Ints) -> None:
        if len(centres) == 1:  # a far and silent centre, for the lone one's vote to fade towards
            centres, votes = np.vstack([centres, centres + 1000]), np.insert(votes, 1, 0, axis=0)
        self.space, self.centres, self.votes = space, centres, votes
        self.neighbours = neighbours.clip(max=len(centres) - 1)

    def scores(self, encoded: Encoded) -> Floats:
        points = self.space.points(encoded)
        search = NearestNeighbors(n_neighbors=self.neighbours.max() + 1, algorithm="brute").fit(self.centres)
        nearest = search.kneighbors(points, return_distance=False)
        blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(points), _BLOCK_ROWS)]
        return np.hstack([self._log_odds(points[block], nearest[block]) for block in blocks])

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        columns, neighbours = self.space.columns(place), int(self.neighbours[candidate])
        return Stored([Nearest(columns, self.space.projection, self.centres, self.votes, neighbours)])

    def _log_odds(self, points: Floats, nearest: Ints) -> Floats:
        # The search's own distances come from dot products, and are too rough for close rows.
        squares = np.square(self.centres[nearest] - points[:, None]).sum(axis=2)
        reach = np.sort(squares).T[self.neighbours, :, None]
        weights = ((reach - squares) / (reach + LEAST_REACH)).clip(0)
        totals = np.einsum("crn,rns->crs", weights, self.votes[nearest]) + self.votes[-1]
        return np.asarray(np.log(totals[..., 1] / totals[..., 0]))


def fit(problem: Problem, rng: Generator, options: Neighbours) -> Vote:
    space, part = Space.of(problem), at_most(problem, _MOST_ROWS, rng)
    centres, centre_of = np.unique(space.points(part.encoded), axis=0, return_inverse=True)
    votes = np.zeros((len(centres) + 1, 2))
    np.add.at(votes, (centre_of, part.data.is_positive.astype(np.int64)), part.data.weights)
    votes[-1] = _PRIOR_VOTES * np.array([1 - part.data.prior, part.data.prior])
    order = rng.permutation(len(centres))  # sorted centres would each be nearer than the last, which is slow to score
    return Vote(space, centres[order], votes[np.append(order, -1)], stages(options.neighbours))
