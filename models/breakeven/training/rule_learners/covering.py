"""What the rule learners share: sequential covering, and the steps that grow, tune and prune one rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.model.rule_form import Rule
from breakeven.model.rules.measures import log_likelihood_gain
from breakeven.training.rule_learners.binning import Conjunction
from breakeven.training.rule_learners.grid import Grid
from breakeven.training.rule_learners.rows import SearchRows

# A rule's merit must reach this. Noise then gives a rule in about one search in fifty.
MIN_MERIT = 3.0
# A smaller gain than this is taken for rounding.
GAIN_TOLERANCE = 1e-6

_TUNING_PASSES = 2

# Rates candidate rules by the positives and the negatives that each covers. Higher is better.
Quality = Callable[[Floats, Floats], Floats]


class BinnedRule(NamedTuple):
    """A rule in terms of bins: it fires where `tests` all pass, unless those of one of its `exceptions` do too."""

    tests: Conjunction
    exceptions: tuple[Conjunction, ...] = ()

    def to_rule(self, grid: Grid) -> Rule:
        """Returns the rule in terms of the features."""
        return Rule(grid.conditions(self.tests), tuple(grid.conditions(tests) for tests in self.exceptions))


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The limits of a search for rules, and its random numbers."""

    rng: Generator
    has_time_left: Callable[[], bool]  # says whether there is time for more
    max_rules: int
    max_conditions: int  # a two-sided range counts as two


def sequential_covering(
    rows: SearchRows,
    search: SearchSettings,
    propose: Callable[[SearchRows], Conjunction],
    *,
    margin: float = MIN_MERIT,
    max_failures: int = 1,
) -> Iterator[Conjunction]:
    """Yields rules by sequential covering: each is proposed on the rows that the earlier ones leave.

    A proposal is pruned, and fails if its merit is below `margin`. The search ends after `max_failures` in a row.
    """
    n_rules = 0
    failures = 0
    while n_rules < search.max_rules and failures < max_failures and rows.has_both_classes and rows.grid.columns:
        if not search.has_time_left():
            return
        tests = prune(rows, propose(rows))
        if tests and rows.merit(tests) >= margin:
            yield tests
            rows = rows.not_covered_by([tests])
            n_rules += 1
            failures = 0
        else:
            failures += 1


def gain_quality(rows: SearchRows) -> Quality:
    """Returns the quality that rates a rule by its gain among `rows`."""
    return lambda positives, negatives: log_likelihood_gain(positives, negatives, *rows.totals)


def precision_floor_quality(rows: SearchRows, tests: Conjunction, kept_share: float) -> Quality:
    """Returns a quality that rises as a rule takes in rows whose positive rate is above a floor.

    The floor lies `kept_share` of the way from the rate of all `rows` to the precision of `tests`.
    """
    covered_positives, covered_negatives = rows.count_covered(tests)
    from_rule = kept_share * covered_positives / max(covered_positives + covered_negatives, 1e-9)
    from_all_rows = (1 - kept_share) * rows.total_positives / rows.totals.sum()
    floor = from_rule + from_all_rows
    return lambda positives, negatives: positives - floor * (positives + negatives)


def grow_by_foil_gain(rows: SearchRows, tests: Conjunction, max_tests: int) -> Conjunction:
    """Adds the test with the highest FOIL gain, which favours precision, for as long as one has any."""
    candidates = rows.grid.simple_tests
    covered = rows.covered_by(tests)
    while len(tests) < max_tests and covered.has_both_classes:
        positives, negatives = covered.count_each_test(candidates)
        precisions = (positives + 1e-9) / (positives + negatives + 1)
        lifts = precisions * covered.totals.sum() / covered.total_positives
        foil_gains = positives * np.log(lifts)
        if foil_gains.max(initial=0) <= GAIN_TOLERANCE:
            break
        best_test = candidates.tests[foil_gains.argmax()]
        tests = (*tests, best_test)
        covered = covered.covered_by((best_test,))
    return tests


def tune_cuts(rows: SearchRows, tests: Conjunction, quality: Quality) -> Conjunction:
    """Replaces each test by its column's best, given the others. A cut that was chosen first is otherwise too loose."""
    for _ in range(_TUNING_PASSES):
        for index in range(len(tests)):
            column = tests[index].column
            covered_by_others = rows.covered_by(without_test(tests, index))
            qualities = quality(*covered_by_others.counts_in_column(column))
            best_test = rows.grid.simple_tests_by_column[column].tests[qualities.argmax()]
            tests = (*tests[:index], best_test, *tests[index + 1 :])
    return tests


def prune(rows: SearchRows, tests: Conjunction, *, max_tests: int | None = None) -> Conjunction:
    """Drops the weakest test, for as long as chance could explain what it adds or the rule is too long."""
    while len(tests) > 1:
        counts = rows.count_covered(tests)
        surpluses = []
        for index, test in enumerate(tests):
            counts_without = rows.count_covered(without_test(tests, index))
            surpluses.append(log_likelihood_gain(*counts, *counts_without) - rows.grid.costs[test.column])
        is_short_enough = max_tests is None or len(tests) <= max_tests
        if min(surpluses) > 0 and is_short_enough:
            break
        tests = without_test(tests, int(np.argmin(surpluses)))
    return tests


def refine(rows: SearchRows, tests: Conjunction, quality: Quality) -> Conjunction:
    """Tunes a rule's cuts, prunes it, and tunes the cuts that are left."""
    tests = tune_cuts(rows, tests, quality)
    tests = prune(rows, tests)
    return tune_cuts(rows, tests, quality)


def without_test(tests: Conjunction, index: int) -> Conjunction:
    return tests[:index] + tests[index + 1 :]
