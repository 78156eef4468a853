"""The rows that a search for rules looks at, and the counts that it asks of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel
from breakeven.model.form import Feature
from breakeven.model.rules.measures import log_likelihood_gain
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners.binning import BinNumbers, Conjunction
from breakeven.training.rule_learners.grid import CandidateTests, Grid


@dataclass(frozen=True)
class SearchRows:
    """A subset of the binned training rows: those that `mask` marks. Subsets share every array but the mask.

    Every count is a sum of weights, and counts come in pairs: the positives, then the negatives.
    """

    grid: Grid
    bins: BinNumbers  # (columns, rows)
    is_positive: Flags
    weights: Floats
    groups: Ints
    mask: Flags

    @classmethod
    def from_data(cls, features: Sequence[Feature], data: LabelledRows) -> "SearchRows":
        """Bins the training rows, and returns them all."""
        grid, bins = Grid.fit(features, data.rows, data.is_positive)
        weights = np.array(data.weights, np.float64)
        return cls(grid, bins, data.is_positive.copy(), weights, data.groups, np.ones(len(weights), np.bool_))

    @cached_property
    def totals(self) -> Floats:
        """The counts of all these rows."""
        return self._count_marked(self.mask)

    @property
    def total_positives(self) -> float:
        return float(self.totals[0])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.totals.all())

    def covered_mask(self, tests: Conjunction) -> Flags:
        """Marks those of these rows that pass all of `tests`."""
        mask = self.mask
        for test in tests:
            mask = mask & test.passes(self.bins[test.column])
        return mask

    def covered_by(self, tests: Conjunction) -> "SearchRows":
        """Returns those of these rows that pass all of `tests`."""
        return replace(self, mask=self.covered_mask(tests))

    def not_covered_by(self, rules: Sequence[Conjunction]) -> "SearchRows":
        """Returns those of these rows that none of `rules` covers."""
        mask = self.mask
        for tests in rules:
            mask = mask & ~self.covered_mask(tests)
        return replace(self, mask=mask)

    def restricted_to(self, mask: Flags) -> "SearchRows":
        """Returns those of these rows that `mask` marks too."""
        return replace(self, mask=self.mask & mask)

    def with_classes_swapped(self) -> "SearchRows":
        """Returns these rows with the negatives as the class to find."""
        return replace(self, is_positive=~self.is_positive)

    def count_covered(self, tests: Conjunction) -> Floats:
        """Counts the rows that pass all of `tests`."""
        return self._count_marked(self.covered_mask(tests))

    def count_each_test(self, candidates: CandidateTests) -> Floats:
        """Counts the rows that pass each test, (2, tests). `candidates` is one of the grid's lists for all columns."""
        return candidates.counts(self._histogram(self.bins, self.grid.offsets), self.totals)

    def counts_in_column(self, column: int) -> Floats:
        """Counts the rows that pass each of one column's simple tests, (2, tests)."""
        offsets = np.array([0, self.grid.columns[column].n_bins])
        histogram = self._histogram(self.bins[column : column + 1], offsets)
        return self.grid.simple_tests_by_column[column].counts(histogram, self.totals)

    def rule_gain(self, tests: Conjunction) -> float:
        """Returns the rule's gain, scaled down where the positives that it covers are heavy or come from few groups."""
        is_covered = self.covered_mask(tests)
        positives = np.flatnonzero(is_covered & self.is_positive)
        plain_gain = float(log_likelihood_gain(*self._count_marked(is_covered), *self.totals))
        return plain_gain * effective_sample_share(self.groups[positives], self.weights[positives])

    def merit(self, tests: Conjunction) -> float:
        """Returns how far the rule's gain is beyond what a search would find in noise."""
        return self.rule_gain(tests) - self.grid.cost(tests)

    def subsample(self, rng: Generator, *, max_positives: int, max_negatives: int) -> "SearchRows":
        """Returns a compact copy of some of these rows, with the positives first, weighted up to the same totals."""
        total_positives, total_negatives = self.totals
        positives = _draw_rows(self.mask & self.is_positive, max_positives, rng)
        negatives = _draw_rows(self.mask & ~self.is_positive, max_negatives, rng)
        kept = np.concatenate([positives, negatives])
        weights = np.concatenate(
            [_scale_to(self.weights[positives], total_positives), _scale_to(self.weights[negatives], total_negatives)]
        )
        bins = self.bins.take(kept, axis=1)
        return SearchRows(self.grid, bins, self.is_positive[kept], weights, self.groups[kept], self.mask[kept])

    def _count_marked(self, mask: Flags) -> Floats:
        return np.array(_sum_weights_by_class(mask, self.is_positive, self.weights))

    def _histogram(self, bins: BinNumbers, offsets: Ints) -> Floats:
        """Returns the counts in each bin of the given columns, (2, bins). Column i's bins start at `offsets[i]`."""
        rows = np.flatnonzero(self.mask)
        histogram = np.zeros((2, offsets[-1]))
        _fill_histogram(bins, offsets, rows, ~self.is_positive[rows], self.weights[rows], histogram)
        return histogram


def effective_sample_share(groups: Ints, weights: Floats) -> float:
    """Returns these rows' effective sample size (Kish) over their weight, at most 1. A group is one observation."""
    if len(groups) == 0:
        return 1.0
    _, group_indices = np.unique(groups, return_inverse=True)
    group_weights = np.bincount(group_indices, weights)
    return min(float(group_weights.sum() / (group_weights @ group_weights)), 1.0)


def _draw_rows(mask: Flags, max_rows: int, rng: Generator) -> Ints:
    rows = np.flatnonzero(mask)
    return rng.choice(rows, min(max_rows, len(rows)), replace=False)


def _scale_to(weights: Floats, total: float) -> Floats:
    return np.asarray(weights * total / weights.sum())


@kernel
def _sum_weights_by_class(mask: Flags, is_positive: Flags, weights: Floats) -> tuple[float, float]:
    positives = 0.0
    negatives = 0.0
    for row in range(len(mask)):
        # The flags multiply as 0 or 1, since branches on them would often be mispredicted.
        weight = weights[row] * mask[row]
        positives += weight * is_positive[row]
        negatives += weight * (not is_positive[row])
    return positives, negatives


@kernel
def _fill_histogram(
    bins: BinNumbers, offsets: Ints, rows: Ints, is_negative: Flags, weights: Floats, histogram: Floats
) -> None:
    """Adds `rows` to the histogram. `is_negative` and `weights` have an entry for each of them."""
    for column in range(len(bins)):
        for index in range(len(rows)):
            class_index = np.uint8(is_negative[index])  # 0 for a positive, 1 for a negative
            histogram[class_index, offsets[column] + bins[column, rows[index]]] += weights[index]
