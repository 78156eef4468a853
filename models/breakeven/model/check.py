"""Checks a stored model's shapes and indices, which the kernels then trust."""

import numpy as np

from breakeven.errors import InvalidInput
from breakeven.model.form import (
    Centred,
    Column,
    Layer,
    Lookup,
    Mixer,
    Model,
    Nearest,
    Network,
    RbfFeatures,
    Spline,
    Trees,
    Value,
)
from breakeven.model.rule_form import check_rules
from breakeven.tables.spelling import is_truth_pair


def check_model(model: Model) -> None:
    _require(len(model.features) > 0 and len(model.members) > 0, "it has no features or no members")
    _require(len({each.name for each in model.features}) == len(model.features), "it repeats a feature")
    flags = (feature.categories for feature in model.features if feature.flag and feature.type == "category")
    _require(all(map(is_truth_pair, flags)), "a flag has other values than no and yes")
    for column in model.columns:
        _check_column(column, model)
    scores = 0
    for member in model.members:
        if isinstance(member, Trees):
            scores += _check_trees(member, model)
        elif isinstance(member, Mixer):
            scores += _check_mixer(member, scores)
        else:
            scores += _check_network(member, model) if isinstance(member, Network) else _check_centred(member, model)
    _check_layer(model.stack, scores)
    check_rules(model.rules, model.features)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise InvalidInput("invalid_model", f"The model is damaged: {fault}. Export or train it again.")


def _check_column(column: Column, model: Model) -> None:
    _require(0 <= column.feature < len(model.features), "a column reads no feature")
    feature = model.features[column.feature]
    _require(isinstance(column, Lookup) == (feature.type == "category"), "a column has the wrong kind")
    if isinstance(column, Lookup):
        _require(column.table.shape == (len(feature.categories) + 1,), "a lookup has the wrong length")
        _require(not np.isinf(column.table).any(), "a lookup is infinite")
    if isinstance(column, Spline):
        pieces = column.breaks.size - 1
        _require(column.breaks.ndim == 1 and pieces > 0, "a curve has no piece")
        _require(column.coefficients.shape == (pieces, 3), "a curve's coefficients have the wrong shape")
        numbers = (column.breaks, column.coefficients, column.missing)
        _require(all(np.isfinite(each).all() for each in numbers), "a curve is not finite")
        _require((column.breaks[1:] >= column.breaks[:-1]).all(), "a curve's breaks do not ascend")


def _check_trees(trees: Trees, model: Model) -> int:
    splits = np.flatnonzero(trees.is_split)
    _require(trees.count > 0, "a member has no tree")
    _require(trees.is_split.shape == (trees.count + 2 * len(splits),), "a tree lacks nodes")
    _require((splits < trees.count + 2 * np.arange(len(splits))).all(), "a node precedes its parent")
    tests = (trees.column, trees.low, trees.high, trees.missing_right)
    _require(all(each.shape == splits.shape for each in tests), "a split lacks its test")
    _require(trees.values.shape == (trees.count + len(splits),), "a leaf lacks its value")
    _require((np.abs(trees.values) < 1e100).all(), "a leaf is not finite")
    _require(((trees.column >= 0) & (trees.column < len(model.columns))).all(), "a split reads no column")
    _require((trees.low <= trees.high).all(), "a split's bounds are out of order")
    _require((trees.high[trees.missing_right] == np.inf).all(), "a bounded split sends missing values right")
    _require(trees.smoothing is None or 0 < trees.smoothing < 1, "a smoothing is out of range")
    return 1


def _check_network(network: Network, model: Model) -> int:
    _require(network.columns.ndim == 1 and len(network.layers) > 0, "a network has no layer")
    for index in network.columns:
        _require(0 <= index < len(model.columns), "a network reads no column")
        column = model.columns[index]
        lacks_value = isinstance(column, Value) or (isinstance(column, Lookup) and np.isnan(column.table).any())
        _require(not lacks_value, "a network reads a column that can be missing")
    return _check_layers(network.layers, len(network.columns))


def _check_mixer(mixer: Mixer, scores: int) -> int:
    """Answers how many more scores there are after it."""
    _require(len(mixer.layers) > 0 and mixer.layers[0].weights.ndim == 2, "a mixer has no layer")
    reads = len(mixer.layers[0].weights)
    _require(0 < reads <= scores, "a mixer reads scores that no member gave")
    return _check_layers(mixer.layers, reads) - reads


def _check_centred(member: Centred, model: Model) -> int:
    rank = _check_network(Network(member.columns, (member.projection,)), model)
    if isinstance(member, RbfFeatures):
        count, numbers = member.heights.size, [member.heights]
        _require(member.heights.ndim == 1, "a bump has no height")
    elif isinstance(member, Nearest):
        count, numbers = member.votes.size // 2 - 1, [member.votes]
        _require(member.votes.shape == (count + 1, 2), "a centre lacks its votes")
        _require(0 < member.neighbours < count, "a vote needs more centres than neighbours")
        _require((member.votes >= 0).all() and (member.votes[-1] > 0).all(), "a vote is not positive")
    else:
        count, numbers = member.radii.size, [member.radii, member.values]
        _require(member.radii.ndim == 2 and member.values.shape == member.radii.shape, "a sphere lacks its value")
    _require(count and member.centres.shape == (count, rank), "a member lacks centres")
    _require(all((np.abs(each) < 1e100).all() for each in (member.centres, *numbers)), "a centre is not finite")
    return 1


def _check_layers(layers: tuple[Layer, ...], width: int) -> int:
    for layer in layers:
        width = _check_layer(layer, width)
    return width


def _check_layer(layer: Layer, inputs: int) -> int:
    outputs = layer.bias.size
    shapes_fit = outputs > 0 and layer.bias.ndim == 1 and layer.weights.shape == (inputs, outputs)
    _require(shapes_fit, "a layer has the wrong shape")
    _require(np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all(), "a layer is not finite")
    return outputs
