"""Scores that are made of other scores, as estimators and in the stored form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Mixer, Network, scores_after
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Stored
from breakeven.training.inputs import Encoded, LearnerInput

_BEYOND_ANY_SCORE = 1e9


def mixed(parts: Sequence[Stored], first: Layer, *later: Layer) -> Stored:
    """A network over the scores of `parts`, which has one output."""
    weights = np.repeat(first.weights, [scores_after(part.members) for part in parts], axis=0)
    mixer = Mixer((Layer(weights, first.bias + np.array([part.bias for part in parts]) @ first.weights), *later))
    members = [member for part in parts for member in part.members]
    return Stored([*members, mixer], rules=tuple(rule for part in parts for rule in part.rules))


@dataclass(frozen=True)
class Mixed:
    """A ReLU network over its parts' scores, candidate by candidate. A part with one candidate serves for all."""

    parts: Sequence[Estimator]
    layers: Sequence[Layer]

    def scores(self, encoded: Encoded) -> Floats:
        units = np.stack(np.broadcast_arrays(*(part.scores(encoded) for part in self.parts)), axis=-1)
        for number, layer in enumerate(self.layers):
            units = (units.clip(0) if number else units) @ layer.weights + layer.bias
        return np.asarray(units[..., 0])

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        return mixed([part.stored(candidate, place) for part in self.parts], *self.layers)


@dataclass(frozen=True)
class Curves:
    """The sum of functions of one feature each, and a constant."""

    terms: Sequence[LearnerInput]
    constant: float = 0.0

    def scores(self, encoded: Encoded) -> Floats:
        values = (term.axis.values(term.profile, encoded.rows) for term in self.terms)
        return sum(values, np.full((1, len(encoded.rows)), self.constant))

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        columns = np.array([place(term) for term in self.terms], np.int64)
        return Stored([Network(columns, (plain_layer(np.ones((len(columns), 1))),))], self.constant)


def plain_layer(weights: Floats | list[list[int]]) -> Layer:
    return Layer(np.array(weights, np.float64), np.zeros(np.shape(weights)[1]))


def weighted(parts: Sequence[Estimator], weights: Floats, bias: float = 0.0) -> Estimator:
    return Mixed(parts, [Layer(weights[:, None], np.array([bias]))])


def mean(parts: Sequence[Estimator]) -> Estimator:
    return weighted(parts, np.full(len(parts), 1 / len(parts)))


def largest(parts: Sequence[Estimator]) -> Estimator:
    """The larger of a and b is `relu(a - b) + relu(b) - relu(-b)`."""
    layers = [plain_layer([[1, 0, 0], [-1, 1, -1]]), plain_layer([[1], [1], [-1]])]
    return reduce(lambda a, b: Mixed([a, b], layers), parts)


def switched(parts: Sequence[Estimator], mutes: Sequence[Estimator]) -> Estimator:
    """The sum of the parts whose mute scores 0, and not 1."""
    signs = np.hstack([np.eye(len(parts)), -np.eye(len(parts))])
    layers = [plain_layer(np.vstack([signs, -_BEYOND_ANY_SCORE * np.abs(signs)])), plain_layer(signs.sum(0)[:, None])]
    return Mixed([*parts, *mutes], layers)
