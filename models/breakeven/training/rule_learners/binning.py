"""Cuts each feature into numbered bins, so that every condition of a rule is a test of a bin's number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Feature
from breakeven.model.rule_form import CategoryCondition, Condition, RangeCondition, TimePart
from breakeven.model.rules.cuts import roundest_cut, sort_for_cutting
from breakeven.training.preprocessing.axes import apply_transform, readable_parts

BinNumbers = NDArray[np.uint16]

_MAX_LEVELS = 2000
_TIME_PARTS: tuple[TimePart, ...] = get_args(TimePart)
# Closer together towards the ends, where rare cases lie.
_CUT_QUANTILES = np.sin(np.linspace(0, np.pi / 2, 200)) ** 2
# Neighbouring cuts pass nearly the same rows, so all of a number's tests count as about this many independent ones.
_EFFECTIVE_TESTS_OF_A_NUMBER = 24
_WINDOW_WIDTHS = (1, 2, 4, 8, 16, 32, 64)


class BinTest(NamedTuple):
    """The test `start <= bin < stop` on one binned column; or with `negated`, its opposite."""

    column: int
    start: int
    stop: int
    negated: bool = False

    def passes(self, bins: BinNumbers) -> Flags:
        # One comparison does for two: a bin below `start` wraps round to a large number.
        is_inside = bins - np.uint16(self.start) < self.stop - self.start
        return ~is_inside if self.negated else is_inside


# A rule while it is being searched for: it covers the rows that pass all of its tests.
Conjunction = tuple[BinTest, ...]


@dataclass(frozen=True, kw_only=True)
class BinnedColumn:
    """The bins of a feature, or of one calendar `part` of a time.

    An ordered column has a bin up to each of its `cuts`, and any other a bin for each category in `levels`.
    Then comes a bin for all other values, and last one for a missing value.
    """

    feature: int
    is_ordered: bool
    has_missing: bool
    part: TimePart = "value"
    cuts: Floats = field(default_factory=lambda: np.empty(0))
    levels: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def missing_bin(self) -> int:
        if self.is_ordered:
            return len(self.cuts) + 1
        return len(self.levels) + 1

    @property
    def n_bins(self) -> int:
        return self.missing_bin + 1

    @property
    def effective_tests(self) -> int:
        """About how many independent tests the column offers, each a try for chance to look like a pattern."""
        if not self.is_ordered:
            return self.missing_bin if len(self.levels) > 2 else 2
        count = max(min(2 * len(self.cuts), _EFFECTIVE_TESTS_OF_A_NUMBER), 1)
        if self.has_missing:
            count *= 2
        return count

    def simple_tests(self, index: int) -> Iterator[BinTest]:
        """Yields the tests that have one cut or one category. `index` is this column's in the grid."""
        missing_bin = self.missing_bin
        if self.is_ordered:
            for split in range(1, missing_bin):
                yield BinTest(index, 0, split)  # below the cut
                yield BinTest(index, split, missing_bin)  # above it
                if self.has_missing:
                    yield BinTest(index, split, missing_bin + 1)  # above it, or missing
                    yield BinTest(index, split, missing_bin, negated=True)  # below it, or missing
        else:
            for level in range(len(self.levels)):
                yield BinTest(index, level, level + 1)
                # Of just two categories, "not the one" would repeat "the other".
                if len(self.levels) > 2 or self.has_missing:
                    yield BinTest(index, level, level + 1, negated=True)
        if self.has_missing:
            yield BinTest(index, missing_bin, missing_bin + 1)  # missing
            yield BinTest(index, 0, missing_bin)  # not missing

    def window_tests(self, index: int) -> Iterator[BinTest]:
        """Yields two-sided ranges of each width, overlapping by half. No one-sided test hints at a narrow band."""
        if not self.is_ordered:
            return
        for width in _WINDOW_WIDTHS:
            stride = max(width // 2, 1)
            for start in range(1, self.missing_bin - width, stride):
                yield BinTest(index, start, start + width)

    def to_condition(self, bin_passes: Flags) -> Condition:
        """Returns the readable condition that passes the marked bins. An ordered column's must lie together."""
        missing_passes = bool(bin_passes[self.missing_bin])
        if not self.is_ordered:
            # If all other categories pass, the condition lists those that do not.
            others_pass = bool(bin_passes[len(self.levels)])
            listed = self.levels[bin_passes[: len(self.levels)] != others_pass]
            return CategoryCondition(
                self.feature, tuple(sorted(listed.tolist())), excluded=others_pass, missing=missing_passes
            )

        passing_bins = np.flatnonzero(bin_passes[: self.missing_bin])
        if len(passing_bins) == 0:
            return RangeCondition(
                self.feature, 0.0, 0.0, missing_passes, self.part
            )  # no number lies between equal bounds
        bounds = [None, *self.cuts.tolist(), None]  # bin i lies between bounds i and i + 1
        return RangeCondition(
            self.feature, bounds[passing_bins[0]], bounds[passing_bins[-1] + 1], missing_passes, self.part
        )


def bin_features(features: Sequence[Feature], rows: Floats) -> Iterator[tuple[BinnedColumn, BinNumbers]]:
    """Yields each binned column with its rows' bins. A column whose rows all fall in one bin is left out."""
    for index, feature in enumerate(features):
        is_datetime = feature.type == "datetime"
        readable = readable_parts(feature, rows[:, index]) if is_datetime else ("value",)
        parts = [part for part in _TIME_PARTS if part in readable]
        for part in parts:
            values = np.ascontiguousarray(apply_transform(rows[:, index], part))
            if feature.type == "category":
                column, bins = _bin_categories(index, values, len(feature.categories))
            else:
                column, bins = _bin_numbers(index, part, values, is_time=is_datetime and part == "value")
            if bins.min() < bins.max():
                yield column, bins.astype(np.uint16)


def _bin_categories(feature_index: int, values: Floats, n_categories: int) -> tuple[BinnedColumn, Ints]:
    """Gives the commonest categories a bin each, the commonest first."""
    # A missing or unseen value counts as one more category, after the others.
    categories = np.where(values >= 0, values, n_categories).astype(np.int64)
    counts = np.bincount(categories, minlength=n_categories + 1)
    known_counts = counts[:n_categories]
    n_levels = min(int(np.count_nonzero(known_counts)), _MAX_LEVELS)
    levels = np.argsort(-known_counts, kind="stable")[:n_levels]
    column = BinnedColumn(
        feature=feature_index, is_ordered=False, has_missing=bool(counts[n_categories] > 0), levels=levels
    )

    bin_of_category = np.full(n_categories + 1, n_levels)
    bin_of_category[levels] = np.arange(n_levels)
    bin_of_category[n_categories] = column.missing_bin
    return column, bin_of_category[categories]


def _bin_numbers(feature_index: int, part: TimePart, values: Floats, *, is_time: bool) -> tuple[BinnedColumn, Ints]:
    """Cuts between the distinct values, or if there are many, between quantiles. Each cut is short to write."""
    rounded = np.ceil(values) if part == "hour" else values  # so that cuts fall on whole hours
    ascending = sort_for_cutting(rounded, is_time=is_time)
    landmarks = np.unique(ascending)
    if len(landmarks) > len(_CUT_QUANTILES):
        ranks = (_CUT_QUANTILES * (len(ascending) - 1)).round().astype(np.int64)
        landmarks = np.unique(ascending[ranks])
    cuts = np.array([roundest_cut(low, high, is_time=is_time) for low, high in pairwise(landmarks.tolist())])

    is_missing = np.isnan(values)
    # Whether a time is missing is tested on the time itself, and not again on each calendar part.
    has_missing = part == "value" and bool(is_missing.any())
    column = BinnedColumn(feature=feature_index, is_ordered=True, has_missing=has_missing, part=part, cuts=cuts)
    return column, np.where(is_missing, column.missing_bin, np.searchsorted(cuts, values))
