"""A beam search for the subgroup in which positives gather most clearly."""

from collections.abc import Iterator

import numpy as np

from breakeven.training.rule_learners.covering import MARGIN, Search, by_gain, grown, keeping_precision, pruned, tidied
from breakeven.training.rule_learners.grid import Tests
from breakeven.training.rule_learners.rows import SearchRows

_WIDTH = 16
_COLUMNS_TRIED = 5
_FINALISTS = 3
# A part of a subgroup is a case of its own if its odds are this many times those of the rest.
_DISTINCT_ODDS = 3.0
_NARROWINGS, _PART_CONDITIONS = 2, 4
_KEPT_PRECISION = 0.4


def clearest_case(rows: SearchRows, search: Search) -> Tests:
    """A broad rule can gain more than a dense case inside it, and would hide it. So a part that stands out is first."""
    most = search.max_conditions
    finalists = _searched(rows, search, most)[:_FINALISTS]
    # Growing for precision reaches small, dense pockets whose first tests gain little.
    finalists += [grown(rows, tests, most) for tests in [(), *finalists]]
    tests = max((tidied(rows, each, by_gain(rows)) for each in finalists), key=rows.merit, default=())
    for _ in range(_NARROWINGS):
        if not tests or not (part := _distinct_part(rows.passing(tests), search)):
            break
        tests = pruned(rows, tests + part, most=most)
    return tests and tidied(rows, tests, keeping_precision(rows, tests, _KEPT_PRECISION))


def _distinct_part(rows: SearchRows, search: Search) -> Tests:
    def stands_out(tests: Tests) -> bool:
        inside = rows.count(tests)
        odds, others = (inside[0] + 1) / (inside[1] + 1), rows.totals - inside + 1
        return bool(odds >= _DISTINCT_ODDS * others[0] / others[1]) and rows.merit(tests) >= MARGIN

    if not rows.has_both_classes:
        return ()
    parts = _searched(rows, search, _PART_CONDITIONS)
    parts += [pruned(rows, grown(rows, tests, _PART_CONDITIONS)) for tests in [(), *parts[:_FINALISTS]]]
    return max(filter(stands_out, parts), key=rows.merit, default=())


def _searched(rows: SearchRows, search: Search, most: int) -> list[Tests]:
    """Every rule that was in the beam, the best first."""
    beam: list[Tests] = [()]
    seen: dict[Tests, float] = {}
    while beam and search.goes_on():
        longer = sorted((each for tests in beam for each in _extended(rows, tests, most)), reverse=True)
        by_columns: dict[tuple[int, ...], Tests] = {}
        best = max(seen.values(), default=-np.inf)
        for merit, tests in longer:
            columns = tuple(test.column for test in tests)
            if len(by_columns) < _WIDTH and columns not in by_columns and tests not in seen:
                by_columns[columns], seen[tests] = tests, merit
        # Two tests may tell only together. After that, a level must do better to earn the next.
        is_rising = len(beam[0]) < 2 or max(seen.values(), default=-np.inf) > best
        beam = [tests for tests in by_columns.values() if len(tests) < most and is_rising]
    return sorted(seen, key=seen.__getitem__, reverse=True)


def _extended(rows: SearchRows, tests: Tests, most: int) -> Iterator[tuple[float, Tests]]:
    """`tests` with the best test of each of the best columns, and their merits."""
    grid = rows.grid
    menu = grid.wide_menu if len(tests) + 2 <= most else grid.menu
    is_window = np.arange(len(menu.tests)) >= len(grid.menu.tests)
    gains = by_gain(rows)(*rows.passing(tests).counts(menu))
    # A window's second side is sought in one column, so it has fewer tries than a test of any.
    values = gains - grid.costs[menu.column] * (1 + is_window / 2)
    for _ in range(_COLUMNS_TRIED if tests else _WIDTH):
        if values.max(initial=-np.inf) == -np.inf:
            return
        place = int(values.argmax())
        yield float(values[place]) - grid.cost(tests), tuple(sorted({*tests, *grid.sides(menu.tests[place])}))
        values[menu.column == menu.column[place]] = -np.inf
