"""What the learners share: one rule after another, each tidied, and kept only if chance would not give it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.model.rule_form import Rule
from breakeven.model.rules.measures import gain
from breakeven.training.rule_learners.grid import Grid, Tests
from breakeven.training.rule_learners.rows import SearchRows

# A rule's merit must reach this. Noise then gives a rule in about one search in fifty.
MARGIN = 3.0

# Of (positives, negatives) covered; higher is better.
Quality = Callable[[Floats, Floats], Floats]


class Draft(NamedTuple):
    tests: Tests
    unless: tuple[Tests, ...] = ()

    def rule(self, grid: Grid) -> Rule:
        return Rule(grid.conditions(self.tests), tuple(map(grid.conditions, self.unless)))


@dataclass(frozen=True, kw_only=True)
class Search:
    """`goes_on` says whether there is time for more. A range counts as two conditions."""

    rng: Generator
    goes_on: Callable[[], bool]
    max_rules: int
    max_conditions: int


def covering(
    rows: SearchRows, search: Search, propose: Callable[[SearchRows], Tests], *, margin: float = MARGIN, tries: int = 1
) -> Iterator[Tests]:
    """Each rule is sought among the rows that the earlier ones leave. It ends after `tries` failures in a row."""
    found = failures = 0
    while found < search.max_rules and failures < tries and rows.has_both_classes and rows.grid.columns:
        if not search.goes_on():
            return
        tests = pruned(rows, propose(rows))
        if tests and rows.merit(tests) >= margin:
            yield tests
            rows, found, failures = rows.left_by([tests]), found + 1, 0
        else:
            failures += 1


def by_gain(rows: SearchRows) -> Quality:
    return lambda positives, negatives: gain(positives, negatives, *rows.totals)


def keeping_precision(rows: SearchRows, tests: Tests, share: float) -> Quality:
    """Takes in rows whose rate is at least `share` of the way from that of all `rows` to the rule's."""
    covered = rows.count(tests)
    floor = share * covered[0] / max(covered.sum(), 1e-9) + (1 - share) * rows.totals[0] / rows.totals.sum()
    return lambda positives, negatives: positives - floor * (positives + negatives)


def grown(rows: SearchRows, tests: Tests, most: int) -> Tests:
    """Adds the test with the highest FOIL gain, which favours precision, while one has any."""
    covered = rows.passing(tests)
    while len(tests) < most and covered.has_both_classes:
        positives, negatives = covered.counts(rows.grid.menu)
        rise = (positives + 1e-9) / (positives + negatives + 1) * covered.totals.sum() / covered.totals[0]
        values = positives * np.log(rise)
        if values.max(initial=0) <= 1e-6:
            break
        tests = (*tests, rows.grid.menu.tests[values.argmax()])
        covered = covered.passing(tests[-1:])
    return tests


def polished(rows: SearchRows, tests: Tests, quality: Quality) -> Tests:
    """Moves each test to its column's best, given the others. A cut that was chosen first is otherwise too loose."""
    for _ in range(2):
        for place, test in enumerate(tests):
            others = rows.passing(_without(tests, place))
            best = rows.grid.menus[test.column].tests[quality(*others.counts_in(test.column)).argmax()]
            tests = (*tests[:place], best, *tests[place + 1 :])
    return tests


def pruned(rows: SearchRows, tests: Tests, *, most: int = 99) -> Tests:
    """Drops the weakest test, while chance could explain what it adds or the rule is too long."""
    while len(tests) > 1:
        covered = rows.count(tests)
        surplus = [
            gain(*covered, *rows.count(_without(tests, place))) - rows.grid.costs[test.column]
            for place, test in enumerate(tests)
        ]
        if min(surplus) > 0 and len(tests) <= most:
            break
        tests = _without(tests, int(np.argmin(surplus)))
    return tests


def tidied(rows: SearchRows, tests: Tests, quality: Quality) -> Tests:
    return polished(rows, pruned(rows, polished(rows, tests, quality)), quality)


def _without(tests: Tests, place: int) -> Tests:
    return tests[:place] + tests[place + 1 :]
