"""Functions of one feature: lookup tables of a category, and linear splines of a number.

An *axis* is a list of *points*: a category feature's categories, or the knots of a spline. A *profile* is a function on
an axis: an array with a value for each point, and a last one for a missing value. Between knots it is linear, and
outside them level. A sum of profiles is a profile, and each profile is stored as one of the model's columns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from breakeven._base.arrays import Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.lazy_imports import pl
from breakeven.model.coarsening import MIN_SHARED_ROWS, coarsened
from breakeven.model.form import Feature, LookupColumn, Spline, Transform

_KNOT_QUANTILES = np.r_[0, 0.002, 0.01, np.linspace(0.03, 0.97, 21), 0.99, 0.998, 1]
_TIME_TRANSFORMS: tuple[Transform, ...] = ("value", "hour", "weekday", "day", "month")
_MAX_NORMAL_SCORE = 3

# Within these bounds no square or slope overflows.
_MAX_MAGNITUDE = 1e100
_MIN_KNOT_GAP = 1e-100
# Outweighs the roundings of a slope and its product, so that no piece passes the next knot's value. A monotone profile
# is then monotone in floating point too.
_SLOPE_SHRINKAGE = 1 - 2.0**-50

# A probability is clipped to these before its logit is taken. Below `_LOW_LOGIT`, the logit falls like a logarithm.
_MIN_PROBABILITY = 1e-300
_MAX_PROBABILITY = 1 - 1e-15
_LOW_LOGIT = -34

_MAX_SECONDS = 8e12  # the furthest from 1970 that polars can hold
_SECONDS_PER_HOUR = 3600
# A calendar part of a clock must have come round several times. Before that it is only another name for the date.
_MIN_DAYS_BY_PART: dict[Transform, int] = {"weekday": 13, "day": 180, "month": 730}


class Location(NamedTuple):
    """Where rows lie on an axis."""

    points: Ints  # the category, or the last knot at or below the value; the axis's `size` for a missing value
    offsets: Floats  # how far past that knot the value lies


@dataclass(frozen=True, eq=False)
class Axis:
    """The points on which functions of one feature are defined."""

    feature: int  # an index in the model's features
    size: int  # the number of points, not counting the one for a missing value
    knots: Floats | None = None  # None for a category
    transform: Transform = "value"  # applied to the feature first

    @property
    def features(self) -> frozenset[int]:
        """Every feature that it reads."""
        return frozenset([self.feature])

    def locate(self, rows: Floats) -> Location:
        """Finds where each of `rows`, (rows, features), lies. An unseen category counts as missing."""
        values = apply_transform(rows[:, self.feature], self.transform)
        if self.knots is None:
            is_known = (values >= 0) & (values < self.size)
            return Location(np.where(is_known, values, self.size).astype(np.int64), np.zeros(len(values)))
        is_missing = np.isnan(values)
        values = np.where(is_missing, self.knots[0], values).clip(self.knots[0], self.knots[-1])
        points = np.searchsorted(self.knots, values, side="right") - 1
        return Location(np.where(is_missing, self.size, points), values - self.knots[points])

    def count_rows(self, rows: Floats) -> Ints:
        """Counts the rows at each point, and last those with a missing value."""
        return np.bincount(self.locate(rows).points, minlength=self.size + 1)

    def evaluate(self, profiles: Floats, rows: Floats) -> Floats:
        """Evaluates `profiles`, (..., size + 1), by the same arithmetic as the scorer. Returns (..., rows)."""
        points, offsets = self.locate(rows)
        if self.knots is None:
            return profiles[..., points]
        return profiles[..., points] + offsets * _slopes(profiles, self.knots)[..., points]

    def to_column(self, profile: Floats) -> Spline | LookupColumn:
        """Returns a profile's stored form."""
        if self.knots is None:
            return LookupColumn(self.feature, profile)
        # A stored piece is a quadratic: its constant, linear and square coefficients.
        pieces = np.column_stack([profile, _slopes(profile, self.knots), np.zeros(len(profile))])
        # A last piece of no width makes the value at the last knot exact, as it is at the others.
        breaks = np.append(self.knots, self.knots[-1])
        value_if_missing = float(profile[-1])
        return Spline(self.feature, breaks, pieces[:-1], value_if_missing, self.transform)


def _slopes(profiles: Floats, knots: Floats) -> Floats:
    """Returns the slope after each point. It is 0 after the last knot, and for a missing value."""
    n_knots = len(knots)
    slopes = np.zeros_like(profiles)
    slopes[..., : n_knots - 1] = np.diff(profiles[..., :n_knots]) / np.diff(knots) * _SLOPE_SHRINKAGE
    return slopes


def build_axes(feature_index: int, feature: Feature, rows: Floats) -> list[Axis]:
    """Builds a feature's axis; or for a time, one for each of its `readable_parts`."""
    if feature.type == "category":
        return [Axis(feature_index, len(feature.categories))]
    return [build_number_axis(feature_index, rows, part) for part in readable_parts(feature, rows[:, feature_index])]


def readable_parts(feature: Feature, values: Floats) -> tuple[Transform, ...]:
    """Lists what a learner may read of a feature: its value, and of a time the calendar parts too.

    Of a clock it may read only the parts that recur within `values`, or it would memorise bad days.
    """
    if not feature.clock:
        return _TIME_TRANSFORMS if feature.type == "datetime" else ("value",)
    known = drop_missing(values)
    days = np.ptp(known) / SECONDS_PER_DAY if len(known) else 0
    return ("hour", *(part for part, min_days in _MIN_DAYS_BY_PART.items() if days >= min_days))


def build_number_axis(feature_index: int, rows: Floats, transform: Transform) -> Axis:
    """Builds an axis with knots at or near the feature's distinct values, or if there are many, its quantiles."""
    ordered = np.sort(drop_missing(apply_transform(rows[:, feature_index], transform)))
    if len(ordered) < MIN_SHARED_ROWS:
        return Axis(feature_index, 1, np.zeros(1), transform)
    knots = np.unique(coarsened(_choose_knot_values(ordered), ordered))
    knots = knots[np.diff(knots, prepend=-np.inf) > _MIN_KNOT_GAP]
    return Axis(feature_index, len(knots), knots, transform)


def _choose_knot_values(values: Floats) -> Floats:
    """Returns those of the rows' values that should have a knot."""
    distinct = np.unique(values)
    if len(distinct) <= len(_KNOT_QUANTILES):
        return distinct
    quantiles = np.unique(np.quantile(values, _KNOT_QUANTILES, method="nearest"))
    if len(quantiles) >= len(_KNOT_QUANTILES) / 2:
        return quantiles
    # Where one value fills most rows, quantiles of the rows alone would leave the other values no knots.
    every_third_quantile = _KNOT_QUANTILES[::3]
    return np.append(quantiles, np.quantile(distinct, every_third_quantile, method="nearest"))


def drop_missing(values: Floats) -> Floats:
    """Returns the values that are not missing, clipped so that arithmetic on them cannot overflow."""
    return np.asarray(values[~np.isnan(values)].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))


def normal_scores(knots: Floats, values: Floats) -> Floats:
    """Returns where each knot would lie if `values` were mapped, by their ranks, to a standard normal distribution."""
    ordered = np.sort(values)
    twice_midranks = np.searchsorted(ordered, knots, side="left") + np.searchsorted(ordered, knots, side="right")
    return np.asarray(ndtri(twice_midranks / (2 * len(values))).clip(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE))


def apply_transform(values: Floats, transform: Transform) -> Floats:
    """Applies a transform as the scorer does. A time is in seconds since 1970, and Monday is weekday 0."""
    if transform == "value":
        return values
    if transform == "logit":
        log_odds = logit(values.clip(_MIN_PROBABILITY, _MAX_PROBABILITY))
        return np.asarray(log_odds.clip(_LOW_LOGIT) - np.log1p((_LOW_LOGIT - log_odds).clip(0)))

    days = np.floor(values.clip(-_MAX_SECONDS, _MAX_SECONDS) / SECONDS_PER_DAY)
    if transform == "hour":
        return np.asarray((values - days * SECONDS_PER_DAY) / _SECONDS_PER_HOUR)
    dates = pl.Series(days, nan_to_null=True).cast(pl.Int32).cast(pl.Date).dt
    if transform == "weekday":
        part = dates.weekday() - 1
    elif transform == "day":
        part = dates.day()
    else:
        part = dates.month()
    return part.cast(pl.Float64).to_numpy()
