"""The mean of a few small ReLU networks, trained together, which learn to drop the inputs that they do not need."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore
from breakeven.training.preprocessing.inputs import EncodedRows, LabelledRows

# The networks are trained in float32, for speed, and then kept in float64.
_AnyFloats = NDArray[np.floating[Any]]

_N_NETWORKS = 6
_MAX_INPUTS = 48
_HIDDEN_LAYER_SIZES = (12, 12)
_RELEVANCE_POWER = 0.1

# Standard deviations at the start: of each layer's weights, times the root of its inputs, and of the first biases.
_INITIAL_WEIGHT_SCALES = (0.5, 1.0, 0.4)
_INITIAL_BIAS_SCALE = 0.3

_BATCH_ROWS = 192
_MIN_RARE_SHARE_OF_BATCH = 0.35
_RARE_ROWS_PER_STEP = 2
_MIN_STEPS = 400
_MAX_STEPS = 5000
# It holds for the first half of the steps, and then falls in a straight line to 0.
_LEARNING_RATE = 0.02

_WEIGHT_DECAY = 0.1
# A group lasso on each input's weights. It starts after the first tenth of the steps, and is renewed at intervals.
_GROUP_LASSO = 0.3
_GROUP_LASSO_INTERVAL = 10
_GROUP_NORM_FLOOR = 0.01

# Adam (Kingma and Ba 2015). Each rate is 1 less the decay, written out because `1 - 0.9` is not exactly 0.1.
_FIRST_MOMENT_DECAY = 0.9
_FIRST_MOMENT_RATE = 0.1
_SECOND_MOMENT_DECAY = 0.99
_SECOND_MOMENT_RATE = 0.01
_ADAM_EPSILON = 1e-5

# Dead units decay into subnormal numbers, which are many times slower. These keep values away from that range.
_FLUSH_INTERVAL = 20
_NEGLIGIBLE_PARAMETER = 1e-7
_NEGLIGIBLE_FIRST_MOMENT = 1e-12
_SECOND_MOMENT_FLOOR = 1e-20

_BLOCK_ROWS = 10_000

# With monotone inputs, hidden units take turns to rise with them, to fall with them, and not to read them.
_UNIT_DIRECTIONS = (1, -1, 0)


class _StackedLayer(NamedTuple):
    """The same layer of all the networks."""

    weights: _AnyFloats  # (networks, inputs, outputs)
    bias: _AnyFloats  # (networks, 1, outputs)


class NetworkEnsemble:
    """The mean of several multilayer perceptrons that differ in their initial weights. It has one candidate."""

    def __init__(self, problem: BinaryProblem, rng: Generator) -> None:
        self._encoder = problem.encoder
        self._input_indices = problem.most_relevant(_MAX_INPUTS)
        input_scales = problem.relevance_scales(self._input_indices, _RELEVANCE_POWER)
        directions = problem.directions[self._input_indices]
        trained = _train(problem.encoded.values[self._input_indices].T * input_scales, directions, problem, rng)
        self._layers = [
            _StackedLayer(layer.weights.astype(np.float64), layer.bias.astype(np.float64)) for layer in trained
        ]

        # The first layer takes over the scaling of the inputs, and the last is scaled so that a sum gives the mean.
        first = self._layers[0]
        last = self._layers[-1]
        first.weights[:] *= input_scales[:, None]
        last.weights[:] /= _N_NETWORKS
        last.bias[:] /= _N_NETWORKS
        last.bias[:] += _intercept_correction(self._layers, problem, self._input_indices) / _N_NETWORKS

    def scores(self, encoded: EncodedRows) -> Floats:
        return _summed_output(self._layers, encoded.values[self._input_indices].T)[None]

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        columns = np.array([index_column(self._encoder.inputs[index]) for index in self._input_indices])
        return StoredScore([Network(columns, self._layers_of(network)) for network in range(_N_NETWORKS)])

    def _layers_of(self, network: int) -> tuple[Layer, ...]:
        return tuple(Layer(layer.weights[network], layer.bias[network, 0]) for layer in self._layers)


class _Parameters:
    """A float32 for every weight and bias, at first 0.

    The `layers` are views of the one array `flat`, so that an optimiser's step is a few array operations.
    """

    def __init__(self, n_inputs: int) -> None:
        shapes = []
        for layer_inputs, layer_outputs in pairwise((n_inputs, *_HIDDEN_LAYER_SIZES, 1)):
            shapes.append((_N_NETWORKS, layer_inputs, layer_outputs))
            shapes.append((_N_NETWORKS, 1, layer_outputs))
        self.flat: _AnyFloats = np.zeros(sum(math.prod(shape) for shape in shapes), np.float32)

        views = []
        start = 0
        for shape in shapes:
            stop = start + math.prod(shape)
            views.append(self.flat[start:stop].reshape(shape))
            start = stop
        self.layers = [_StackedLayer(views[index], views[index + 1]) for index in range(0, len(views), 2)]


class _Adam:
    """The Adam optimiser, on one flat array of parameters."""

    def __init__(self, size: int) -> None:
        self._first_moment = np.zeros(size, np.float32)
        self._second_moment = np.zeros(size, np.float32)
        self._steps = 0

    def step(self, parameters: _AnyFloats, gradient: _AnyFloats, learning_rate: float) -> None:
        """Moves `parameters`, in place, against the gradient."""
        self._steps += 1
        self._first_moment += _FIRST_MOMENT_RATE * (gradient - self._first_moment)
        self._second_moment += _SECOND_MOMENT_RATE * (gradient * gradient + _SECOND_MOMENT_FLOOR - self._second_moment)
        bias_correction = (1 - _SECOND_MOMENT_DECAY**self._steps) ** 0.5 / (1 - _FIRST_MOMENT_DECAY**self._steps)
        step_size = learning_rate * bias_correction
        parameters -= step_size * self._first_moment / (np.sqrt(self._second_moment) + _ADAM_EPSILON)
        if self._steps % _FLUSH_INTERVAL == 0:
            parameters[np.abs(parameters) < _NEGLIGIBLE_PARAMETER] = 0
            self._first_moment[np.abs(self._first_moment) < _NEGLIGIBLE_FIRST_MOMENT] = 0


def _forward(layers: list[_StackedLayer], inputs: Floats) -> list[Floats]:
    """Returns the activations: `inputs`, (rows, inputs), and then each layer's output, (networks, rows, outputs)."""
    activations = [inputs]
    for layer in layers:
        output = activations[-1] @ layer.weights + layer.bias
        if layer is not layers[-1]:
            np.maximum(output, 0, out=output)
        activations.append(output)
    return activations


def _summed_output(layers: list[_StackedLayer], inputs: Floats) -> Floats:
    """Returns the sum of the networks' outputs, (rows,)."""
    outputs = _forward(layers, inputs)[-1]
    return np.asarray(outputs.sum(axis=0).ravel())


def _backward(
    layers: list[_StackedLayer], activations: list[Floats], error: Floats, gradients: list[_StackedLayer]
) -> None:
    """Backpropagates `error`, the gradient of a batch's loss at the outputs, and writes the result to `gradients`."""
    for index in reversed(range(len(layers))):
        gradients[index].weights[:] = activations[index].swapaxes(-1, -2) @ error
        gradients[index].bias[:] = np.ones((1, _BATCH_ROWS), np.float32) @ error
        if index > 0:
            is_active = activations[index] > 0  # the ReLU's derivative, as a mask
            error = error @ layers[index].weights.swapaxes(1, 2) * is_active


def _intercept_correction(layers: list[_StackedLayer], problem: BinaryProblem, input_indices: Ints) -> float:
    """Returns the Newton step on the intercept that gives the training rows their prior.

    The last batches leave each fit a little off.
    """
    data = problem.data
    blocks = np.array_split(problem.encoded.values, 1 + len(data.rows) // _BLOCK_ROWS, axis=1)
    scores = np.concatenate([_summed_output(layers, block[input_indices].T) for block in blocks])
    probabilities = expit(scores + problem.base_logit)
    residual = data.weights @ (data.is_positive - probabilities)
    curvature = data.weights @ (probabilities * (1 - probabilities))
    return float(residual / (curvature + 1))


def _draw_initial_parameters(n_inputs: int, rng: Generator) -> _Parameters:
    parameters = _Parameters(n_inputs)
    for layer, scale in zip(parameters.layers, _INITIAL_WEIGHT_SCALES, strict=True):
        fan_in = layer.weights.shape[1]
        layer.weights[:] = rng.normal(0, scale / np.sqrt(fan_in), layer.weights.shape)
    first_bias = parameters.layers[0].bias
    first_bias[:] = rng.normal(0, _INITIAL_BIAS_SCALE, first_bias.shape)
    return parameters


def _oversampling_factors(data: LabelledRows) -> Floats:
    """Returns how many times likelier each row is to be drawn than if batches had the natural mix."""
    positive_share = np.clip(data.prior, _MIN_RARE_SHARE_OF_BATCH, 1 - _MIN_RARE_SHARE_OF_BATCH)
    positive_factor = float(positive_share / data.prior)
    negative_factor = float((1 - positive_share) / (1 - data.prior))
    return np.where(data.is_positive, positive_factor, negative_factor)


def _input_norms(first_layer: _StackedLayer) -> Floats:
    """Returns the norm of each input's weights, as a root mean square over the networks, (inputs, 1)."""
    return np.asarray(np.sqrt((first_layer.weights**2).sum(axis=2, keepdims=True).mean(axis=0)))


class _SignConstraints:
    """Bounds on the weights, under which a network is monotone in each input that has a direction.

    Each unit has a direction too. A weight between two has the sign of their product, and a unit with none reads
    nothing that has one. ReLU keeps the order, and so does rounding.
    """

    def __init__(self, input_directions: Ints) -> None:
        self._lowest = _Parameters(len(input_directions))
        self._highest = _Parameters(len(input_directions))
        self._lowest.flat[:] = -np.inf
        self._highest.flat[:] = np.inf
        hidden_directions = [np.resize(_UNIT_DIRECTIONS, size) for size in _HIDDEN_LAYER_SIZES]
        layer_directions = pairwise([input_directions, *hidden_directions, np.ones(1)])
        for index, (sources, targets) in enumerate(layer_directions):
            signs = np.outer(sources, targets)
            has_direction = sources[:, None] != 0
            self._lowest.layers[index].weights[:, has_direction & (signs >= 0)] = 0
            self._highest.layers[index].weights[:, has_direction & (signs <= 0)] = 0

    def project(self, parameters: _Parameters) -> None:
        np.clip(parameters.flat, self._lowest.flat, self._highest.flat, out=parameters.flat)


def _train(inputs: Floats, directions: Ints, problem: BinaryProblem, rng: Generator) -> list[_StackedLayer]:
    """Trains the networks on `inputs`, (rows, inputs), in float32.

    Batches favour the rare class, and their rows are weighted back, so the loss is the natural one.
    """
    data = problem.data
    base_logit = problem.base_logit
    inputs = inputs.astype("float32", order="C")
    n_rows, n_inputs = inputs.shape
    labels = data.is_positive.astype(np.float32)[:, None]
    label_variance = data.prior * (1 - data.prior)
    oversampling = _oversampling_factors(data)
    loss_weights = (1 / (oversampling * label_variance * _BATCH_ROWS)).astype(np.float32)[:, None]
    # The gradient of pure noise shrinks with this root, so one setting of the penalties suits every size.
    penalty_scale = 1 / np.sqrt(n_rows * label_variance)

    parameters = _draw_initial_parameters(n_inputs, rng)
    gradient = _Parameters(n_inputs)
    decay = _Parameters(n_inputs)
    for layer in decay.layers:
        layer.weights[:] = penalty_scale * _WEIGHT_DECAY
    optimiser = _Adam(len(parameters.flat))
    constraints = _SignConstraints(directions) if directions.any() else None

    n_steps = int(np.clip(problem.rare_rows / _RARE_ROWS_PER_STEP, _MIN_STEPS, _MAX_STEPS))
    chances = oversampling * data.weights
    batches = rng.choice(n_rows, (n_steps, _BATCH_ROWS), p=chances / chances.sum())
    for step, batch in enumerate(batches):
        activations = _forward(parameters.layers, inputs[batch])
        error = (expit(activations[-1] + base_logit) - labels[batch]) * loss_weights[batch]
        _backward(parameters.layers, activations, error, gradient.layers)
        if step % _GROUP_LASSO_INTERVAL == 0 and step > n_steps / 10:
            # The group lasso's gradient is a weight decay that is stronger for inputs with small weights.
            norms = _input_norms(parameters.layers[0]) + _GROUP_NORM_FLOOR
            decay.layers[0].weights[:] = penalty_scale * (_WEIGHT_DECAY + _GROUP_LASSO / norms)
        learning_rate = _LEARNING_RATE * min(1, 2 * (1 - step / n_steps))
        optimiser.step(parameters.flat, gradient.flat + decay.flat * parameters.flat, learning_rate)
        if constraints is not None:
            constraints.project(parameters)
    return parameters.layers
