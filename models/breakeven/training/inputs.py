"""Features -> the inputs that every member reads: centred, of about unit scale, and never missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Feature
from breakeven.training.axes import Axis, axes_of, normal_scores, present, transformed

Bins = NDArray[np.uint8]

_MIN_LEVEL_ROWS = 5
_MANY_VALUES = 12
_RATE_FOLDS = 10
_INDICATOR_HEIGHT = 1.5


@dataclass(frozen=True, eq=False)
class LearnerInput:
    """A `flag` has two values, a `level` marks one category, and a `rate` is a category's log-odds."""

    axis: Axis
    profile: Floats
    kind: Literal["number", "flag", "level", "rate"]


@dataclass(frozen=True)
class Encoded:
    """`rows` is (rows, features); `values` and `bins` are (inputs, rows)."""

    rows: Floats
    values: Floats
    bins: Bins


@dataclass(frozen=True)
class Labelled:
    """Training rows for one class against the rest."""

    rows: Floats
    is_positive: Flags
    weights: Floats
    groups: Ints

    @property
    def prior(self) -> float:
        return float(np.clip(np.average(self.is_positive, weights=self.weights), 1e-9, 1 - 1e-9))


@dataclass(frozen=True)
class Encoder:
    """A value's bin is the number of its input's `edges` that lie below it."""

    inputs: list[LearnerInput]
    edges: list[Floats]

    @classmethod
    def fit(cls, features: tuple[Feature, ...], data: Labelled) -> tuple[Self, Encoded]:
        """The encoder, and the training rows under it, in which no row's rate rests on its own label."""
        most_levels = _most_levels(features)
        axes = [axis for place, feature in enumerate(features) for axis in axes_of(place, feature, data.rows)]
        inputs = [each for axis in axes for each in _inputs(axis, data, most_levels)]
        inputs = inputs or [LearnerInput(axes[0], np.zeros(axes[0].size + 1), "flag")]
        values = _values(inputs, data.rows)
        for each, own in zip(inputs, values, strict=True):
            if each.kind == "rate":
                own[:] = _Rates(each.axis, data).cross_fitted()
        bins = int(np.clip(len(data.rows) / 80, 48, 250))
        encoder = cls(inputs, [_edges(own, bins) for own in values])
        return encoder, encoder.binned(data.rows, values)

    def encode(self, rows: Floats) -> Encoded:
        return self.binned(rows, _values(self.inputs, rows))

    def binned(self, rows: Floats, values: Floats) -> Encoded:
        bins = [np.searchsorted(edges, own).astype(np.uint8) for edges, own in zip(self.edges, values, strict=True)]
        return Encoded(rows, values, np.array(bins))


def input_count(features: tuple[Feature, ...]) -> int:
    """About how many inputs these features will give."""
    most_levels = _most_levels(features)
    return sum(12 if each.type == "datetime" else 1 + min(len(each.categories), most_levels) for each in features)


def _most_levels(features: tuple[Feature, ...]) -> int:
    categories = sum(len(feature.categories) > 2 for feature in features)
    return int(np.clip(300 // max(categories, 1), 2, 32))


def _values(inputs: list[LearnerInput], rows: Floats) -> Floats:
    values, done = np.empty((len(inputs), len(rows))), 0
    for axis, own in groupby(inputs, key=lambda each: each.axis):
        profiles = np.array([each.profile for each in own])
        values[done : done + len(profiles)] = axis.values(profiles, rows)
        done += len(profiles)
    return values


def _edges(values: Floats, most: int) -> Floats:
    distinct = np.unique(values)
    edges = (distinct[1:] + distinct[:-1]) / 2
    if len(edges) < most:
        return edges
    places = np.searchsorted(distinct, np.quantile(values, np.arange(1, most) / most))
    return np.unique(edges[places.clip(max=len(edges) - 1)])


def _inputs(axis: Axis, data: Labelled, most_levels: int) -> Iterator[LearnerInput]:
    counts = np.bincount(axis.locate(data.rows)[0], minlength=axis.size + 1)
    has_missing = _MIN_LEVEL_ROWS <= counts[-1] < counts.sum()
    if axis.size == 2 and counts[:2].all():
        yield LearnerInput(axis, _indicator(1, counts), "flag")
    elif axis.size > 2 and axis.knots is not None:
        yield LearnerInput(
            axis, _scaled(axis.knots, present(transformed(data.rows[:, axis.feature], axis.transform))), "number"
        )
    if axis.size > 2 and (axis.knots is None or axis.transform == "weekday"):
        if np.count_nonzero(counts) > _MANY_VALUES:
            yield LearnerInput(axis, _Rates(axis, data).profile(), "rate")
        # Each level is stored as a table as long as the categories.
        commonest = np.argsort(-counts[:-1], kind="stable")[: min(most_levels, 1 + 200_000 // axis.size)]
        for point in commonest[counts[commonest] >= _MIN_LEVEL_ROWS]:
            yield LearnerInput(axis, _indicator(point, counts), "level")
    if has_missing:
        yield LearnerInput(
            axis, _INDICATOR_HEIGHT * ((np.arange(len(counts)) == axis.size) - counts[-1] / counts.sum()), "flag"
        )


def _indicator(point: int, counts: Ints) -> Floats:
    """Marks one point. Missing gets the mean, which is 0."""
    marked = (np.arange(len(counts) - 1) == point) - counts[point] / counts[:-1].sum()
    return np.append(_INDICATOR_HEIGHT * marked, 0.0)


def _scaled(knots: Floats, x: Floats) -> Floats:
    """Halfway between z-scores, which keep linear relations, and normal scores, which tame skew."""

    x = np.sort(x)  # which makes interpolation several times faster

    def standardised(profile: Floats) -> Floats:
        values = np.interp(x, knots, profile)
        return np.asarray((profile - values.mean()) / (values.std() or 1.0))

    blend = standardised(standardised(normal_scores(knots, x)) + standardised(knots).clip(-4, 4))
    return np.append(blend / np.hypot(1, blend / 8), 0.0)


class _Rates:
    """Each category's log-odds against the prior's, shrunk by the beta-binomial strength that fits best."""

    def __init__(self, axis: Axis, data: Labelled) -> None:
        self.data, self.size, self.prior = data, axis.size + 1, data.prior
        self.points = axis.locate(data.rows)[0]
        positives, negatives = self._totals(data.weights)
        seen = positives + negatives > 0
        strengths = np.geomspace(2, 2000, 13)
        a, b = np.outer([self.prior, 1 - self.prior], strengths)[:, :, None]
        self.strength = strengths[(betaln(positives[seen] + a, negatives[seen] + b) - betaln(a, b)).sum(1).argmax()]

    def profile(self, weights: Floats | None = None) -> Floats:
        positives, negatives = self._totals(self.data.weights if weights is None else weights)
        odds = (positives + self.strength * self.prior) / (negatives + self.strength * (1 - self.prior))
        return np.where(positives + negatives > 0, np.log(odds) - logit(self.prior), 0.0)

    def cross_fitted(self) -> Floats:
        values, parts = np.empty(len(self.points)), self.data.groups % _RATE_FOLDS
        for part in range(_RATE_FOLDS):
            values[parts == part] = self.profile(self.data.weights * (parts != part))[self.points[parts == part]]
        return values

    def _totals(self, weights: Floats) -> Floats:
        sides = (self.data.is_positive, ~self.data.is_positive)
        return np.array([np.bincount(self.points, weights * side, self.size) for side in sides])
