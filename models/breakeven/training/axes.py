"""Functions of one feature.

An axis is a list of points: a category feature's categories, or some of a number's values, its knots. A *profile*
gives a value at each point and a last one for missing; between knots it is linear, and outside them level. Sums of
profiles are profiles, and each one is stored as one column.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import logit, ndtri

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Feature, Lookup, Spline, Transform

_QUANTILES = np.r_[0, 0.002, 0.01, np.linspace(0.03, 0.97, 21), 0.99, 0.998, 1]
_DATE_PARTS: tuple[Transform, ...] = ("value", "hour", "weekday", "day", "month")
# Within these bounds no square or slope overflows.
_LARGEST, _SMALLEST_GAP = 1e100, 1e-100
_LAST_SECOND = 8e12  # that polars can hold


@dataclass(frozen=True, eq=False)
class Axis:
    feature: int
    size: int
    knots: Floats | None = None
    transform: Transform = "value"

    def locate(self, rows: Floats) -> tuple[Ints, Floats]:
        """Each row's point, the last one at or below it, and how far past that point it lies."""
        x = transformed(rows[:, self.feature], self.transform)
        if self.knots is None:
            return np.where((x >= 0) & (x < self.size), x, self.size).astype(np.int64), np.zeros(len(x))
        is_missing = np.isnan(x)
        x = np.where(is_missing, self.knots[0], x).clip(self.knots[0], self.knots[-1])
        points = np.searchsorted(self.knots, x, side="right") - 1
        return np.where(is_missing, self.size, points), x - self.knots[points]

    def values(self, profiles: Floats, rows: Floats) -> Floats:
        """(..., size + 1) -> (..., rows), by the same arithmetic as the scorer."""
        points, past = self.locate(rows)
        if self.knots is None:
            return profiles[..., points]
        return profiles[..., points] + past * self._slopes(profiles, self.knots)[..., points]

    def column(self, profile: Floats) -> Spline | Lookup:
        if self.knots is None:
            return Lookup(self.feature, profile)
        pieces = np.column_stack([profile, self._slopes(profile, self.knots), np.zeros(len(profile))])
        # A last piece of no width makes the value at the last knot exact, as it is at the others.
        breaks = np.append(self.knots, self.knots[-1])
        return Spline(self.feature, breaks, pieces[:-1], float(profile[-1]), self.transform)

    @staticmethod
    def _slopes(profiles: Floats, knots: Floats) -> Floats:
        slopes = np.zeros_like(profiles)
        slopes[..., :-2] = np.diff(profiles[..., :-1]) / np.diff(knots)
        return slopes


def axes_of(place: int, feature: Feature, rows: Floats) -> list[Axis]:
    """One axis, or for a time one for the time itself and one for each calendar part."""
    if feature.type == "category":
        return [Axis(place, len(feature.categories))]
    return [number_axis(place, rows, part) for part in (_DATE_PARTS if feature.type == "datetime" else _DATE_PARTS[:1])]


def number_axis(place: int, rows: Floats, transform: Transform) -> Axis:
    x = present(transformed(rows[:, place], transform))
    knots = np.unique(x) if len(x) else np.zeros(1)
    if len(knots) > len(_QUANTILES):
        # Where one value fills most rows, quantiles of the rows alone would leave the others no knots.
        knots = np.asarray(np.quantile(x, _QUANTILES, method="nearest"))
        if len(np.unique(knots)) < len(_QUANTILES) / 2:
            knots = np.append(knots, np.quantile(np.unique(x), _QUANTILES[::3], method="nearest"))
        knots = np.unique(knots)
    knots = knots[np.diff(knots, prepend=-np.inf) > _SMALLEST_GAP]
    return Axis(place, len(knots), knots, transform)


def present(x: Floats) -> Floats:
    return np.asarray(x[~np.isnan(x)].clip(-_LARGEST, _LARGEST))


def normal_scores(knots: Floats, x: Floats) -> Floats:
    """Where each knot would lie if `x` were bent into a standard normal shape."""
    ordered = np.sort(x)
    ranks = np.searchsorted(ordered, knots, side="left") + np.searchsorted(ordered, knots, side="right")
    return np.asarray(ndtri(ranks / (2 * len(x))).clip(-3, 3))


def transformed(x: Floats, transform: Transform) -> Floats:
    if transform == "value":
        return x
    if transform == "logit":
        odds = logit(x.clip(1e-300, 1 - 1e-15))
        return np.asarray(odds.clip(-34) - np.log1p((-34 - odds).clip(0)))
    days = np.floor(x.clip(-_LAST_SECOND, _LAST_SECOND) / 86400)
    if transform == "hour":
        return np.asarray((x - days * 86400) / 3600)
    dates = pl.Series(days, nan_to_null=True).cast(pl.Int32).cast(pl.Date).dt
    part = dates.weekday() - 1 if transform == "weekday" else dates.day() if transform == "day" else dates.month()
    return part.cast(pl.Float64).to_numpy()
