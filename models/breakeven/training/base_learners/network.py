"""The mean of a few small ReLU networks, trained side by side, which learn to drop the inputs they do not need."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored
from breakeven.training.inputs import Encoded

_NETWORKS, _MOST_INPUTS, _HIDDEN = 6, 48, (12, 12)
_BATCH_ROWS, _RARE_SHARE = 192, 0.35
_LEARNING_RATE = 0.02
_DECAY, _INPUT_DECAY = 0.1, 0.3
_EMPHASIS = 0.1

# Weights (networks, inputs, outputs) and biases (networks, 1, outputs).
_Layers = list[tuple[Floats, Floats]]


class Networks:
    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.encoder, self.inputs = problem.encoder, problem.most_relevant(_MOST_INPUTS)
        emphasis = problem.emphasis(self.inputs, _EMPHASIS)
        x = problem.encoded.values[self.inputs].T * emphasis
        self.layers = [(w.astype(np.float64), b.astype(np.float64)) for w, b in _train(x, problem, rng)]
        self.layers[0][0][:] *= emphasis[:, None]
        for array in self.layers[-1]:
            array /= _NETWORKS
        self.layers[-1][1][:] += _level_error(self.layers, problem, self.inputs) / _NETWORKS

    def scores(self, encoded: Encoded) -> Floats:
        return np.asarray(_forward(self.layers, encoded.values[self.inputs].T)[-1].sum(axis=0).T)

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        columns = np.array([place(self.encoder.inputs[index]) for index in self.inputs])
        return Stored([Network(columns, tuple(Layer(w[i], b[i, 0]) for w, b in self.layers)) for i in range(_NETWORKS)])


class _Parameters:
    """Every layer as views of one flat array, so that an optimiser's step is a few array operations."""

    def __init__(self, inputs: int) -> None:
        widths = list(pairwise((inputs, *_HIDDEN, 1)))
        shapes = [(_NETWORKS, rows, outputs) for width, outputs in widths for rows in (width, 1)]
        sizes = np.prod(shapes, axis=1)
        self.flat = np.zeros(sizes.sum(), np.float32)
        views = [part.reshape(shape) for part, shape in zip(np.split(self.flat, sizes.cumsum()), shapes, strict=False)]
        self.layers: _Layers = list(zip(views[::2], views[1::2], strict=True))


class _Adam:
    def __init__(self, size: int) -> None:
        self.mean, self.square, self.steps = np.zeros(size, np.float32), np.zeros(size, np.float32), 0

    def step(self, parameters: Floats, gradient: Floats, rate: float) -> None:
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient * gradient + 1e-20 - self.square)
        rate *= (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        parameters -= rate * self.mean / (np.sqrt(self.square) + 1e-5)
        if self.steps % 20 == 0:  # dead units decay into subnormal numbers, which are many times slower
            parameters[np.abs(parameters) < 1e-7] = 0
            self.mean[np.abs(self.mean) < 1e-12] = 0


def _forward(layers: _Layers, x: Floats) -> list[Floats]:
    """Each layer's input, then the output."""
    units = [x]
    for number, (weights, bias) in enumerate(layers, 1):
        summed = units[-1] @ weights + bias
        units.append(summed if number == len(layers) else np.maximum(summed, 0, out=summed))
    return units


def _backward(layers: _Layers, units: list[Floats], error: Floats, gradients: _Layers) -> None:
    for number in reversed(range(len(layers))):
        gradients[number][0][:] = units[number].swapaxes(-1, -2) @ error
        gradients[number][1][:] = np.ones((1, _BATCH_ROWS), np.float32) @ error
        if number:
            error = error @ layers[number][0].swapaxes(1, 2) * (units[number] > 0)


def _level_error(layers: _Layers, problem: Problem, inputs: Ints) -> float:
    """What the logits lack to give the training rows their prior. The last batches leave each fit a little off."""
    blocks = np.array_split(problem.encoded.values, 1 + len(problem.data.rows) // 10_000, axis=1)
    scores = np.concatenate([_forward(layers, block[inputs].T)[-1].sum(axis=0).ravel() for block in blocks])
    p = expit(scores + problem.base_logit)
    return float(problem.data.weights @ (problem.data.is_positive - p) / (problem.data.weights @ (p * (1 - p)) + 1))


def _initial(inputs: int, rng: Generator) -> _Parameters:
    parameters = _Parameters(inputs)
    for (weights, _), scale in zip(parameters.layers, (0.5, 1.0, 0.4), strict=True):
        weights[:] = rng.normal(0, scale / np.sqrt(weights.shape[1]), weights.shape)
    first_bias = parameters.layers[0][1]
    first_bias[:] = rng.normal(0, 0.3, first_bias.shape)
    return parameters


def _train(x: Floats, problem: Problem, rng: Generator) -> _Layers:
    """Batches favour the rare class, and their rows are weighted back, so the loss is the natural one."""
    data, base_logit, x = problem.data, problem.base_logit, x.astype("float32", order="C")
    share = np.clip(data.prior, _RARE_SHARE, 1 - _RARE_SHARE)
    boosts = np.where(data.is_positive, share / data.prior, (1 - share) / (1 - data.prior))
    variance = data.prior * (1 - data.prior)
    scales, y = np.array([1 / (boosts * variance * _BATCH_ROWS), data.is_positive], np.float32)[:, :, None]
    # The gradient of pure noise shrinks with this root, so one setting of the penalties suits every size.
    noise = 1 / np.sqrt(len(x) * variance)
    parameters, gradient, decay = _initial(x.shape[1], rng), _Parameters(x.shape[1]), _Parameters(x.shape[1])
    for weights, _ in decay.layers:
        weights[:] = noise * _DECAY
    adam, steps = _Adam(len(parameters.flat)), int(np.clip(problem.rare_rows / 2, 400, 5000))
    chances = boosts * data.weights
    for step, batch in enumerate(rng.choice(len(x), (steps, _BATCH_ROWS), p=chances / chances.sum())):
        units = _forward(parameters.layers, x[batch])
        _backward(parameters.layers, units, (expit(units[-1] + base_logit) - y[batch]) * scales[batch], gradient.layers)
        if step % 10 == 0 and step > steps / 10:  # a group lasso on each input's weights, as a decay that varies
            norms = np.sqrt((parameters.layers[0][0] ** 2).sum(axis=2, keepdims=True).mean(axis=0)) + 0.01
            decay.layers[0][0][:] = noise * (_DECAY + _INPUT_DECAY / norms)
        rate = _LEARNING_RATE * min(1, 2 * (1 - step / steps))
        adam.step(parameters.flat, gradient.flat + decay.flat * parameters.flat, rate)
    return parameters.layers
