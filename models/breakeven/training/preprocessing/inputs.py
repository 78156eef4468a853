"""Encodes features as the inputs that every base learner reads: centred, of about unit scale, and never missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.coarsening import MIN_SHARED_ROWS, WINDOW_REACH, round_between
from breakeven.model.form import Feature
from breakeven.training.preprocessing.axes import Axis, apply_transform, build_axes, drop_missing, normal_scores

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
# Each indicator is stored as a table as long as its feature's categories. This bounds a feature's tables together.
_MAX_LOOKUP_CELLS = 200_000

# Target encoding, for a feature with more categories than this.
_TARGET_ENCODE_ABOVE = 12
_TARGET_ENCODING_FOLDS = 10
# The strengths to choose from, in rows, with which a category's rate is drawn towards the prior.
_PRIOR_STRENGTHS = np.geomspace(2, 2000, 13)

# Scaling a number: its z-score is clipped, and the result levels off smoothly towards the soft limit.
_MAX_Z_SCORE = 4
_SOFT_LIMIT = 8

# The time itself, four calendar parts, and an indicator for each weekday.
_INPUTS_PER_TIME = 12
_MIN_PRIOR = 1e-9


@dataclass(frozen=True, eq=False)
class LearnerInput:
    """One input: a function of one feature.

    A `number` is a scaled number, a `flag` has two values, a `level` is the indicator of one category, and a `rate` is
    the target encoding of a category: its log-odds.
    """

    axis: Axis
    profile: Floats
    kind: Literal["number", "flag", "level", "rate"]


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
        inputs: list[LearnerInput] = []
        for axis in axes:
            inputs += _build_inputs(axis, data, max_levels)
        if not inputs:
            # Every feature is constant in these rows, and a base learner needs something to read.
            inputs = [LearnerInput(axes[0], np.zeros(axes[0].size + 1), "flag")]

        values = _evaluate_inputs(inputs, data.rows)
        for index, learner_input in enumerate(inputs):
            if learner_input.kind == "rate":
                values[index] = _TargetEncoder(learner_input.axis, data).cross_fitted_values()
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
    for feature in features:
        if feature.type == "datetime":
            count += _INPUTS_PER_TIME
        else:
            count += 1 + min(len(feature.categories), max_levels)
    return count


def _max_levels_per_feature(features: tuple[Feature, ...]) -> int:
    one_hot_features = [feature for feature in features if len(feature.categories) > 2]
    return int(np.clip(_LEVEL_BUDGET // max(len(one_hot_features), 1), _MIN_LEVELS, _MAX_LEVELS))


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


def _build_inputs(axis: Axis, data: LabelledRows, max_levels: int) -> Iterator[LearnerInput]:
    """Yields the inputs on one axis. A weekday is both a number and a category."""
    counts = axis.count_rows(data.rows)
    point_counts = counts[:-1]
    missing_count = counts[-1]

    if axis.size == 2 and point_counts.min() >= MIN_SHARED_ROWS:
        yield LearnerInput(axis, _point_indicator(1, point_counts), "flag")
    if axis.size > 2 and axis.knots is not None:
        values = drop_missing(apply_transform(data.rows[:, axis.feature], axis.transform))
        yield LearnerInput(axis, _scale_number(axis.knots, values), "number")
    if axis.size > 2 and (axis.knots is None or axis.transform == "weekday"):
        if np.count_nonzero(counts) > _TARGET_ENCODE_ABOVE:
            yield LearnerInput(axis, _TargetEncoder(axis, data).profile(data.weights), "rate")
        n_levels = min(max_levels, 1 + _MAX_LOOKUP_CELLS // axis.size)
        for point in np.argsort(-point_counts, kind="stable")[:n_levels]:
            if point_counts[point] >= MIN_SHARED_ROWS:
                yield LearnerInput(axis, _point_indicator(point, point_counts), "level")
    if min(missing_count, point_counts.sum()) >= MIN_SHARED_ROWS:
        yield LearnerInput(axis, _centred_indicator(axis.size, counts), "flag")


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


class _TargetEncoder:
    """Encodes each category as its log-odds less the prior's, shrunk by the beta-binomial strength that fits best."""

    def __init__(self, axis: Axis, data: LabelledRows) -> None:
        self._data = data
        self._prior = data.prior
        self._profile_length = axis.size + 1
        self._points = axis.locate(data.rows).points
        self._has_few_missing = axis.count_rows(data.rows)[-1] < MIN_SHARED_ROWS
        self._strength = self._choose_strength()

    def profile(self, weights: Floats) -> Floats:
        """Returns the encoding that the rows give under these `weights`. A category with no weight gets 0."""
        positives, negatives = self._sum_by_category(weights)
        odds = (positives + self._strength * self._prior) / (negatives + self._strength * (1 - self._prior))
        profile = np.where(positives + negatives > 0, np.log(odds) - logit(self._prior), 0.0)
        if self._has_few_missing:
            profile[-1] = 0  # their rate would give their labels away
        return profile

    def cross_fitted_values(self) -> Floats:
        """Returns each training row's encoding as the rows of the other folds give it."""
        values = np.empty(len(self._points))
        fold_of_row = self._data.groups % _TARGET_ENCODING_FOLDS
        for fold in range(_TARGET_ENCODING_FOLDS):
            is_held_out = fold_of_row == fold
            profile = self.profile(np.where(is_held_out, 0.0, self._data.weights))
            values[is_held_out] = profile[self._points[is_held_out]]
        return values

    def _choose_strength(self) -> float:
        """Returns the strength of the beta prior under which the categories' counts are likeliest."""
        positives, negatives = self._sum_by_category(self._data.weights)
        is_seen = positives + negatives > 0
        alphas = self._prior * _PRIOR_STRENGTHS[:, None]
        betas = (1 - self._prior) * _PRIOR_STRENGTHS[:, None]
        # (strengths, categories)
        log_likelihoods = betaln(positives[is_seen] + alphas, negatives[is_seen] + betas) - betaln(alphas, betas)
        return float(_PRIOR_STRENGTHS[log_likelihoods.sum(axis=1).argmax()])

    def _sum_by_category(self, weights: Floats) -> Floats:
        """Returns two rows: each category's weight of positives, and of negatives."""
        is_positive = self._data.is_positive
        positives = np.bincount(self._points, np.where(is_positive, weights, 0.0), minlength=self._profile_length)
        negatives = np.bincount(self._points, np.where(is_positive, 0.0, weights), minlength=self._profile_length)
        return np.array([positives, negatives])
