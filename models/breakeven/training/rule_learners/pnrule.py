"""PNrule (Agarwal and Joshi 2001): broad rules for recall, then rules for their false alarms.

The second phase sees the false alarms of all rules together, so it has more to learn from than any one rule would.
"""

from dataclasses import replace

from breakeven.model.rule_form import MOST_EXCEPTION_CONDITIONS, MOST_EXCEPTIONS
from breakeven.training.rule_learners.covering import MARGIN, Draft, Search, by_gain, covering, polished, pruned
from breakeven.training.rule_learners.grid import Tests
from breakeven.training.rule_learners.rows import SearchRows


def pnrule(rows: SearchRows, search: Search, *, min_support: float) -> list[Draft]:
    """A first-phase rule covers at least `min_support` of the positives that are left, or none is added."""
    broad = list(covering(rows, search, lambda own: _grown(own, search.max_conditions, min_support)))
    covered = rows.among(~rows.left_by(broad).mask)
    second = replace(search, max_rules=2 * search.max_rules)
    alarms = list(covering(covered.flipped(), second, lambda own: _grown(own, MOST_EXCEPTION_CONDITIONS, 0)))
    drafts = []
    for tests in broad:
        unless, excepted = _exceptions(rows.passing(tests), alarms)
        drafts.append(Draft(tests, unless))
        # Excepted rows may still be likelier than those of no rule.
        if unless and rows.among(~covered.mask | excepted.mask).gain_of(tests) > MARGIN:
            drafts.append(Draft(tests))
    return drafts


def _grown(rows: SearchRows, most: int, min_support: float) -> Tests:
    """A test is added only while it raises the whole rule's gain, so support is not traded away for precision."""
    tests: Tests = ()
    menu, quality, best = rows.grid.menu, by_gain(rows), 0.0
    while len(tests) < most:
        positives, negatives = rows.passing(tests).counts(menu)
        values = quality(positives, negatives) * (positives >= min_support * rows.totals[0])
        if values.max(initial=0) <= best + 1e-6:
            break
        tests = polished(rows, (*tests, menu.tests[values.argmax()]), quality)
        best = float(quality(*rows.count(tests)))
    return tests


def _exceptions(covered: SearchRows, alarms: list[Tests]) -> tuple[tuple[Tests, ...], SearchRows]:
    """Those of `alarms` that tell within one rule's rows, and the rows that they take from it."""
    unless: list[Tests] = []
    left = covered.flipped()
    while alarms and len(unless) < MOST_EXCEPTIONS:
        best = pruned(left, max(alarms, key=left.merit))
        if left.merit(best) < 0:
            break
        unless, left = [*unless, best], left.left_by([best])
    return tuple(unless), covered.among(~left.mask)
