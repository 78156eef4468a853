"""Gradient-boosted trees whose splits are drawn, not picked, and that learn which inputs are worth trying."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from breakeven._base.arrays import Floats
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore, convert_binned_tree
from breakeven.training.base_learners.tree_kernels import (
    NOISE_DRAWS,
    Nodes,
    RoundData,
    RowIndices,
    TreeParams,
    add_tree_scores,
    grow_tree,
)
from breakeven.training.preprocessing.inputs import EncodedRows

_N_CANDIDATES = 12
# The first candidate has this many times fewer trees than the last.
_CANDIDATE_RANGE = 20
# To bound the time, a tree is grown on about this many rows at most, and a split tries about this many inputs.
_ROWS_PER_TREE = 10_000
_INPUTS_PER_SPLIT = 24
# A split on noise gains about this much, so only what it gains beyond this is credited to its input.
_GAIN_OF_NOISE = 2.0
# Every input is credited with this share of the mean gain, so that none is shut out.
_MEAN_GAIN_SHARE = 0.1
_RELEVANCE_GAIN_FLOOR = 1e-3


@dataclass(frozen=True, kw_only=True)
class BoostingParams:
    """The hyperparameters of one run of boosting."""

    rounds: int
    learning_rate: float
    tree: TreeParams
    # A row with an average residual has this chance to be in a tree's sample. Above 1, smaller residuals are sure too.
    row_share: float = 0.5
    # An input is preferred by the gain that it has brought so far, to this power. At 0, all inputs are equal.
    focus: float = 0.0
    # Boosting stops before its trees have more splits than this.
    max_splits: int


_RELEVANCE_RUN = BoostingParams(
    rounds=40,
    learning_rate=0.15,
    tree=TreeParams(max_depth=5, l2=5.0, temperature=4.0, min_gain=0.0, input_share=0.4),
    max_splits=2_000,
)


class StochasticBoosting:
    """Boosted trees, whose candidates are the first so many trees. `gains` holds what each input's splits gained."""

    def __init__(self, problem: BinaryProblem, rng: Generator, params: BoostingParams) -> None:
        self._encoder = problem.encoder
        lengths = np.geomspace(params.rounds / _CANDIDATE_RANGE, params.rounds, _N_CANDIDATES)
        self._candidate_lengths = lengths.round().astype(np.int64)
        self._trees: list[Nodes] = []
        self.gains = np.zeros(len(problem.encoded.bins))
        self._boost(problem, rng, params)

    def _boost(self, problem: BinaryProblem, rng: Generator, params: BoostingParams) -> None:
        bins = problem.encoded.bins
        n_inputs, n_rows = bins.shape
        bin_counts = np.array([len(edges) + 1 for edges in self._encoder.edges])
        directions = problem.directions
        tree_params = params.tree._replace(input_share=min(params.tree.input_share, _INPUTS_PER_SPLIT / n_inputs))
        # Random numbers are drawn once, for speed. Each round reads them from a random offset.
        gumbel_noise = rng.gumbel(size=NOISE_DRAWS)
        uniform_draws = rng.random(2 * n_rows)
        seeds_and_offsets = rng.integers([2**31, n_rows], size=(params.rounds, 2))

        logits = np.full(n_rows, problem.base_logit)
        n_splits = 0
        for seed, offset in seeds_and_offsets:
            rows, gradients = _sample_rows(problem, logits, uniform_draws[offset : offset + n_rows], params.row_share)
            preferences = self._input_preferences(params.focus)
            round_data = RoundData(bins, bin_counts, gradients, preferences, directions, gumbel_noise)
            nodes = grow_tree(rows, round_data, tree_params, seed).copy()
            n_splits += len(nodes) // 2
            if n_splits > params.max_splits:
                break
            nodes["value"] *= params.learning_rate
            add_tree_scores(nodes, bins, logits)
            credited_gains = np.maximum(nodes["gain"] - _GAIN_OF_NOISE, 0)
            self.gains += np.bincount(nodes["input"], credited_gains, minlength=n_inputs)
            self._trees.append(nodes)

    def _input_preferences(self, focus: float) -> Floats:
        """Returns how much each input is favoured in the next tree, with mean 1."""
        preferences = (self.gains + _MEAN_GAIN_SHARE * self.gains.mean() + 1) ** focus
        return np.asarray(preferences / preferences.mean())

    def scores(self, encoded: EncodedRows) -> Floats:
        # Each tree is scored once, for the first candidate that has it. Later candidates get it by the running sum.
        increments = np.zeros((_N_CANDIDATES, len(encoded.rows)))
        for tree_index, nodes in enumerate(self._trees):
            first_candidate = np.searchsorted(self._candidate_lengths, tree_index, side="right")
            add_tree_scores(nodes, encoded.bins, increments[first_candidate])
        return increments.cumsum(axis=0)

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        trees = self._trees[: self._candidate_lengths[candidate]]
        return StoredScore([Trees.from_nodes([self._convert_tree(nodes, index_column) for nodes in trees])])

    def _convert_tree(self, nodes: Nodes, index_column: ColumnIndexer) -> TreeNodes:
        is_leaf = nodes["left"] == np.arange(len(nodes))
        left = np.where(is_leaf, -1, nodes["left"].astype(np.int64))
        return convert_binned_tree(
            self._encoder,
            index_column,
            left=left,
            right=left + 1,
            inputs=nodes["input"],
            last_left_bin=nodes["last_left_bin"],
            values=nodes["value"],
        )


def estimate_relevance(problem: BinaryProblem, rng: Generator) -> Floats:
    """Returns each input's relevance, with mean 1, going by the gain that it brings a short run of boosting."""
    gains = StochasticBoosting(problem, rng, _RELEVANCE_RUN).gains + _RELEVANCE_GAIN_FLOOR
    return np.asarray(gains / gains.mean())


def _sample_rows(problem: BinaryProblem, logits: Floats, draws: Floats, row_share: float) -> tuple[RowIndices, Floats]:
    """Samples the rows for one tree, and returns them with every row's residual and curvature, (rows, 2).

    This is importance sampling: rows with large residuals are likelier drawn, and each is weighted by the inverse of
    its chance. `draws` has a uniform random number for each row.
    """
    probabilities = expit(logits)
    weights = problem.data.weights
    residuals = weights * (problem.data.is_positive - probabilities)
    curvatures = weights * probabilities * (1 - probabilities)

    share = min(row_share, max(_ROWS_PER_TREE, problem.rare_rows) / len(logits))
    magnitudes = np.abs(residuals)
    # Half of the sample is spread evenly, and half in proportion to the residuals.
    chances = np.minimum(share / 2 * (1 + magnitudes / (magnitudes.mean() + 1e-300)), 1)
    gradients = np.column_stack([residuals / chances, curvatures / chances])
    return np.flatnonzero(draws < chances).astype(np.uint32), gradients
