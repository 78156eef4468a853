"""Features -> numbered bins, and every test on them that a search may use."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Feature
from breakeven.model.rule_form import Among, Condition, Part, Range
from breakeven.model.rules.cuts import ordered, roundest
from breakeven.model.rules.measures import gain
from breakeven.training.axes import transformed

Codes = NDArray[np.uint16]

MOST_COLUMNS = 60
_MOST_LEVELS = 2000
_PARTS: tuple[Part, ...] = get_args(Part)
# Closer together towards the ends, where rare cases lie.
_QUANTILES = np.sin(np.linspace(0, np.pi / 2, 200)) ** 2
# Neighbouring cuts pass nearly the same rows, so all of a number's give chance about this many tries.
_TRIES_OF_A_NUMBER = 24


class Test(NamedTuple):
    """The bin is from `start` up to `stop`; or with `negated`, it is not."""

    column: int
    start: int
    stop: int
    negated: bool = False

    def passes(self, codes: Codes) -> Flags:
        inside = codes - np.uint16(self.start) < self.stop - self.start  # a lower bin wraps round
        return ~inside if self.negated else inside


Tests = tuple[Test, ...]


@dataclass(frozen=True)
class Column:
    """A bin up to each of `cuts`, or for each of the categories in `levels`; then the rest; then missing."""

    feature: int
    part: Part
    cuts: Floats | None
    levels: Ints | None
    has_missing: bool

    @property
    def missing_bin(self) -> int:
        return 1 + len(self.cuts if self.cuts is not None else self.levels)  # type: ignore[arg-type]

    @property
    def tries(self) -> int:
        if self.cuts is None:
            return self.missing_bin if self.missing_bin > 3 else 2
        return max(min(2 * len(self.cuts), _TRIES_OF_A_NUMBER), 1) * (1 + self.has_missing)

    def spans(self) -> Iterator[tuple[int, int, bool]]:
        """Those of its one-sided tests."""
        missing = self.missing_bin
        for split in range(1, missing):
            if self.cuts is not None:
                yield from [(0, split, False), (split, missing, False)]
                yield from [(split, missing + 1, False), (split, missing, True)] * self.has_missing
            else:
                yield split - 1, split, False
                yield from [(split - 1, split, True)] * (missing > 3 or self.has_missing)
        yield from [(missing, missing + 1, False), (0, missing, False)] * self.has_missing

    def windows(self) -> Iterator[tuple[int, int, bool]]:
        """Ranges of each doubling width, overlapping by half. No one-sided test hints at a narrow band."""
        for width in [1, 2, 4, 8, 16, 32, 64] if self.cuts is not None else []:
            yield from ((start, start + width, False) for start in range(1, self.missing_bin - width, width // 2 or 1))

    def condition(self, passes: Flags) -> Condition:
        """Of the bins that pass, which for a number lie together."""
        missing = bool(passes[-1])
        if self.levels is not None:
            excluded = bool(passes[-2])
            positions = self.levels[passes[:-2] != excluded]
            return Among(self.feature, tuple(sorted(positions.tolist())), excluded, missing)
        assert self.cuts is not None
        bins, bounds = np.flatnonzero(passes[:-1]), [None, *self.cuts.tolist(), None]
        low, high = (bounds[bins[0]], bounds[bins[-1] + 1]) if len(bins) else (0.0, 0.0)
        return Range(self.feature, low, high, missing, self.part)


class Menu:
    """Some tests, laid out to be counted together from a histogram of all columns."""

    def __init__(self, tests: list[Test], offsets: Ints) -> None:
        self.tests = tests
        self.column, starts, stops, negated = np.array(tests, np.int64).reshape(-1, 4).T
        self._first, self._last = offsets[self.column] + starts, offsets[self.column] + stops
        self._negated = np.flatnonzero(negated)

    def counts(self, histogram: Floats, totals: Floats) -> Floats:
        """(classes, bins) -> (classes, tests)"""
        below = np.pad(histogram.cumsum(axis=1), [(0, 0), (1, 0)])
        counts = below.take(self._last, axis=1) - below.take(self._first, axis=1)
        counts[:, self._negated] = totals[:, None] - counts[:, self._negated]
        return np.asarray(counts.clip(0))


class Grid:
    """`menu` has the one-sided tests, `menus` the same by column, and `wide_menu` the windows too."""

    def __init__(self, columns: list[Column], offered: int) -> None:
        self.columns = columns
        self.offsets = np.cumsum([0, *(column.missing_bin + 1 for column in columns)])
        self.costs = np.array([math.log(offered * column.tries) for column in columns])
        by_column = [[Test(place, *span) for span in column.spans()] for place, column in enumerate(columns)]
        windows = [Test(place, *span) for place, column in enumerate(columns) for span in column.windows()]
        self.menus = [Menu(tests, np.zeros(len(columns), np.int64)) for tests in by_column]
        self.menu = Menu([test for tests in by_column for test in tests], self.offsets)
        self.wide_menu = Menu(self.menu.tests + windows, self.offsets)

    @classmethod
    def fit(cls, features: Sequence[Feature], rows: Floats, is_positive: Flags) -> tuple[Self, Codes]:
        """The grid, and the rows' bins (columns, rows). Of many columns it keeps those that say most alone."""
        best: list[tuple[float, int, Column, Codes]] = []
        offered = 0
        for offered, (column, codes) in enumerate(_binned(features, rows), 1):
            heapq.heappush(best, (_promise(column, codes, is_positive), -offered, column, codes))
            if len(best) > MOST_COLUMNS:
                heapq.heappop(best)
        best.sort(key=lambda entry: -entry[1])
        kept = np.array([entry[3] for entry in best], np.uint16).reshape(len(best), len(rows))
        return cls([entry[2] for entry in best], offered), kept

    def sides(self, test: Test) -> Tests:
        """A window as its two one-sided tests; any other test as it is."""
        column = self.columns[test.column]
        if column.cuts is None or test.start == 0 or test.stop >= column.missing_bin:
            return (test,)
        return Test(test.column, test.start, column.missing_bin), Test(test.column, 0, test.stop)

    def cost(self, tests: Tests) -> float:
        """The log of how many such rules there are: the gain that the best of them reaches by chance."""
        return float(sum(self.costs[test.column] for test in tests)) - math.lgamma(len(tests) + 1)

    def conditions(self, tests: Tests) -> tuple[Condition, ...]:
        """One for each column that is tested, in the table's order."""
        passes: dict[int, Flags] = {}
        for test in sorted(tests):
            bins = np.arange(self.columns[test.column].missing_bin + 1, dtype=np.uint16)
            passes[test.column] = test.passes(bins) & passes.get(test.column, True)
        return tuple(self.columns[place].condition(own) for place, own in passes.items())


def _binned(features: Sequence[Feature], rows: Floats) -> Iterator[tuple[Column, Codes]]:
    for place, feature in enumerate(features):
        for part in _PARTS[: None if feature.type == "datetime" else 1]:
            values = np.ascontiguousarray(transformed(rows[:, place], part))
            if feature.type == "category":
                column, codes = _by_level(place, values, len(feature.categories))
            else:
                column, codes = _by_cut(place, part, values, is_time=feature.type == "datetime" and part == "value")
            if codes.min() < codes.max():
                yield column, codes.astype(np.uint16)


def _by_level(place: int, values: Floats, categories: int) -> tuple[Column, Ints]:
    positions = np.where(values >= 0, values, categories).astype(np.int64)
    counts = np.bincount(positions, minlength=categories + 1)
    levels = np.argsort(-counts[:-1], kind="stable")[: min(np.count_nonzero(counts[:-1]), _MOST_LEVELS)]
    bins = np.full(categories + 1, len(levels))
    bins[levels], bins[-1] = np.arange(len(levels)), len(levels) + 1
    return Column(place, "value", None, levels, bool(counts[-1])), bins[positions]


def _by_cut(place: int, part: Part, values: Floats, *, is_time: bool) -> tuple[Column, Ints]:
    present, is_missing = ordered(np.ceil(values) if part == "hour" else values, is_time=is_time), np.isnan(values)
    marks = np.unique(present)
    if len(marks) > len(_QUANTILES):
        marks = np.unique(present[(_QUANTILES * (len(present) - 1)).round().astype(np.int64)])
    cuts = np.array([roundest(low, high, is_time=is_time) for low, high in pairwise(marks.tolist())])
    codes = np.where(is_missing, len(cuts) + 1, np.searchsorted(cuts, values))
    return Column(place, part, cuts, None, bool(is_missing.any() and part == "value")), codes


def _promise(column: Column, codes: Codes, is_positive: Flags) -> float:
    histogram = np.array(
        [np.bincount(codes[side], minlength=column.missing_bin + 1) for side in (is_positive, ~is_positive)]
    )
    menu = Menu([Test(0, *span) for span in [*column.spans(), *column.windows()]], np.zeros(1, np.int64))
    totals = histogram.sum(axis=1)
    return float(gain(*menu.counts(histogram.astype(np.float64), totals), *totals).max(initial=0)) - math.log(
        column.tries
    )
