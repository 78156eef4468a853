"""The search space of a rule learner: the binned columns, every test on them, and what each test costs.

Gains and costs are in nats. A *gain* is a log-likelihood ratio. A *cost* is the log of how many alternatives were
tried, which is about the gain that the best of them reaches by chance.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Feature
from breakeven.model.rule_form import Condition
from breakeven.model.rules.measures import log_likelihood_gain
from breakeven.training.rule_learners.binning import BinnedColumn, BinNumbers, BinTest, Conjunction, bin_features

_MAX_COLUMNS = 60


class CandidateTests:
    """A list of tests, laid out so that one histogram gives the counts of them all.

    `columns` has each test's column.
    """

    def __init__(self, tests: list[BinTest], offsets: Ints) -> None:
        """`offsets` says where each column's bins start in the histogram."""
        self.tests = tests
        columns, starts, stops, negated = np.array(tests, np.int64).reshape(-1, len(BinTest._fields)).T
        self.columns = columns
        self._starts = offsets[columns] + starts
        self._stops = offsets[columns] + stops
        self._negated_indices = np.flatnonzero(negated)

    def counts(self, histogram: Floats, totals: Floats) -> Floats:
        """Returns the weight that passes each test, (classes, tests), from that in each bin, (classes, bins)."""
        below_bin = np.pad(histogram.cumsum(axis=1), [(0, 0), (1, 0)])
        counts = below_bin.take(self._stops, axis=1) - below_bin.take(self._starts, axis=1)
        counts[:, self._negated_indices] = totals[:, None] - counts[:, self._negated_indices]
        return np.asarray(counts.clip(0))


class _ScreenedColumn(NamedTuple):
    """A column that competes for a place in the grid. Entries order by merit, and of equal ones the earlier wins."""

    merit: float
    negative_position: int
    column: BinnedColumn
    bins: BinNumbers


class Grid:
    """The binned columns that a search may test, with its candidate tests.

    `simple_tests` have one cut or one category, and `simple_tests_by_column` are the same for each column alone.
    `all_tests` has the simple tests and then the two-sided windows. `costs` has the cost of a test of each column.
    """

    def __init__(self, columns: list[BinnedColumn], n_screened: int) -> None:
        """`columns` are the best of `n_screened` columns, all of which count towards a test's cost."""
        self.columns = columns
        self.offsets = np.cumsum([0, *(column.n_bins for column in columns)])
        self.costs = np.array([math.log(n_screened * column.effective_tests) for column in columns])

        no_offsets = np.zeros(len(columns), np.int64)
        self.simple_tests_by_column: list[CandidateTests] = []
        simple_tests: list[BinTest] = []
        window_tests: list[BinTest] = []
        for index, column in enumerate(columns):
            column_tests = list(column.simple_tests(index))
            self.simple_tests_by_column.append(CandidateTests(column_tests, no_offsets))
            simple_tests += column_tests
            window_tests += column.window_tests(index)
        self.simple_tests = CandidateTests(simple_tests, self.offsets)
        self.all_tests = CandidateTests(simple_tests + window_tests, self.offsets)

    @classmethod
    def fit(cls, features: Sequence[Feature], rows: Floats, is_positive: Flags) -> tuple[Self, BinNumbers]:
        """Returns the grid, and the rows' bins, (columns, rows). Of many columns it keeps those that say most alone."""
        kept: list[_ScreenedColumn] = []  # a heap, with the weakest on top
        n_screened = 0
        for column, bins in bin_features(features, rows):
            n_screened += 1
            heapq.heappush(kept, _ScreenedColumn(_best_merit(column, bins, is_positive), -n_screened, column, bins))
            if len(kept) > _MAX_COLUMNS:
                heapq.heappop(kept)
        kept.sort(key=lambda entry: entry.negative_position, reverse=True)
        kept_bins = np.array([entry.bins for entry in kept], np.uint16).reshape(len(kept), len(rows))
        return cls([entry.column for entry in kept], n_screened), kept_bins

    def split_window(self, test: BinTest) -> Conjunction:
        """Returns a window as its two one-sided tests, and any other test as it is."""
        column = self.columns[test.column]
        is_window = column.is_ordered and test.start > 0 and test.stop < column.missing_bin
        if not is_window:
            return (test,)
        return BinTest(test.column, test.start, column.missing_bin), BinTest(test.column, 0, test.stop)

    def cost(self, tests: Conjunction) -> float:
        """Returns the log of how many rules like this there are, whatever the order of their tests."""
        log_orderings = math.lgamma(len(tests) + 1)
        return float(sum(self.costs[test.column] for test in tests)) - log_orderings

    def conditions(self, tests: Conjunction) -> tuple[Condition, ...]:
        """Returns the readable form of `tests`: one condition for each column that is tested, in the table's order."""
        passes_by_column: dict[int, Flags] = {}
        for test in sorted(tests):
            every_bin = np.arange(self.columns[test.column].n_bins, dtype=np.uint16)
            if test.column in passes_by_column:
                passes_by_column[test.column] &= test.passes(every_bin)
            else:
                passes_by_column[test.column] = test.passes(every_bin)
        return tuple(self.columns[index].to_condition(passes) for index, passes in passes_by_column.items())


def _best_merit(column: BinnedColumn, bins: BinNumbers, is_positive: Flags) -> float:
    """Returns the gain of the column's best single test, less the cost of choosing it. Weights are ignored."""
    positives_by_bin = np.bincount(bins[is_positive], minlength=column.n_bins)
    negatives_by_bin = np.bincount(bins[~is_positive], minlength=column.n_bins)
    histogram = np.array([positives_by_bin, negatives_by_bin], np.float64)
    totals = histogram.sum(axis=1)
    candidates = CandidateTests([*column.simple_tests(0), *column.window_tests(0)], np.zeros(1, np.int64))
    gains = log_likelihood_gain(*candidates.counts(histogram, totals), *totals)
    return float(gains.max(initial=0)) - math.log(column.effective_tests)
