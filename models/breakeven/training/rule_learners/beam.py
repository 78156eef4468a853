"""Subgroup discovery: a beam search for the rule under which positives gather most clearly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from breakeven.training.rule_learners.binning import Conjunction
from breakeven.training.rule_learners.covering import (
    MIN_MERIT,
    SearchSettings,
    gain_quality,
    grow_by_foil_gain,
    precision_floor_quality,
    prune,
    refine,
)
from breakeven.training.rule_learners.rows import SearchRows

_BEAM_WIDTH = 16
# Each rule in the beam is extended by the best test of this many columns.
_EXTENSIONS_PER_RULE = 5
# A window's second side is sought in one column, so it costs less than a test of any column would.
_WINDOW_COST_FACTOR = 1.5
_N_FINALISTS = 3

# A part of a subgroup is a case of its own if its odds are this many times those of the rest.
_DISTINCT_ODDS_RATIO = 3.0
_MAX_NARROWINGS = 2
_MAX_PART_TESTS = 4
_KEPT_PRECISION_SHARE = 0.4


class _RatedRule(NamedTuple):
    merit: float
    tests: Conjunction


def find_clearest_subgroup(rows: SearchRows, search: SearchSettings) -> Conjunction:
    """Finds the subgroup in which positives gather most clearly. The result is empty if there is none.

    A broad rule can gain more than a dense case inside it, and would hide it. So a part that stands out comes first.
    """
    max_tests = search.max_conditions
    finalists = _beam_search(rows, search, max_tests)[:_N_FINALISTS]
    # Growing for precision reaches small, dense pockets whose first tests gain little.
    grown = [grow_by_foil_gain(rows, start, max_tests) for start in [(), *finalists]]
    refined = [refine(rows, tests, gain_quality(rows)) for tests in finalists + grown]
    tests = max(refined, key=rows.merit)
    if not tests:
        return ()

    for _ in range(_MAX_NARROWINGS):
        part = _find_distinct_part(rows.covered_by(tests), search)
        if not part:
            break
        tests = prune(rows, tests + part, max_tests=max_tests)
    return refine(rows, tests, precision_floor_quality(rows, tests, _KEPT_PRECISION_SHARE))


def _find_distinct_part(subgroup: SearchRows, search: SearchSettings) -> Conjunction:
    """Finds the best rule for a part of the subgroup that stands out from the rest of it, or returns no tests."""
    if not subgroup.has_both_classes:
        return ()
    parts = _beam_search(subgroup, search, _MAX_PART_TESTS)
    for start in [(), *parts[:_N_FINALISTS]]:
        parts.append(prune(subgroup, grow_by_foil_gain(subgroup, start, _MAX_PART_TESTS)))
    distinct_parts = [tests for tests in parts if _stands_out(subgroup, tests)]
    return max(distinct_parts, key=subgroup.merit, default=())


def _stands_out(subgroup: SearchRows, tests: Conjunction) -> bool:
    counts = subgroup.count_covered(tests)
    # Laplace smoothing: each count gets one more row.
    positives, negatives = counts + 1
    other_positives, other_negatives = subgroup.totals - counts + 1
    has_distinct_odds = positives / negatives >= _DISTINCT_ODDS_RATIO * other_positives / other_negatives
    return bool(has_distinct_odds) and subgroup.merit(tests) >= MIN_MERIT


def _beam_search(rows: SearchRows, search: SearchSettings, max_tests: int) -> list[Conjunction]:
    """Returns every rule that was ever in the beam, the best first."""
    beam: list[Conjunction] = [()]
    merit_by_rule: dict[Conjunction, float] = {}
    while beam and search.has_time_left():
        extensions: list[_RatedRule] = []
        for tests in beam:
            extensions += _extend_rule(rows, tests, max_tests)
        best_merit_before = max(merit_by_rule.values(), default=-np.inf)

        # Only the best rule on each set of columns gets in, which keeps the beam varied.
        rule_by_columns: dict[tuple[int, ...], Conjunction] = {}
        for merit, tests in sorted(extensions, reverse=True):
            columns = tuple(test.column for test in tests)
            if len(rule_by_columns) < _BEAM_WIDTH and columns not in rule_by_columns and tests not in merit_by_rule:
                rule_by_columns[columns] = tests
                merit_by_rule[tests] = merit

        # Two tests may tell only together. After that, a level must do better to earn the next.
        has_improved = max(merit_by_rule.values(), default=-np.inf) > best_merit_before
        if len(beam[0]) >= 2 and not has_improved:
            break
        beam = [tests for tests in rule_by_columns.values() if len(tests) < max_tests]
    return sorted(merit_by_rule, key=lambda tests: merit_by_rule[tests], reverse=True)


def _extend_rule(rows: SearchRows, tests: Conjunction, max_tests: int) -> Iterator[_RatedRule]:
    """Yields `tests` with one more test: the best of each of the best columns, in turn."""
    grid = rows.grid
    has_room_for_window = len(tests) + 2 <= max_tests
    candidates = grid.all_tests if has_room_for_window else grid.simple_tests
    is_window = np.arange(len(candidates.tests)) >= len(grid.simple_tests.tests)
    gains = gain_quality(rows)(*rows.covered_by(tests).count_each_test(candidates))
    net_gains = gains - grid.costs[candidates.columns] * np.where(is_window, _WINDOW_COST_FACTOR, 1.0)

    n_extensions = _EXTENSIONS_PER_RULE if tests else _BEAM_WIDTH  # the empty rule fills the first beam alone
    for _ in range(n_extensions):
        if net_gains.max(initial=-np.inf) == -np.inf:
            return
        best = int(net_gains.argmax())
        extended = {*tests, *grid.split_window(candidates.tests[best])}
        yield _RatedRule(float(net_gains[best]) - grid.cost(tests), tuple(sorted(extended)))
        net_gains[candidates.columns == candidates.columns[best]] = -np.inf
