"""A genetic search whose fitness is the F-measure, after Weiss's Timeweaver.

Whole rules compete, so tests that tell only together can be found. Each rule is bred afresh among the rows that
earlier rules leave, which keeps a large case from crowding out a small one.
"""

import random
from functools import cache
from itertools import accumulate

import numpy as np

from breakeven.training.rule_learners.covering import Draft, Search, by_gain, covering, tidied
from breakeven.training.rule_learners.grid import Test, Tests
from breakeven.training.rule_learners.rows import SearchRows

_POSITIVES, _NEGATIVES = 2000, 8000
_PARSIMONY = 0.98
_FINALISTS = 3


def genetic(rows: SearchRows, search: Search, *, beta: float, population: int, generations: int) -> list[Draft]:
    """`beta` weighs recall against precision."""

    def bred(own: SearchRows) -> Tests:
        breeder = _Breeder(own, search, beta)
        rules = breeder.fittest([breeder.seeded() for _ in range(4 * population)], population)
        for _ in range(generations):
            if search.goes_on():
                rules = breeder.fittest(rules + [breeder.child(rules) for _ in range(population)], population)
        return max((tidied(own, tests, by_gain(own)) for tests in rules[:_FINALISTS]), key=own.merit)

    return [Draft(tests) for tests in covering(rows, search, bred, tries=2)]


class _Breeder:
    def __init__(self, rows: SearchRows, search: Search, beta: float) -> None:
        self._grid, self._most, self._beta = rows.grid, search.max_conditions, beta
        self._rows = rows.sampled(search.rng, positives=_POSITIVES, negatives=_NEGATIVES)
        self._random = random.Random(int(search.rng.integers(2**63)))
        self._positives = int(self._rows.is_positive.sum())
        # Any test can be drawn, and one that tells alone more often. Columns with many tests get no more turns.
        menu = self._grid.wide_menu
        promise = 1 + by_gain(rows)(*rows.counts(menu)).clip(0)
        self._chances = list(accumulate((promise / np.bincount(menu.column)[menu.column]).tolist()))
        self._fitness = cache(self._f_measure)

    def fittest(self, rules: list[Tests], count: int) -> list[Tests]:
        """Of rules on the same columns, each further one counts for less, which keeps the population varied."""
        seen: dict[frozenset[int], int] = {}
        shared = {}
        for tests in sorted(dict.fromkeys(rules), key=self._fitness, reverse=True):
            niche = frozenset(test.column for test in tests)
            seen[niche] = seen.get(niche, 0) + 1
            shared[tests] = self._fitness(tests) / seen[niche] ** 0.25
        return sorted(shared, key=shared.__getitem__, reverse=True)[:count]

    def seeded(self, start: Tests = ()) -> Tests:
        """`start`, with a test or two more that one of its positives passes."""
        own = np.flatnonzero(self._rows.covered(start)[: self._positives])
        codes = self._rows.codes[:, self._random.choice(own) if len(own) else 0].tolist()
        drawn = self._random.choices(self._grid.wide_menu.tests, cum_weights=self._chances, k=8)
        passed = [test for test in drawn if (test.start <= codes[test.column] < test.stop) != test.negated] or drawn
        more = [side for test in passed[: 1 if start else 2] for side in self._grid.sides(test)]
        return self._rule([*start, *more])

    def child(self, rules: list[Tests]) -> Tests:
        one, other = (rules[min(self._random.choices(range(len(rules)), k=2))] for _ in range(2))
        place, way = self._random.randrange(len(one)), self._random.random()
        rest = one[:place] + one[place + 1 :]
        if way < 0.2:
            return self._rule([test for test in one + other if self._random.random() < 0.6] or [*one])
        if way < 0.55:
            return self._rule([*rest, self._shifted(one[place])])
        if way < 0.65 and rest:
            return rest
        return self.seeded(one if way < 0.9 else rest)

    def _shifted(self, test: Test) -> Test:
        column = self._grid.columns[test.column]
        if column.cuts is None or not len(column.cuts) or test.start == column.missing_bin:
            return self._random.choice(self._grid.menus[test.column].tests or [test])
        moved = (test.start or test.stop) + round(self._random.gauss(0, 1 + column.missing_bin / 15))
        moved = min(max(moved, 1), column.missing_bin - 1)
        return test._replace(start=moved) if test.start else test._replace(stop=moved)

    def _rule(self, tests: list[Test]) -> Tests:
        distinct = sorted(set(tests))
        return tuple(distinct if len(distinct) <= self._most else sorted(self._random.sample(distinct, self._most)))

    def _f_measure(self, tests: Tests) -> float:
        positives, negatives = self._rows.count(tests).tolist()
        f = (1 + self._beta**2) * positives / (self._beta**2 * self._rows.totals[0] + positives + negatives)
        return float(f * _PARSIMONY ** len(tests))
