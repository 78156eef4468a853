"""The rows that a search looks at, and the counts that it asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel
from breakeven.model.form import Feature
from breakeven.model.rules.measures import gain
from breakeven.training.inputs import Labelled
from breakeven.training.rule_learners.grid import Codes, Grid, Menu, Tests


@dataclass(frozen=True)
class SearchRows:
    """Those of a table's rows that `mask` marks. Counts are weighted, and come as (positives, negatives)."""

    grid: Grid
    codes: Codes
    is_positive: Flags
    weights: Floats
    groups: Ints
    mask: Flags

    @classmethod
    def of(cls, features: Sequence[Feature], data: Labelled) -> "SearchRows":
        grid, codes = Grid.fit(features, data.rows, data.is_positive)
        weights = np.array(data.weights, np.float64)
        return cls(grid, codes, data.is_positive.copy(), weights, data.groups, np.ones(len(weights), np.bool_))

    @cached_property
    def totals(self) -> Floats:
        return _totals(self.mask, self.is_positive, self.weights)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.totals.all())

    def covered(self, tests: Tests) -> Flags:
        mask = self.mask
        for test in tests:
            mask = mask & test.passes(self.codes[test.column])
        return mask

    def passing(self, tests: Tests) -> "SearchRows":
        return replace(self, mask=self.covered(tests))

    def left_by(self, rules: Sequence[Tests]) -> "SearchRows":
        mask = self.mask
        for tests in rules:
            mask = mask & ~self.covered(tests)
        return replace(self, mask=mask)

    def among(self, mask: Flags) -> "SearchRows":
        return replace(self, mask=self.mask & mask)

    def flipped(self) -> "SearchRows":
        return replace(self, is_positive=~self.is_positive)

    def count(self, tests: Tests) -> Floats:
        return _totals(self.covered(tests), self.is_positive, self.weights)

    def counts(self, menu: Menu) -> Floats:
        """(2, tests), for one of the grid's menus of all columns."""
        return menu.counts(self._histogram(self.codes, self.grid.offsets), self.totals)

    def counts_in(self, column: int) -> Floats:
        """The same, for `grid.menus[column]`."""
        offsets = self.grid.offsets[column : column + 2] - self.grid.offsets[column]
        return self.grid.menus[column].counts(self._histogram(self.codes[column : column + 1], offsets), self.totals)

    def gain_of(self, tests: Tests) -> float:
        """Scaled down where the positives that it covers are heavy, or come from few groups."""
        covered = self.covered(tests)
        own = np.flatnonzero(covered & self.is_positive)
        found = gain(*_totals(covered, self.is_positive, self.weights), *self.totals)
        return float(found) * independence(self.groups[own], self.weights[own])

    def merit(self, tests: Tests) -> float:
        """How far the rule's gain is beyond what a search would find in noise."""
        return self.gain_of(tests) - self.grid.cost(tests)

    def sampled(self, rng: Generator, *, positives: int, negatives: int) -> "SearchRows":
        """A compact copy of at most so many rows of each class, positives first, weighted up to the same totals."""
        places, weights = [], []
        for side, most, total in zip((True, False), (positives, negatives), self.totals, strict=True):
            own = np.flatnonzero(self.mask & (self.is_positive == side))
            places.append(rng.choice(own, min(most, len(own)), replace=False))
            weights.append(self.weights[places[-1]] * total / self.weights[places[-1]].sum())
        kept = np.concatenate(places)
        codes, weighted = self.codes.take(kept, axis=1), np.concatenate(weights)
        return SearchRows(self.grid, codes, self.is_positive[kept], weighted, self.groups[kept], self.mask[kept])

    def _histogram(self, codes: Codes, offsets: Ints) -> Floats:
        places = np.flatnonzero(self.mask)
        histogram = np.zeros((2, offsets[-1]))
        _add_up(codes, offsets, places, ~self.is_positive[places], self.weights[places], histogram)
        return histogram


def independence(groups: Ints, weights: Floats) -> float:
    """The share of these rows' weight that counts as separate evidence, if each group is one piece (Kish)."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], weights)
    return min(float(by_group.sum() / (by_group @ by_group)), 1.0) if len(by_group) else 1.0


def _totals(mask: Flags, is_positive: Flags, weights: Floats) -> Floats:
    return np.array(_sums(mask, is_positive, weights))


@kernel
def _sums(mask: Flags, is_positive: Flags, weights: Floats) -> tuple[float, float]:
    positives = negatives = 0.0
    for row in range(len(mask)):
        weight = weights[row] * mask[row]
        positives += weight * is_positive[row]
        negatives += weight * (not is_positive[row])
    return positives, negatives


@kernel
def _add_up(codes: Codes, offsets: Ints, places: Ints, sides: Flags, weights: Floats, histogram: Floats) -> None:
    for column in range(len(codes)):
        for each in range(len(places)):
            histogram[np.uint8(sides[each]), offsets[column] + codes[column, places[each]]] += weights[each]
