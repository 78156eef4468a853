"""Estimators that combine the scores of other estimators, and their stored form, which is a small ReLU network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.form import BaseLearner, Layer, Mixer, Network, count_scores
from breakeven.model.rule_form import Rule
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, StoredScore
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput

_LARGER_THAN_ANY_SCORE = 1e9


def build_stored_mixture(parts: Sequence[StoredScore], first_layer: Layer, *later_layers: Layer) -> StoredScore:
    """Builds the stored form of a network that takes the score of each part, and has one output."""
    # A part's score is the sum of its base learners' scores and its bias, so the first layer takes on that sum.
    scores_per_part = [count_scores(part.base_learners) for part in parts]
    weights = np.repeat(first_layer.weights, scores_per_part, axis=0)
    bias = first_layer.bias + np.array([part.bias for part in parts]) @ first_layer.weights
    mixer = Mixer((Layer(weights, bias), *later_layers))

    base_learners: list[BaseLearner] = []
    rules: list[Rule] = []
    for part in parts:
        base_learners.extend(part.base_learners)
        rules.extend(part.rules)
    return StoredScore([*base_learners, mixer], rules=tuple(rules))


@dataclass(frozen=True)
class MixedEstimator:
    """A ReLU network over its parts' scores, candidate by candidate. A part with one candidate serves for all."""

    parts: Sequence[Estimator]
    layers: Sequence[Layer]

    def scores(self, encoded: EncodedRows) -> Floats:
        part_scores = np.broadcast_arrays(*(part.scores(encoded) for part in self.parts))
        first_layer, *later_layers = self.layers
        units = np.stack(part_scores, axis=-1) @ first_layer.weights + first_layer.bias
        for layer in later_layers:
            units = units.clip(min=0) @ layer.weights + layer.bias
        return np.asarray(units[..., 0])

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        return build_stored_mixture([part.stored(candidate, index_of) for part in self.parts], *self.layers)


@dataclass(frozen=True)
class AdditiveScore:
    """An estimator that adds up a constant and functions of one feature each."""

    terms: Sequence[LearnerInput]
    constant: float = 0.0

    def scores(self, encoded: EncodedRows) -> Floats:
        total = np.full((1, len(encoded.rows)), self.constant)
        for term in self.terms:
            total = total + term.axis.evaluate(term.profile, encoded.rows)
        return total

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        columns = np.array([index_of(term) for term in self.terms], np.int64)
        sum_layer = layer_without_bias(np.ones((len(columns), 1)))
        return StoredScore([Network(columns, (sum_layer,))], self.constant)


def layer_without_bias(weights: Floats | list[list[int]]) -> Layer:
    """A layer with these weights, (inputs, outputs), and a bias of zero."""
    outputs = np.shape(weights)[1]
    return Layer(np.array(weights, np.float64), np.zeros(outputs))


def weighted_sum_of(parts: Sequence[Estimator], weights: Floats, bias: float = 0.0) -> Estimator:
    return MixedEstimator(parts, [Layer(weights[:, None], np.array([bias]))])


def average_of(parts: Sequence[Estimator]) -> Estimator:
    return weighted_sum_of(parts, np.full(len(parts), 1 / len(parts)))


def maximum_of(parts: Sequence[Estimator]) -> Estimator:
    """The highest of the parts' scores, taken in pairs: max(a, b) = relu(a - b) + relu(b) - relu(-b)."""
    layers = [layer_without_bias([[1, 0, 0], [-1, 1, -1]]), layer_without_bias([[1], [1], [-1]])]
    maximum = parts[0]
    for part in parts[1:]:
        maximum = MixedEstimator([maximum, part], layers)
    return maximum


def gated_sum_of(parts: Sequence[Estimator], mutes: Sequence[Estimator]) -> Estimator:
    """The sum of the parts that are not muted. Each part has a mute, which scores 1 to silence it and otherwise 0.

    A score x passes as relu(x) - relu(-x). Its mute pushes both of those units far below zero.
    """
    identity = np.eye(len(parts))
    score_weights = np.hstack([identity, -identity])
    mute_weights = -_LARGER_THAN_ANY_SCORE * np.abs(score_weights)
    hidden_layer = layer_without_bias(np.vstack([score_weights, mute_weights]))
    output_layer = layer_without_bias(score_weights.sum(axis=0)[:, None])
    return MixedEstimator([*parts, *mutes], [hidden_layer, output_layer])
