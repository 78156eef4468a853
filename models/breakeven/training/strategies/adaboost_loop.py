"""The boosting loop that AdaBoost's variants share. The candidates are numbers of trees."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven._base.arrays import Flags, Floats
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.catalog.options import AdaBoostOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.resampling import limit_rows
from breakeven.training.strategies.tree_sum import BinMatrix, FittedTree, TreeSum, bin_matrix, candidate_sizes

MAX_BOOSTED_ROWS = 10_000
_MAX_INPUTS_PER_SPLIT = 16
# No weight falls below this share of the largest, so that none underflows to 0.
_MIN_RELATIVE_WEIGHT = 1e-100


class RoundRows(NamedTuple):
    """What one round's tree is fitted on."""

    bins: BinMatrix
    is_positive: Flags
    weights: Floats


class WeightedConfusion(NamedTuple):
    """The share of the rows' weight that a tree puts in each cell of the confusion matrix."""

    true_negative: float
    false_negative: float
    false_positive: float
    true_positive: float


class VoteStrengths(NamedTuple):
    """How much a tree's vote for each class counts: AdaBoost's alpha."""

    negative: float
    positive: float


def build_weak_learner(problem: BinaryProblem, options: AdaBoostOptions, rng: Generator) -> DecisionTreeClassifier:
    max_inputs = min(len(problem.encoder.inputs), _MAX_INPUTS_PER_SPLIT)
    return DecisionTreeClassifier(max_depth=options.depth, max_features=max_inputs, random_state=draw_seed(rng))


def positive_node_mask(tree: FittedTree) -> Flags:
    """Marks the nodes at which the tree votes for the positive class."""
    class_shares = tree.value[:, 0]
    return np.asarray(class_shares.argmax(axis=1) == 1)


class AdaBoostLoop:
    """Discrete AdaBoost. A variant overrides some of the four steps that `run` calls."""

    def __init__(self, problem: BinaryProblem, rng: Generator, options: AdaBoostOptions) -> None:
        self.problem = limit_rows(problem, MAX_BOOSTED_ROWS, rng)
        self.rng = rng
        self.options = options
        self.bins = bin_matrix(self.problem.encoded)
        self.is_positive = self.problem.data.is_positive

    def initial_weights(self) -> Floats:
        return self.problem.data.weights

    def round_rows(self, weights: Floats) -> RoundRows:
        return RoundRows(self.bins, self.is_positive, weights)

    def vote_strengths(self, confusion: WeightedConfusion) -> VoteStrengths:
        correct = confusion.true_negative + confusion.true_positive
        wrong = confusion.false_positive + confusion.false_negative
        strength = np.log(correct / wrong) / 2
        return VoteStrengths(negative=strength, positive=strength)

    def log_weight_changes(self, margins: Floats) -> Floats:
        """What each row's log weight gains. A margin is positive where the vote was right."""
        return -margins

    def run(self) -> TreeSum:
        """Fits a tree in each round, and shifts weight to the rows that it got wrong."""
        weights = self.initial_weights()
        label_signs = np.where(self.is_positive, 1, -1)
        learning_rate = self.options.learning_rate
        trees = []
        node_values = []
        for _ in range(self.options.trees):
            weights = weights / weights.sum()
            tree = self._fit_tree(weights)
            leaves = tree.apply(self.bins)
            is_positive_node = positive_node_mask(tree)
            strengths = self.vote_strengths(self._measure_confusion(is_positive_node[leaves], weights))
            votes = learning_rate * np.where(is_positive_node, strengths.positive, -strengths.negative)

            weights = weights * np.exp(self.log_weight_changes(label_signs * votes[leaves]))
            weights = weights.clip(min=_MIN_RELATIVE_WEIGHT * weights.max())
            trees.append(tree)
            node_values.append(2 * votes)  # The sum of the votes estimates half the log-odds.
        return TreeSum(self.problem.encoder, trees, node_values, candidate_sizes(self.options.trees))

    def _fit_tree(self, weights: Floats) -> FittedTree:
        learner = build_weak_learner(self.problem, self.options, self.rng)
        rows = self.round_rows(weights)
        return learner.fit(rows.bins, rows.is_positive, sample_weight=rows.weights).tree_

    def _measure_confusion(self, is_voted_positive: Flags, weights: Floats) -> WeightedConfusion:
        # The two masks are read as the bits of a cell's number, in the order of WeightedConfusion's fields.
        cells = 2 * is_voted_positive + self.is_positive
        # Half a row in each cell keeps a faultless tree's vote finite.
        half_a_row = 0.5 / len(weights)
        return WeightedConfusion(*(np.bincount(cells, weights, minlength=4) + half_a_row))
