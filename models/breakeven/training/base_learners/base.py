"""What every base learner is given to fit on, and what it must offer once it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import BaseLearner, Column, Feature, TreeNodes
from breakeven.model.rule_form import Rule
from breakeven.training.preprocessing.inputs import EncodedRows, Encoder, LabelledRows, LearnerInput

# Returns the index among the stored model's columns of an input, or of a column as it is to be stored.
ColumnIndexer = Callable[[LearnerInput | Column], int]

# Added to every relevance, so that scaling by it silences no input altogether.
_RELEVANCE_FLOOR = 0.05


@dataclass(frozen=True)
class BinaryProblem:
    """What a base learner is fitted on: training rows for one class against the rest, and their encoding."""

    features: tuple[Feature, ...]
    data: LabelledRows
    encoder: Encoder
    encoded: EncodedRows
    relevance: Floats  # how much each input seems to matter, with mean 1
    chosen_shift: float = 0.0  # how far rows that were picked for labelling raise `base_logit`

    @property
    def base_logit(self) -> float:
        """The log-odds of the positive class in the training rows."""
        return float(logit(self.data.prior))

    @property
    def rare_rows(self) -> int:
        """The number of rows in the smaller class."""
        positives = int(self.data.is_positive.sum())
        return min(positives, len(self.data.rows) - positives)

    @property
    def directions(self) -> Ints:
        """For each input, 1 if a score must never fall as it rises, -1 if it must never rise, and else 0."""
        return np.array([self._direction_of(learner_input) for learner_input in self.encoder.inputs], np.int64)

    def _direction_of(self, learner_input: LearnerInput) -> int:
        """A monotone feature's inputs rise with it. The one that marks a missing value is level, and so is free."""
        direction = self.features[learner_input.axis.feature].monotone
        if direction == 0 or np.ptp(learner_input.profile[:-1]) == 0:
            return 0
        return direction

    def most_relevant(self, count: int) -> Ints:
        """Returns the indices of the `count` most relevant inputs, in ascending order."""
        return np.sort(np.argsort(-self.relevance, kind="stable")[:count])

    def relevance_scales(self, input_indices: Ints, power: float) -> Floats:
        """Returns factors that stretch these inputs by their relevance to this `power`. Their mean square is 1."""
        factors = (self.relevance[input_indices] + _RELEVANCE_FLOOR) ** power
        return np.asarray(factors / np.sqrt(np.mean(factors**2)))


@dataclass(frozen=True)
class StoredScore:
    """A score in the model's stored form: the sum of the scores that the stored base learners leave, plus `bias`."""

    base_learners: list[BaseLearner]
    bias: float = 0.0
    rules: tuple[Rule, ...] = ()


class Estimator(Protocol):
    """A fitted base learner.

    It offers one or more *candidates*, from the most regularised on, such as the first 10, 20 and 40 trees. The stack
    picks one by its out-of-fold scores.

    In the default ensemble a score is log-odds less those of the training rows, so downsampling does not move it.
    """

    def scores(self, encoded: EncodedRows, /) -> Floats:
        """Returns every candidate's scores, (candidates, rows)."""

    def stored(self, candidate: int, index_column: ColumnIndexer, /) -> StoredScore:
        """Returns one candidate's stored form. `index_column` gives the index of each column that it reads."""


FitLearner = Callable[[BinaryProblem, Generator], Estimator]


def convert_binned_tree(
    encoder: Encoder,
    index_column: ColumnIndexer,
    *,
    left: Ints,
    right: Ints,
    inputs: Ints,
    last_left_bin: Ints,
    values: Floats,
) -> TreeNodes:
    """Converts a tree that splits on the inputs' bins into one that splits on the stored model's columns.

    Each array has an entry for each node. `left` and `right` are its children, and `left` is negative at a leaf.
    """
    n_nodes = len(left)
    columns = np.zeros(n_nodes, np.int64)
    thresholds = np.zeros(n_nodes)
    for node in np.flatnonzero(left >= 0):
        columns[node] = index_column(encoder.inputs[inputs[node]])
        thresholds[node] = encoder.edges[inputs[node]][last_left_bin[node]]
    # A stored split has an upper bound and a side for missing values too. Neither is needed: no input is missing.
    upper_bounds = np.full(n_nodes, np.inf)
    missing_goes_right = np.zeros(n_nodes, np.bool_)
    return TreeNodes(left, right, columns, thresholds, upper_bounds, missing_goes_right, values)


def convert_sklearn_tree(
    encoder: Encoder, index_column: ColumnIndexer, tree: Any, last_left_bin: Ints, values: Floats
) -> TreeNodes:
    """Does what `convert_binned_tree` does, for the `tree_` of a fitted scikit-learn tree."""
    return convert_binned_tree(
        encoder,
        index_column,
        left=tree.children_left,
        right=tree.children_right,
        inputs=tree.feature,
        last_left_bin=last_left_bin,
        values=values,
    )
