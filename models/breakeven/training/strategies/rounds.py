"""The loop that AdaBoost's variants share. The candidates are the first so many trees."""

from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven._base.arrays import Flags, Floats
from breakeven.training.base_learners.base import Problem
from breakeven.training.catalog.options import Rounds
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.rows import at_most
from breakeven.training.strategies.trees import TreeSum, bins_of, stages

MOST_ROWS = 10_000
_MOST_INPUTS_PER_SPLIT = 16


def weak_tree(problem: Problem, options: Rounds, rng: Generator) -> Any:
    inputs = min(len(problem.encoder.inputs), _MOST_INPUTS_PER_SPLIT)
    return DecisionTreeClassifier(max_depth=options.depth, max_features=inputs, random_state=seed_from(rng))


def says_positive(tree: Any) -> Flags:
    """By node."""
    return np.asarray(tree.value[:, 0].argmax(axis=1) == 1)


class AdaBoosting:
    """Plain AdaBoost. A variant overrides one of its steps."""

    def __init__(self, problem: Problem, rng: Generator, options: Rounds) -> None:
        self.problem, self.rng, self.options = at_most(problem, MOST_ROWS, rng), rng, options
        self.bins, self.is_positive = bins_of(self.problem.encoded), self.problem.data.is_positive

    def first_weights(self) -> Floats:
        return self.problem.data.weights

    def training_rows(self, weights: Floats) -> tuple[Any, Flags, Floats]:
        return self.bins, self.is_positive, weights

    def strengths(self, confusion: Floats) -> Floats:
        """Of a negative and of a positive vote, given the weight of rows by (vote, class)."""
        return np.full(2, np.log(np.trace(confusion) / np.trace(confusion[::-1])) / 2)

    def exponents(self, margins: Floats) -> Floats:
        """What each row's log weight gains. A margin is positive where the vote was right."""
        return -margins

    def run(self) -> TreeSum:
        weights, trees, values = self.first_weights(), [], []
        for _ in range(self.options.trees):
            weights = weights / weights.sum()
            tree = weak_tree(self.problem, self.options, self.rng).fit(*self.training_rows(weights)).tree_
            leaves, said = tree.apply(self.bins), says_positive(tree)
            # Half a row in each cell keeps a faultless tree's vote finite.
            confusion = np.bincount(2 * said[leaves] + self.is_positive, weights, 4).reshape(2, 2) + 0.5 / len(weights)
            against, favour = self.options.learning_rate * self.strengths(np.asarray(confusion))
            votes = np.where(said, favour, -against)
            weights = weights * np.exp(self.exponents(np.where(self.is_positive, 1, -1) * votes[leaves]))
            weights = weights.clip(1e-100 * weights.max())
            trees.append(tree)
            values.append(2 * votes)  # the sum of votes estimates half the log-odds
        return TreeSum(self.problem.encoder, trees, values, stages(self.options.trees))
