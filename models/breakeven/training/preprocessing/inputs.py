"""Encodes features as the inputs that every base learner reads: centred, of about unit scale, and never missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.coarsening import MIN_SHARED_ROWS, WINDOW_REACH, round_between
from breakeven.model.form import Feature
from breakeven.training.preprocessing.axes import Axis, apply_transform, build_axes, drop_missing, normal_scores
from breakeven.training.preprocessing.codes import encode_codes
from breakeven.training.preprocessing.target_encoding import FoldedLabels, InnerFolds, TargetEncoder

Bins = NDArray[np.uint8]

# Trees read each input in bins. There is one for about this many rows, within limits that fit a byte.
_ROWS_PER_BIN = 80
_MIN_BINS = 48
_MAX_BINS = 250

# One-hot encoding.
_INDICATOR_HEIGHT = 1.5
# The category features share a budget of indicators, within limits for each feature.
_LEVEL_BUDGET = 300
_MIN_LEVELS = 2
_MAX_LEVELS = 32
# Hashed features share a smaller one, since each of their values has an effect as a code.
_HASHED_LEVEL_BUDGET = 64
# Each indicator is stored as a table as long as its feature's categories. This bounds a feature's tables together.
_MAX_LOOKUP_CELLS = 200_000

# Target encoding, for a feature with more categories than this. A hashed one is encoded as a code.
_TARGET_ENCODE_ABOVE = 12

# Scaling a number: its z-score is clipped, and the result levels off smoothly towards the soft limit.
_MAX_Z_SCORE = 4
_SOFT_LIMIT = 8

# The time itself, four calendar parts, and an indicator for each weekday.
_INPUTS_PER_TIME = 12
# About how many more a hashed feature brings: how common its values are, alone and in pairs.
_INPUTS_PER_CODE = 3
_MIN_PRIOR = 1e-9


@dataclass(frozen=True, eq=False)
class LearnerInput:
    """One input: a function of one feature, or of several codes.

    A `number` is a scaled number, a `flag` has two values, a `level` is the indicator of one category, and a `rate` is
    the target encoding of a category or of codes: their log-odds. A `count` says how common a code is.
    """

    axis: Axis
    profile: Floats
    kind: Literal["number", "flag", "level", "rate", "count"]


@dataclass(frozen=True)
class EncodedRows:
    """The same rows in the three forms that base learners read."""

    rows: Floats  # the features, (rows, features)
    values: Floats  # the inputs, (inputs, rows)
    bins: Bins  # the inputs' bins, (inputs, rows)


@dataclass(frozen=True)
class LabelledRows:
    """Training rows, (rows, features), labelled for one class against the rest.

    `times` are there if the rows are validated by time. A label is known `delay` after its row, in the same unit:
    seconds, unless the time is a plain number.
    """

    rows: Floats
    is_positive: Flags
    weights: Floats
    groups: Ints
    times: Floats | None = None
    delay: float = 0.0

    def take(self, selection: Ints | Flags) -> "LabelledRows":
        """Returns the rows that a mask marks, or those of indices that may repeat."""
        return LabelledRows(
            self.rows[selection],
            self.is_positive[selection],
            self.weights[selection],
            self.groups[selection],
            None if self.times is None else self.times[selection],
            self.delay,
        )

    @property
    def prior(self) -> float:
        """The positives' share of the weight, kept off 0 and 1."""
        return float(np.clip(np.average(self.is_positive, weights=self.weights), _MIN_PRIOR, 1 - _MIN_PRIOR))

    def fold_labels(self) -> FoldedLabels:
        """Returns the labels, with the inner folds from which rows are encoded. With a time, those run forward."""
        folds = InnerFolds.by_group(self.groups) if self.times is None else InnerFolds.by_time(self.times, self.delay)
        return FoldedLabels(self.is_positive, self.weights, self.prior, folds)


@dataclass(frozen=True)
class Encoder:
    """Turns feature rows into inputs, and bins them. A value's bin is the number of its input's `edges` below it."""

    inputs: list[LearnerInput]
    edges: list[Floats]

    @classmethod
    def fit(cls, features: tuple[Feature, ...], data: LabelledRows) -> tuple[Self, EncodedRows]:
        """Returns the encoder, and the encoded training rows, in which no row's target encoding rests on its label."""
        max_levels = _max_levels_per_feature(features)
        axes: list[Axis] = []
        for index, feature in enumerate(features):
            axes += build_axes(index, feature, data.rows)
        labels = data.fold_labels()
        inputs: list[LearnerInput] = []
        cross_fitted: dict[LearnerInput, Floats] = {}  # the training rows' values of inputs that are learned from them
        for axis in axes:
            if axis.knots is None and not features[axis.feature].hashed:
                rates = _encode_rate(axis, data.rows, labels)
                inputs += rates
                cross_fitted |= rates
            build = _build_hashed_levels if features[axis.feature].hashed else _build_inputs
            inputs += build(axis, data.rows, max_levels[axis.feature])
        for code in encode_codes(features, data.rows, labels):
            inputs.append(LearnerInput(code.axis, code.profile, code.kind))
            cross_fitted[inputs[-1]] = code.cross_fitted
        if not inputs:
            # Every feature is constant in these rows, and a base learner needs something to read.
            inputs = [LearnerInput(axes[0], np.zeros(axes[0].size + 1), "flag")]

        values = _evaluate_inputs(inputs, data.rows)
        for index, learner_input in enumerate(inputs):
            if learner_input in cross_fitted:
                values[index] = cross_fitted[learner_input]
        max_bins = int(np.clip(len(data.rows) / _ROWS_PER_BIN, _MIN_BINS, _MAX_BINS))
        encoder = cls(inputs, [_choose_bin_edges(input_values, max_bins) for input_values in values])
        return encoder, encoder.add_bins(data.rows, values)

    def encode(self, rows: Floats) -> EncodedRows:
        """Encodes feature rows that the encoder was not fitted on."""
        return self.add_bins(rows, _evaluate_inputs(self.inputs, rows))

    def add_bins(self, rows: Floats, values: Floats) -> EncodedRows:
        """Adds the bins to rows whose input `values`, (inputs, rows), are known."""
        bins = [
            np.searchsorted(edges, input_values).astype(np.uint8)
            for edges, input_values in zip(self.edges, values, strict=True)
        ]
        return EncodedRows(rows, values, np.array(bins))


def estimate_input_count(features: tuple[Feature, ...]) -> int:
    """Estimates how many inputs these features will give."""
    max_levels = _max_levels_per_feature(features)
    count = 0
    for feature, levels in zip(features, max_levels, strict=True):
        if feature.type == "datetime":
            count += _INPUTS_PER_TIME
        else:
            count += 1 + min(len(feature.categories), levels) + _INPUTS_PER_CODE * feature.hashed
    return count


def _max_levels_per_feature(features: tuple[Feature, ...]) -> list[int]:
    share = _LEVEL_BUDGET // max(sum(len(feature.categories) > 2 for feature in features), 1)
    hashed_share = min(share, _HASHED_LEVEL_BUDGET // max(sum(feature.hashed for feature in features), 1))
    return [min(max(hashed_share if feature.hashed else share, _MIN_LEVELS), _MAX_LEVELS) for feature in features]


def _evaluate_inputs(inputs: list[LearnerInput], rows: Floats) -> Floats:
    """Returns the inputs' values, (inputs, rows). Those on one axis are evaluated together."""
    values = np.empty((len(inputs), len(rows)))
    start = 0
    for axis, inputs_on_axis in groupby(inputs, key=lambda learner_input: learner_input.axis):
        profiles = np.array([learner_input.profile for learner_input in inputs_on_axis])
        values[start : start + len(profiles)] = axis.evaluate(profiles, rows)
        start += len(profiles)
    return values


def _choose_bin_edges(values: Floats, max_bins: int) -> Floats:
    """Returns edges near every gap between the values, or if there are many, near those next to the quantiles.

    An edge is a round number among the rows on both sides of its gap, so that it gives no row's value away.
    """
    ordered = np.sort(values)
    # A gap is named by the number of rows below it.
    gaps = 1 + np.flatnonzero(np.diff(ordered))
    if len(gaps) >= max_bins:
        quantile_ranks = np.arange(1, max_bins) / max_bins * len(ordered)
        gaps = gaps[np.searchsorted(gaps, quantile_ranks).clip(max=len(gaps) - 1)]
    gaps = _spread_out(gaps, len(ordered))
    low = ordered[gaps - 1 - WINDOW_REACH]
    high = ordered[gaps + WINDOW_REACH]
    # The margin keeps an edge off both ends, which may be the only values that there are.
    margin = (high - low) / 4
    return np.unique(round_between(low + margin, high - margin))


def _spread_out(gaps: Ints, n_rows: int) -> Ints:
    """Keeps those of the ascending `gaps` that leave enough rows between each other, and beyond the outer two."""
    kept = []
    previous = 0
    for gap in gaps.tolist():
        if previous + MIN_SHARED_ROWS <= gap <= n_rows - MIN_SHARED_ROWS:
            kept.append(gap)
            previous = gap
    return np.array(kept, np.int64)


def _build_inputs(axis: Axis, rows: Floats, max_levels: int) -> Iterator[LearnerInput]:
    """Yields the inputs on one axis that rest on no label. A weekday is both a number and a category."""
    counts = axis.count_rows(rows)
    point_counts = counts[:-1]
    missing_count = counts[-1]

    if axis.size == 2 and point_counts.min() >= MIN_SHARED_ROWS:
        yield LearnerInput(axis, _point_indicator(1, point_counts), "flag")
    if axis.size > 2 and axis.knots is not None:
        values = drop_missing(apply_transform(rows[:, axis.feature], axis.transform))
        yield LearnerInput(axis, _scale_number(axis.knots, values), "number")
    if axis.size > 2 and (axis.knots is None or axis.transform == "weekday"):
        for point in _commonest_points(point_counts, max_levels):
            yield LearnerInput(axis, _point_indicator(point, point_counts), "level")
    if min(missing_count, point_counts.sum()) >= MIN_SHARED_ROWS:
        yield LearnerInput(axis, _centred_indicator(axis.size, counts), "flag")


def _build_hashed_levels(axis: Axis, rows: Floats, max_levels: int) -> Iterator[LearnerInput]:
    """Yields the indicators of a hashed feature's commonest values.

    A new value is missing on this axis, and must look like any other that has no indicator. Otherwise every new entity
    would be scored as the table's few rare ones happened to be.
    """
    counts = axis.count_rows(rows)
    for point in _commonest_points(counts[:-1], max_levels):
        yield LearnerInput(axis, _centred_indicator(point, counts), "level")


def _commonest_points(point_counts: Ints, max_levels: int) -> list[int]:
    n_levels = min(max_levels, 1 + _MAX_LOOKUP_CELLS // max(len(point_counts), 1))
    commonest = np.argsort(-point_counts, kind="stable")[:n_levels]
    return [int(point) for point in commonest if point_counts[point] >= MIN_SHARED_ROWS]


def _encode_rate(axis: Axis, rows: Floats, labels: FoldedLabels) -> dict[LearnerInput, Floats]:
    """Returns a category's target encoding, if it has enough values for one, with the rows' cross-fitted values."""
    points = axis.locate(rows).points
    counts = np.bincount(points, minlength=axis.size + 1)
    if np.count_nonzero(counts) <= _TARGET_ENCODE_ABOVE:
        return {}
    min_rows = np.ones(axis.size + 1)
    if counts[-1] < MIN_SHARED_ROWS:
        min_rows[-1] = np.inf  # the rate of a few missing values would give their labels away
    encoder = TargetEncoder(points, min_rows, labels)
    rate = LearnerInput(axis, encoder.fit_table(np.ones(len(rows), np.bool_)), "rate")
    return {rate: labels.folds.cross_fit(encoder.fit_table, points[None])}


def _centred_indicator(index: int, counts: Ints) -> Floats:
    """Returns values that mark one entry of `counts`, and have mean 0 over the rows counted."""
    one_hot = np.zeros(len(counts))
    one_hot[index] = 1
    return np.asarray(_INDICATOR_HEIGHT * (one_hot - counts[index] / counts.sum()))


def _point_indicator(point: int, point_counts: Ints) -> Floats:
    """Returns the profile that marks one point. A missing value gets the mean, which is 0."""
    return np.append(_centred_indicator(point, point_counts), 0.0)


def _scale_number(knots: Floats, values: Floats) -> Floats:
    """Returns a profile halfway between z-scores, which keep linear relations, and normal scores, which tame skew."""
    values = np.sort(values)  # which makes interpolation several times faster

    def standardise(at_knots: Floats) -> Floats:
        at_rows = np.interp(values, knots, at_knots)
        spread = at_rows.std()
        if spread == 0:
            spread = 1.0
        return np.asarray((at_knots - at_rows.mean()) / spread)

    z_scores = standardise(knots).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    scaled = standardise(standardise(normal_scores(knots, values)) + z_scores)
    # The running maximum undoes rounding, by which two near knots could swap their order.
    return np.append(np.maximum.accumulate(scaled / np.hypot(1, scaled / _SOFT_LIMIT)), 0.0)
