"""A vote of the nearest training rows, in which nearer ones count more. The candidates are numbers of neighbours."""

import numpy as np
from numpy.random import Generator
from sklearn.neighbors import NearestNeighbors

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import REACH_EPSILON, NearestCentres
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore
from breakeven.training.catalog.options import NeighboursOptions
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.strategies.distances import DistanceSpace
from breakeven.training.strategies.resampling import limit_rows
from breakeven.training.strategies.tree_sum import candidate_sizes

_MAX_ROWS = 5_000
# The prior counts as this many rows in every vote, which keeps the log-odds finite.
_PRIOR_ROWS = 2.0
_BLOCK_ROWS = 256
_FAR_AWAY = 1000


class NeighbourVote:
    """An estimator that scores the log-odds of a vote among the nearest centres, as the stored `NearestCentres` does.

    `votes` is (centres + 1, 2): each centre's weight for the negative and the positive class, and last the prior's,
    which always counts. A neighbour's vote fades with its squared distance, to 0 at the first centre that is left out.
    """

    def __init__(self, space: DistanceSpace, centres: Floats, votes: Floats, neighbour_counts: Ints) -> None:
        if len(centres) == 1:
            # Add a far centre with no votes, for the lone one's vote to fade towards.
            centres = np.vstack([centres, centres + _FAR_AWAY])
            votes = np.insert(votes, 1, 0, axis=0)
        self.space = space
        self.centres = centres
        self.votes = votes
        self.neighbour_counts = neighbour_counts.clip(max=len(centres) - 1)

    def scores(self, encoded: EncodedRows) -> Floats:
        points = self.space.project(encoded)
        search = NearestNeighbors(n_neighbors=self.neighbour_counts.max() + 1, algorithm="brute").fit(self.centres)
        neighbours = search.kneighbors(points, return_distance=False)
        blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(points), _BLOCK_ROWS)]
        return np.hstack([self._score_block(points[block], neighbours[block]) for block in blocks])

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        columns = self.space.stored_columns(index_of)
        neighbour_count = int(self.neighbour_counts[candidate])
        return StoredScore([NearestCentres(columns, self.space.projection, self.centres, self.votes, neighbour_count)])

    def _score_block(self, points: Floats, neighbours: Ints) -> Floats:
        # The search's own distances come from dot products, and are too rough for close rows.
        squared_distances = np.square(self.centres[neighbours] - points[:, None]).sum(axis=2)
        # The squared distance to the first centre that each candidate leaves out, (candidates, rows, 1).
        bandwidths = np.sort(squared_distances).T[self.neighbour_counts, :, None]
        weights = ((bandwidths - squared_distances) / (bandwidths + REACH_EPSILON)).clip(min=0)
        prior_votes = self.votes[-1]
        # The axes are candidates (c), rows (r), neighbours (n) and classes (s).
        totals = np.einsum("crn,rns->crs", weights, self.votes[neighbours]) + prior_votes
        return np.asarray(np.log(totals[..., 1] / totals[..., 0]))


def fit(problem: BinaryProblem, rng: Generator, options: NeighboursOptions) -> NeighbourVote:
    space = DistanceSpace.fit(problem)
    subset = limit_rows(problem, _MAX_ROWS, rng)
    data = subset.data
    # Equal rows share one centre, which has all their votes.
    centres, centre_of_row = np.unique(space.project(subset.encoded), axis=0, return_inverse=True)
    votes = np.zeros((len(centres), 2))
    np.add.at(votes, (centre_of_row, data.is_positive.astype(np.int64)), data.weights)
    prior_votes = _PRIOR_ROWS * np.array([1 - data.prior, data.prior])
    # Sorted centres would each be nearer than the last, which is slow to score.
    order = rng.permutation(len(centres))
    all_votes = np.vstack([votes[order], prior_votes])
    return NeighbourVote(space, centres[order], all_votes, candidate_sizes(options.neighbours))
