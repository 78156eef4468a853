"""A genetic search for rules whose fitness is the F-measure, after Weiss's Timeweaver.

Whole rules compete, so tests that tell only together can be found. Each rule is bred afresh among the rows that
earlier rules leave, which keeps a large case from crowding out a small one.
"""

import random
from collections import Counter
from functools import cache
from itertools import accumulate

import numpy as np

from breakeven.training.rule_learners.binning import BinTest, Conjunction
from breakeven.training.rule_learners.covering import (
    BinnedRule,
    SearchSettings,
    gain_quality,
    refine,
    sequential_covering,
    without_test,
)
from breakeven.training.rule_learners.rows import SearchRows

_MAX_POSITIVES = 2000
_MAX_NEGATIVES = 8000
_MAX_FAILURES = 2
_N_FINALISTS = 3

# The first generation is the fittest of this many times as many random rules.
_INITIAL_SURPLUS = 4
# Each test multiplies a rule's fitness by this.
_PARSIMONY = 0.98
# Fitness sharing: that of the nth best rule on the same columns is divided by n to this power.
_SHARING_POWER = 0.25
_TOURNAMENT_SIZE = 2

# A uniform draw picks how a child is made: the first way whose bound it is below, or else by replacing a test.
_CROSSOVER_BELOW = 0.2
_MOVE_CUT_BELOW = 0.55
_DROP_TEST_BELOW = 0.65
_ADD_TEST_BELOW = 0.9
# The chance that a crossover keeps each test of the parents.
_INHERIT_CHANCE = 0.6
# A cut moves by a normal step whose standard deviation is one bin, and one more for every so many of its column.
_BINS_PER_STEP = 15
# A new test is chosen from this many random ones.
_TESTS_DRAWN = 8


def learn_genetic(
    rows: SearchRows, search: SearchSettings, *, beta: float, population: int, generations: int
) -> list[BinnedRule]:
    """Breeds one rule after another. `beta` is the F-measure's: it weighs recall against precision."""

    def breed_rule(uncovered: SearchRows) -> Conjunction:
        breeder = _Breeder(uncovered, search, beta)
        random_rules = [breeder.add_random_tests(()) for _ in range(_INITIAL_SURPLUS * population)]
        rules = breeder.select_fittest(random_rules, population)
        for _ in range(generations):
            if not search.has_time_left():
                break
            children = [breeder.breed_child(rules) for _ in range(population)]
            rules = breeder.select_fittest(rules + children, population)
        finalists = [refine(uncovered, tests, gain_quality(uncovered)) for tests in rules[:_N_FINALISTS]]
        return max(finalists, key=uncovered.merit)

    return [BinnedRule(tests) for tests in sequential_covering(rows, search, breed_rule, max_failures=_MAX_FAILURES)]


class _Breeder:
    """Selects, crosses and mutates rules. It measures their fitness on a sample of the rows."""

    def __init__(self, rows: SearchRows, search: SearchSettings, beta: float) -> None:
        self._grid = rows.grid
        self._max_tests = search.max_conditions
        self._beta = beta
        self._sample = rows.subsample(search.rng, max_positives=_MAX_POSITIVES, max_negatives=_MAX_NEGATIVES)
        self._random = random.Random(int(search.rng.integers(2**63)))
        self._fitness = cache(self._measure_fitness)

        # Any test can be drawn, and one that tells alone more often. Columns with many tests get no more turns.
        candidates = self._grid.all_tests
        gains = gain_quality(rows)(*rows.count_each_test(candidates)).clip(0)
        tests_in_same_column = np.bincount(candidates.columns)[candidates.columns]
        self._cumulative_test_weights = list(accumulate(((1 + gains) / tests_in_same_column).tolist()))

    def select_fittest(self, rules: list[Conjunction], count: int) -> list[Conjunction]:
        """Returns the `count` fittest distinct rules, the best first.

        Of rules on the same columns, each further one counts for less, which keeps the population varied.
        """
        distinct_rules = dict.fromkeys(rules)
        niche_sizes: Counter[frozenset[int]] = Counter()
        shared_fitness = {}
        for tests in sorted(distinct_rules, key=self._fitness, reverse=True):
            niche = frozenset(test.column for test in tests)
            niche_sizes[niche] += 1
            shared_fitness[tests] = self._fitness(tests) / niche_sizes[niche] ** _SHARING_POWER
        return sorted(shared_fitness, key=lambda tests: shared_fitness[tests], reverse=True)[:count]

    def add_random_tests(self, rule: Conjunction) -> Conjunction:
        """Adds a random test, or two to an empty rule. It prefers tests that one of the rule's positives passes."""
        positives = np.flatnonzero(self._sample.covered_mask(rule) & self._sample.is_positive)
        example_row = self._random.choice(positives) if len(positives) else 0
        example_bins = self._sample.bins[:, example_row].tolist()
        drawn = self._random.choices(
            self._grid.all_tests.tests, cum_weights=self._cumulative_test_weights, k=_TESTS_DRAWN
        )
        new_tests = [test for test in drawn if (test.start <= example_bins[test.column] < test.stop) != test.negated]
        if not new_tests:
            new_tests = drawn

        n_new_tests = 1 if rule else 2
        tests = list(rule)
        for test in new_tests[:n_new_tests]:
            tests += self._grid.split_window(test)
        return self._make_rule(tests)

    def breed_child(self, rules: list[Conjunction]) -> Conjunction:
        """Makes a new rule from one or two of `rules`, which are in order of fitness."""
        parent = self._select_parent(rules)
        mate = self._select_parent(rules)
        mutated_index = self._random.randrange(len(parent))
        other_tests = without_test(parent, mutated_index)
        draw = self._random.random()
        if draw < _CROSSOVER_BELOW:
            return self._cross(parent, mate)
        if draw < _MOVE_CUT_BELOW:
            return self._make_rule([*other_tests, self._move_cut(parent[mutated_index])])
        if draw < _DROP_TEST_BELOW and other_tests:
            return other_tests
        if draw < _ADD_TEST_BELOW:
            return self.add_random_tests(parent)
        return self.add_random_tests(other_tests)

    def _select_parent(self, rules: list[Conjunction]) -> Conjunction:
        """Tournament selection: of a few random rules, the fittest, which is the earliest."""
        return rules[min(self._random.choices(range(len(rules)), k=_TOURNAMENT_SIZE))]

    def _cross(self, parent: Conjunction, mate: Conjunction) -> Conjunction:
        inherited = [test for test in parent + mate if self._random.random() < _INHERIT_CHANCE]
        if not inherited:
            return parent
        return self._make_rule(inherited)

    def _move_cut(self, test: BinTest) -> BinTest:
        """Moves a test's cut by a random step. A test with no cut is swapped for a random one of its column."""
        column = self._grid.columns[test.column]
        has_cut = len(column.cuts) > 0 and test.start != column.missing_bin
        if not has_cut:
            alternatives = self._grid.simple_tests_by_column[test.column].tests
            if not alternatives:
                alternatives = [test]
            return self._random.choice(alternatives)

        cut_is_start = test.start > 0
        cut = test.start if cut_is_start else test.stop
        cut += round(self._random.gauss(0, 1 + column.missing_bin / _BINS_PER_STEP))
        cut = min(max(cut, 1), column.missing_bin - 1)
        if cut_is_start:
            return test._replace(start=cut)
        return test._replace(stop=cut)

    def _make_rule(self, tests: list[BinTest]) -> Conjunction:
        """Returns the distinct tests in order, so that equal rules compare equal. Of too many, it draws some."""
        distinct = sorted(set(tests))
        if len(distinct) > self._max_tests:
            distinct = sorted(self._random.sample(distinct, self._max_tests))
        return tuple(distinct)

    def _measure_fitness(self, tests: Conjunction) -> float:
        positives, negatives = self._sample.count_covered(tests).tolist()
        beta_squared = self._beta**2
        f_measure = (
            (1 + beta_squared) * positives / (beta_squared * self._sample.total_positives + positives + negatives)
        )
        return float(f_measure * _PARSIMONY ** len(tests))
