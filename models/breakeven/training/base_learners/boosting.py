"""Boosted trees whose splits are drawn, not picked, and that learn which inputs are worth trying."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from breakeven._base.arrays import Floats
from breakeven.model.form import TreeNodes, Trees
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored, tree_nodes
from breakeven.training.base_learners.growing import NOISE_DRAWS, Growth, Nodes, Round, RowIndices, add_tree, grow
from breakeven.training.inputs import Encoded

_CANDIDATES = 12
_ROWS_PER_TREE, _INPUTS_PER_SPLIT = 10_000, 24
_GAIN_OF_NOISE = 2.0


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """An input's preference is the gain that it has brought, to the power `focus`."""

    rounds: int
    learning_rate: float
    growth: Growth
    row_share: float = 0.5
    focus: float = 0.0
    most_splits: int


_SURVEY = Schedule(
    rounds=40,
    learning_rate=0.15,
    growth=Growth(depth=5, l2=5.0, temperature=4.0, min_gain=0.0, input_share=0.4),
    most_splits=2_000,
)


class Boosting:
    """The candidates are the first so many trees."""

    def __init__(self, problem: Problem, rng: Generator, schedule: Schedule) -> None:
        self.encoder, bins = problem.encoder, problem.encoded.bins
        self.lengths = np.geomspace(schedule.rounds / 20, schedule.rounds, _CANDIDATES).round().astype(np.int64)
        self.trees: list[Nodes] = []
        self.gains = np.zeros(len(bins))
        bin_counts = np.array([len(edges) + 1 for edges in self.encoder.edges])
        logits, noise = np.full(bins.shape[1], problem.base_logit), rng.gumbel(size=NOISE_DRAWS)
        growth = schedule.growth._replace(input_share=min(schedule.growth.input_share, _INPUTS_PER_SPLIT / len(bins)))
        draws, splits = rng.random(2 * len(logits)), 0
        for seed, start in rng.integers([2**31, len(logits)], size=(schedule.rounds, 2)):
            rows, gradients = _draw_rows(problem, logits, draws[start : start + len(logits)], schedule.row_share)
            preferences = (self.gains + 0.1 * self.gains.mean() + 1) ** schedule.focus
            state = Round(bins, bin_counts, gradients, preferences / preferences.mean(), noise)
            nodes = grow(rows, state, growth, seed).copy()
            splits += len(nodes) // 2
            if splits > schedule.most_splits:
                break
            nodes["value"] *= schedule.learning_rate
            add_tree(nodes, bins, logits)
            self.gains += np.bincount(nodes["input"], np.maximum(nodes["gain"] - _GAIN_OF_NOISE, 0), len(bins))
            self.trees.append(nodes)

    def scores(self, encoded: Encoded) -> Floats:
        added = np.zeros((_CANDIDATES, len(encoded.rows)))
        for number, nodes in enumerate(self.trees):
            add_tree(nodes, encoded.bins, added[np.searchsorted(self.lengths, number, side="right")])
        return added.cumsum(axis=0)

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        return Stored([Trees.from_nodes([self._nodes(tree, place) for tree in self.trees[: self.lengths[candidate]]])])

    def _nodes(self, tree: Nodes, place: ColumnIndexer) -> TreeNodes:
        left = np.where(tree["left"] == np.arange(len(tree)), -1, tree["left"].astype(np.int64))
        return tree_nodes(
            self.encoder,
            place,
            left=left,
            right=left + 1,
            inputs=tree["input"],
            last_left_bin=tree["last_left_bin"],
            values=tree["value"],
        )


def survey(problem: Problem, rng: Generator) -> Floats:
    """Each input's relevance, with mean 1, by the gain that it brings a short run of boosting."""
    gains = Boosting(problem, rng, _SURVEY).gains + 1e-3
    return np.asarray(gains / gains.mean())


def _draw_rows(problem: Problem, logits: Floats, draws: Floats, row_share: float) -> tuple[RowIndices, Floats]:
    """Rows with large residuals are likelier drawn, and each is weighted by the inverse of its chance."""
    p, weights = expit(logits), problem.data.weights
    residuals = weights * (problem.data.is_positive - p)
    sizes = np.abs(residuals)
    share = min(row_share, max(_ROWS_PER_TREE, problem.rare_rows) / len(p))
    chances = np.minimum(share / 2 * (1 + sizes / (sizes.mean() + 1e-300)), 1)
    gradients = np.column_stack([residuals / chances, weights * p * (1 - p) / chances])
    return np.flatnonzero(draws < chances).astype(np.uint32), gradients
