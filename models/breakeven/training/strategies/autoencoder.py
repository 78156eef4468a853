"""Recognition in place of discrimination: a narrow network learns to reproduce the positive rows, and no others.

The better it reproduces a row, by the mean absolute error, the likelier that row is positive. Negative rows set only
the score's zero and its unit: the network never saw them, so those hold from fold to fold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.neural_network import MLPRegressor

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Problem, Stored
from breakeven.training.catalog.options import Autoencoder
from breakeven.training.inputs import Encoded
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.mixing import plain_layer, weighted
from breakeven.training.strategies.rows import drawn, take
from breakeven.training.strategies.space import Space

_MOST_ROWS = 1_000
_NOISE = 0.5  # added to its input, or a few rows would be learned by heart
_RECOGNISED_NEGATIVES = 0.1


@dataclass(frozen=True)
class _Recogniser:
    space: Space
    centre: Floats
    network: Any

    def scores(self, encoded: Encoded) -> Floats:
        x = self.space.points(encoded) - self.centre
        return np.asarray(-np.abs(self.network.predict(x).reshape(x.shape) - x).mean(axis=1))[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        """The point passes the hidden layer as its positive and negative parts, and so does the error after it."""
        (encoding, decoding), (first, second) = self.network.coefs_, self.network.intercepts_
        same = np.eye(len(self.centre))
        spread, errors = np.hstack([encoding, same, -same]), np.vstack([decoding, -same, same])
        layers = (
            Layer(self.space.projection.weights @ spread, np.pad(first, (0, 2 * len(same))) - self.centre @ spread),
            Layer(np.hstack([errors, -errors]), np.append(second, -second)),
            plain_layer(np.full((2 * len(same), 1), -1 / len(same))),
        )
        return Stored([Network(self.space.columns(place), layers)])


def fit(problem: Problem, rng: Generator, options: Autoencoder) -> Estimator:
    space, own = Space.of(problem), take(problem, drawn(problem, problem.data.is_positive, _MOST_ROWS, rng)).encoded
    centre = space.points(own).mean(axis=0)
    x = space.points(own) - centre
    units = min(options.units, max(x.shape[1] // 2, 1))
    network = MLPRegressor(hidden_layer_sizes=(units,), alpha=0.1, learning_rate_init=0.03, random_state=seed_from(rng))
    for _ in range(options.epochs):
        network.partial_fit(x + rng.normal(0, _NOISE, x.shape), x if x.shape[1] > 1 else x.ravel())
    fitted = _Recogniser(space, centre, network)
    usual = fitted.scores(take(problem, drawn(problem, ~problem.data.is_positive, 5 * _MOST_ROWS, rng)).encoded)
    unit = usual.std() + 0.01
    return weighted([fitted], np.array([1 / unit]), -float(np.quantile(usual, 1 - _RECOGNISED_NEGATIVES)) / unit)
