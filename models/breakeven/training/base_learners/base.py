from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import BaseLearner, Column, Feature, TreeNodes
from breakeven.model.rule_form import Rule
from breakeven.training.inputs import Encoded, Encoder, Labelled, LearnerInput

# Gives an input, or a column as it is to be stored, its place among the stored model's columns.
ColumnIndexer = Callable[[LearnerInput | Column], int]


@dataclass(frozen=True)
class Problem:
    """What a member is fitted on. `relevance` says, with mean 1, how much each input seems to matter."""

    features: tuple[Feature, ...]
    data: Labelled
    encoder: Encoder
    encoded: Encoded
    relevance: Floats
    chosen_shift: float = 0.0  # how far rows that were picked for labelling raise `base_logit`

    @property
    def base_logit(self) -> float:
        return float(logit(self.data.prior))

    @property
    def rare_rows(self) -> int:
        positives = int(self.data.is_positive.sum())
        return min(positives, len(self.data.rows) - positives)

    def most_relevant(self, count: int) -> Ints:
        return np.sort(np.argsort(-self.relevance, kind="stable")[:count])

    def emphasis(self, inputs: Ints, power: float) -> Floats:
        """Factors that stretch the relevant inputs; their mean square is 1."""
        factors = (self.relevance[inputs] + 0.05) ** power
        return np.asarray(factors / np.sqrt(np.mean(factors**2)))


@dataclass(frozen=True)
class Stored:
    """The score is the sum of the scores that the members leave, plus `bias`."""

    members: list[BaseLearner]
    bias: float = 0.0
    rules: tuple[Rule, ...] = ()


class Estimator(Protocol):
    """A fitted member. It offers one or more *candidates*, from the most cautious on, for the stack to choose from.

    In the default recipe a score is log-odds less those of the training rows, so thinning a class does not move it.
    """

    def scores(self, encoded: Encoded) -> Floats:
        """(candidates, rows)"""

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored: ...


Learner = Callable[[Problem, Generator], Estimator]


def tree_nodes(
    encoder: Encoder,
    place: ColumnIndexer,
    *,
    left: Ints,
    right: Ints,
    inputs: Ints,
    last_left_bin: Ints,
    values: Floats,
) -> TreeNodes:
    """A tree over bins -> the same over columns. `left` is negative at a leaf."""
    columns, lows = np.zeros(len(left), np.int64), np.zeros(len(left))
    for node in np.flatnonzero(left >= 0):
        columns[node] = place(encoder.inputs[inputs[node]])
        lows[node] = encoder.edges[inputs[node]][last_left_bin[node]]
    return TreeNodes(left, right, columns, lows, np.full(len(left), np.inf), np.zeros(len(left), np.bool_), values)


def fitted_tree_nodes(
    encoder: Encoder, place: ColumnIndexer, tree: Any, last_left_bin: Ints, values: Floats
) -> TreeNodes:
    """The same, of a scikit-learn `tree_`."""
    children = {"left": tree.children_left, "right": tree.children_right}
    return tree_nodes(encoder, place, **children, inputs=tree.feature, last_left_bin=last_left_bin, values=values)
