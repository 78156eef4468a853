"""An autoencoder that recognises positives: a narrow network learns to reconstruct the positive rows, and no others.

The better it reconstructs a row, by the mean absolute error, the likelier that row is positive. Negative rows set only
the score's zero and its unit. The network never saw them, so those hold from fold to fold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.neural_network import MLPRegressor

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, StoredScore
from breakeven.training.catalog.options import AutoencoderOptions
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.distances import DistanceSpace
from breakeven.training.strategies.mixing import layer_without_bias, weighted_sum_of
from breakeven.training.strategies.resampling import draw_distinct_rows, take_rows

_MAX_POSITIVE_ROWS = 1_000
_MAX_NEGATIVE_ROWS = 5_000
# The standard deviation of the noise added to the network's input, without which a few rows are learned by heart.
_INPUT_NOISE = 0.5
# The score's zero is put where this share of the negatives lies above it.
_FALSE_POSITIVE_RATE = 0.1
# Added to the score's unit, in case all negatives score alike.
_MIN_UNIT = 0.01


@dataclass(frozen=True)
class _ReconstructionScore:
    """Scores minus the mean absolute error with which `network` reconstructs a row's offset from `centre`."""

    space: DistanceSpace
    centre: Floats
    network: MLPRegressor

    def scores(self, encoded: EncodedRows) -> Floats:
        points = self.space.project(encoded) - self.centre
        errors = self.network.predict(points).reshape(points.shape) - points
        return np.asarray(-np.abs(errors).mean(axis=1))[None]

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        """One ReLU network that computes the whole score.

        Its first layer holds the hidden units, and carries the point x along as relu(x) and relu(-x). Its second
        holds the error e as relu(e) and relu(-e), whose sum is |e|. Its third takes minus the mean.
        """
        encoder_weights, decoder_weights = self.network.coefs_
        encoder_bias, decoder_bias = self.network.intercepts_
        dimensions = len(self.centre)
        identity = np.eye(dimensions)

        hidden_weights = np.hstack([encoder_weights, identity, -identity])
        hidden_bias = np.pad(encoder_bias, (0, 2 * dimensions)) - self.centre @ hidden_weights
        error_weights = np.vstack([decoder_weights, -identity, identity])
        layers = (
            Layer(self.space.projection.weights @ hidden_weights, hidden_bias),
            Layer(np.hstack([error_weights, -error_weights]), np.append(decoder_bias, -decoder_bias)),
            layer_without_bias(np.full((2 * dimensions, 1), -1 / dimensions)),
        )
        return StoredScore([Network(self.space.stored_columns(index_of), layers)])


def fit(problem: BinaryProblem, rng: Generator, options: AutoencoderOptions) -> Estimator:
    space = DistanceSpace.fit(problem)
    is_positive = problem.data.is_positive
    positives = take_rows(problem, draw_distinct_rows(problem, is_positive, _MAX_POSITIVE_ROWS, rng))
    points = space.project(positives.encoded)
    centre = points.mean(axis=0)
    reconstruction = _ReconstructionScore(space, centre, _train_network(points - centre, rng, options))

    negatives = take_rows(problem, draw_distinct_rows(problem, ~is_positive, _MAX_NEGATIVE_ROWS, rng))
    negative_scores = reconstruction.scores(negatives.encoded)
    unit = negative_scores.std() + _MIN_UNIT
    threshold = float(np.quantile(negative_scores, 1 - _FALSE_POSITIVE_RATE))
    return weighted_sum_of([reconstruction], np.array([1 / unit]), bias=-threshold / unit)


def _train_network(points: Floats, rng: Generator, options: AutoencoderOptions) -> MLPRegressor:
    """Trains a denoising autoencoder with one hidden layer, with fresh noise in each epoch."""
    dimensions = points.shape[1]
    units = min(options.units, max(dimensions // 2, 1))
    network = MLPRegressor(hidden_layer_sizes=(units,), alpha=0.1, learning_rate_init=0.03, random_state=draw_seed(rng))
    # scikit-learn wants a single target as a vector.
    targets = points if dimensions > 1 else points.ravel()
    for _ in range(options.epochs):
        network.partial_fit(points + rng.normal(0, _INPUT_NOISE, points.shape), targets)
    return network
