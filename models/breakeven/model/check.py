"""Checks a stored model's shapes and indices. The kernels check no bounds, and trust a model that has passed."""

import math
from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import InvalidInput
from breakeven.model.form import (
    AMOUNT_STATISTICS,
    MAX_FIELDS_PER_KEY,
    MAX_HALF_LIVES,
    MAX_HISTORY_AMOUNTS,
    MAX_HISTORY_KEYS,
    MAX_TEXT_KEYS,
    TYPICAL_VALUES,
    CodePosition,
    CodeSum,
    Column,
    Feature,
    Gap,
    History,
    Layer,
    LearnerWithCentres,
    LookupColumn,
    Mixer,
    Model,
    NearestCentres,
    Network,
    RbfFeatures,
    Spline,
    Trees,
    ValueColumn,
    count_scores,
)
from breakeven.model.rule_form import (
    MAX_CONDITIONS,
    MAX_EXCEPTION_CONDITIONS,
    MAX_EXCEPTIONS,
    MAX_RULES,
    MAX_TIME_BOUND_SECONDS,
    CategoryCondition,
    Condition,
    RangeCondition,
    Rule,
)
from breakeven.tables.options import STRING_TYPES
from breakeven.tables.spelling import is_truth_pair

_MAX_MAGNITUDE = 1e100  # so that sums and squares stay finite
_MAX_HASH_BITS = 52  # so that a float holds a hash
_MAX_BUCKET_HASHES = 32  # bounds a search; a bucket has at most one on average


def check_model(model: Model) -> None:
    """Raises InvalidInput unless the model is safe to score with."""
    _require(len(model.features) > 0 and len(model.members) > 0, "it has no features or no members")
    _check_features(model.features)
    for gap in model.gaps:
        _check_gap(gap, model.features)
    if model.history is not None:
        _check_history(model.history, model.features)
    features = model.extended_features
    for index, column in enumerate(model.columns):
        if isinstance(column, CodePosition):
            _check_code_position(column, features)
        elif isinstance(column, CodeSum):
            _check_code_sum(column, model.columns, index)
        else:
            _check_column(column, features)

    score_count = 0
    for learner in model.members:
        if isinstance(learner, Trees):
            _check_trees(learner, len(model.columns))
        elif isinstance(learner, Mixer):
            _check_mixer(learner, score_count)
        elif isinstance(learner, Network):
            _check_network(learner.columns, learner.layers, model.columns)
        else:
            _check_network(learner.columns, (learner.projection,), model.columns)
            _check_centres(learner)
        score_count += count_scores([learner])

    _check_layers((model.stack,), score_count)
    check_rules(model.rules, features)


def check_rules(rules: Sequence[Rule], features: Sequence[Feature]) -> None:
    """Raises InvalidInput unless the rules are within their limits and fit the features."""
    _require(len(rules) <= MAX_RULES and all(_is_valid_rule(rule, features) for rule in rules), "a rule is malformed")


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise InvalidInput(
            "invalid_model",
            f"The model is damaged: {fault}.",
            remedy="Export or train it again.",
            parts={"reason": fault},
        )


def _is_moderate(values: Floats) -> bool:
    """Whether every value is far from overflowing. NaN is not."""
    return bool((np.abs(values) < _MAX_MAGNITUDE).all())


def _check_features(features: Sequence[Feature]) -> None:
    types = {feature.name: feature.type for feature in reversed(features)}  # of the first feature of each name
    _require(len({feature.name for feature in features[: len(types)]}) == len(types), "it repeats a feature")
    for feature in features[len(types) :]:
        _require(feature.type == "text" and types[feature.name] in STRING_TYPES, "it repeats a feature")
    for feature in features:
        if feature.type == "text" or feature.text is not None:
            _check_text(feature)
        if feature.flag and feature.type == "category":
            _require(is_truth_pair(feature.categories), "a flag has other values than no and yes")
        if feature.notation is not None and feature.notation.max_fraction is not None:
            _require(feature.type == "number" and feature.notation.max_fraction > 0, "a notation is malformed")


def _check_text(feature: Feature) -> None:
    text = feature.text
    is_plain_text = feature.type == "text" and not (feature.categories or feature.flag or feature.hashed)
    _require(is_plain_text and text is not None, "a text lacks its model")
    assert text is not None
    key_count, spare_bytes = divmod(len(text.keys), np.dtype(np.uint32).itemsize)
    _require(len(text.weights) == len(text.keys) and spare_bytes == 0, "a text's n-gram lacks its weight")
    _require(key_count <= MAX_TEXT_KEYS, "a text has too many n-grams")
    keys, weights = text.arrays()
    _require((keys[1:] > keys[:-1]).all(), "a text's n-grams do not ascend")
    _require(np.isfinite(weights).all(), "a text's weight is not finite")


def _check_gap(gap: Gap, features: Sequence[Feature]) -> None:
    for index in (gap.start, gap.end):
        _require(0 <= index < len(features) and features[index].type == "datetime", "a gap reads no time")
    _require(len(gap.typical) == TYPICAL_VALUES, "a gap lacks typical values")


def _check_history(history: History, features: Sequence[Feature]) -> None:
    key_fields = [field for key in history.keys for field in key]
    is_readable = (
        history.time.role == "time"
        and history.time.feature.type in ("datetime", "number")
        and all(each.role == "key" and each.feature.type == "category" for each in key_fields)
        and not any(each.feature.categories or each.feature.flag for each in key_fields)
        and all(each.role == "amount" and each.feature.type == "number" for each in history.amounts)
        and all(each.seconds_per_unit == 1 for each in (*key_fields, *history.amounts))
        and not any(each.feature.text for each in history.inputs)
    )
    _require(is_readable, "its history cannot read a field")
    is_within_limits = (
        0 < len(set(history.keys)) == len(history.keys) <= MAX_HISTORY_KEYS
        and all(0 < len(key) <= MAX_FIELDS_PER_KEY for key in history.keys)
        and len(history.amounts) <= MAX_HISTORY_AMOUNTS
        and 0 < len(history.half_lives) <= MAX_HALF_LIVES
    )
    _require(is_within_limits, "its history has too many keys, amounts or half-lives, or none")
    spans = np.array([history.time.seconds_per_unit, history.outcome_delay or 1, *history.half_lives])
    are_spans = _is_moderate(spans) and (spans > 0).all() and (np.diff(history.half_lives) > 0).all()
    _require(are_spans, "its history has a wrong span of time")
    numbers = {feature.name for feature in features if feature.type == "number"}
    numbers -= {each.feature.name for each in history.inputs}
    _require(0 < len(set(history.feature_names)) == len(history.features), "its history repeats a feature, or has none")
    for each in history.features:
        has_amount = 0 <= each.amount < len(history.amounts)
        is_valid = (
            each.name in numbers
            and 0 <= each.key < len(history.keys)
            and 0 <= each.half_life < len(history.half_lives)
            and (has_amount if each.statistic in AMOUNT_STATISTICS else each.amount == 0)
        )
        _require(is_valid, "a feature of its history is malformed")


def _check_code_position(code: CodePosition, features: Sequence[Feature]) -> None:
    reads_features = all(0 <= index < len(features) for index in code.features)
    _require(reads_features and 0 < len(code.features) <= len(features), "a code reads no feature")
    depth = code.hashes.size.bit_length()
    _require(0 < depth <= code.bits <= _MAX_HASH_BITS and code.hashes.ndim == 1, "a code's hashes have the wrong shape")
    _require(((code.hashes >= 0) & (code.hashes < 2**code.bits)).all(), "a code's hash is out of range")
    _require((np.diff(code.hashes) > 0).all(), "a code's hashes do not ascend")
    _require(np.bincount(code.hashes >> (code.bits - depth)).max() <= _MAX_BUCKET_HASHES, "a code's hashes crowd")


def _check_code_sum(code_sum: CodeSum, columns: Sequence[Column], own_index: int) -> None:
    _require(code_sum.columns.ndim == 1 and code_sum.columns.size > 0, "a sum of codes has no term")
    size = 0
    for index in code_sum.columns:
        code = columns[index] if 0 <= index < own_index else None
        _require(isinstance(code, CodePosition), "a sum of codes reads no earlier code")
        assert isinstance(code, CodePosition)
        size += len(code.hashes) + 1
    _require(code_sum.tables.shape == (size,), "a sum of codes has the wrong length")
    _require(_is_moderate(code_sum.tables), "a sum of codes is not finite")


def _check_column(column: ValueColumn | Spline | LookupColumn, features: Sequence[Feature]) -> None:
    _require(0 <= column.feature < len(features), "a column reads no feature")
    feature = features[column.feature]
    _require(isinstance(column, LookupColumn) == (feature.type == "category"), "a column has the wrong kind")
    if isinstance(column, LookupColumn):
        _require(column.table.shape == (len(feature.categories) + 1,), "a lookup has the wrong length")
        _require(not np.isinf(column.table).any(), "a lookup is infinite")
    elif isinstance(column, Spline):
        _check_spline(column)


def _check_spline(spline: Spline) -> None:
    pieces = spline.breaks.size - 1
    _require(spline.breaks.ndim == 1 and pieces > 0, "a curve has no piece")
    _require(spline.coefficients.shape == (pieces, 3), "a curve's coefficients have the wrong shape")
    for numbers in (spline.breaks, spline.coefficients, spline.missing):
        _require(np.isfinite(numbers).all(), "a curve is not finite")
    _require((spline.breaks[1:] >= spline.breaks[:-1]).all(), "a curve's breaks do not ascend")


def _check_trees(trees: Trees, column_count: int) -> None:
    splits = np.flatnonzero(trees.is_split)
    _require(trees.count > 0, "a member has no tree")
    _require(trees.is_split.shape == (trees.count + 2 * len(splits),), "a tree lacks nodes")
    left_children = trees.count + 2 * np.arange(len(splits))
    _require((splits < left_children).all(), "a node precedes its parent")
    for by_split in (trees.column, trees.low, trees.high, trees.missing_right):
        _require(by_split.shape == splits.shape, "a split lacks its test")
    _require(trees.values.shape == (trees.count + len(splits),), "a leaf lacks its value")
    _require(_is_moderate(trees.values), "a leaf is not finite")
    _require(((trees.column >= 0) & (trees.column < column_count)).all(), "a split reads no column")
    _require((trees.low <= trees.high).all(), "a split's bounds are out of order")
    _require((trees.high[trees.missing_right] == np.inf).all(), "a bounded split sends missing values right")
    _require(trees.smoothing is None or 0 < trees.smoothing < 1, "a smoothing is out of range")


def _check_network(input_columns: Ints, layers: Sequence[Layer], columns: Sequence[Column]) -> None:
    _require(input_columns.ndim == 1 and len(layers) > 0, "a network has no layer")
    for index in input_columns:
        _require(0 <= index < len(columns), "a network reads no column")
        _require(not _can_be_missing(columns[index]), "a network reads a column that can be missing")
    _check_layers(layers, len(input_columns))


def _can_be_missing(column: Column) -> bool:
    if isinstance(column, LookupColumn):
        return bool(np.isnan(column.table).any())
    return isinstance(column, ValueColumn)


def _check_mixer(mixer: Mixer, earlier_scores: int) -> None:
    _require(len(mixer.layers) > 0 and mixer.layers[0].weights.ndim == 2, "a mixer has no layer")
    inputs = len(mixer.layers[0].weights)
    _require(0 < inputs <= earlier_scores, "a mixer reads scores that no member gave")
    _check_layers(mixer.layers, inputs)


def _check_centres(learner: LearnerWithCentres) -> None:
    if isinstance(learner, RbfFeatures):
        centre_count = learner.heights.size
        arrays = [learner.centres, learner.heights]
        _require(learner.heights.ndim == 1, "a bump has no height")
    elif isinstance(learner, NearestCentres):
        centre_count = learner.votes.size // 2 - 1
        arrays = [learner.centres, learner.votes]
        _require(learner.votes.shape == (centre_count + 1, 2), "a centre lacks its votes")
        _require(0 < learner.neighbours < centre_count, "a vote needs more centres than neighbours")
        _require((learner.votes >= 0).all() and (learner.votes[-1] > 0).all(), "a vote is not positive")
    else:
        centre_count = learner.radii.size
        arrays = [learner.centres, learner.radii, learner.values]
        _require(learner.radii.ndim == 2 and learner.values.shape == learner.radii.shape, "a sphere lacks its value")

    dimensions = learner.projection.bias.size
    _require(centre_count > 0 and learner.centres.shape == (centre_count, dimensions), "a member lacks centres")
    _require(all(_is_moderate(array) for array in arrays), "a centre is not finite")


def _check_layers(layers: Sequence[Layer], inputs: int) -> None:
    """Checks that the first layer takes `inputs` values, and each later one the outputs of the layer before it."""
    for layer in layers:
        outputs = layer.bias.size
        shapes_fit = outputs > 0 and layer.bias.ndim == 1 and layer.weights.shape == (inputs, outputs)
        _require(shapes_fit, "a layer has the wrong shape")
        _require(np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all(), "a layer is not finite")
        inputs = outputs


def _is_valid_rule(rule: Rule, features: Sequence[Feature]) -> bool:
    return (
        0 < len(rule.conditions) <= MAX_CONDITIONS
        and len(rule.unless) <= MAX_EXCEPTIONS
        and all(0 < len(exception) <= MAX_EXCEPTION_CONDITIONS for exception in rule.unless)
        and all(_is_valid_condition(condition, features) for condition in rule.every_condition())
        and 0 <= rule.positives <= rule.rows
        and 0 <= rule.precision <= 1
    )


def _is_valid_condition(condition: Condition, features: Sequence[Feature]) -> bool:
    if not 0 <= condition.feature < len(features):
        return False
    if isinstance(condition, CategoryCondition):
        return _is_valid_among(condition, features[condition.feature])
    return _is_valid_range(condition, features[condition.feature])


def _is_valid_among(condition: CategoryCondition, feature: Feature) -> bool:
    return (
        feature.type == "category"
        and all(0 <= position < len(feature.categories) for position in condition.positions)
        and len(condition.names) in (0, len(condition.positions))
    )


def _is_valid_range(condition: RangeCondition, feature: Feature) -> bool:
    if feature.type == "datetime":
        limit = MAX_TIME_BOUND_SECONDS
    elif feature.type == "number" and condition.part == "value":
        limit = math.inf
    else:
        return False
    bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
    return bounds == sorted(bounds) and all(abs(bound) < limit for bound in bounds)
