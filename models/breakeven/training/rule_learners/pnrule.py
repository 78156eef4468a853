"""PNrule (Agarwal and Joshi 2001): broad P-rules for recall, then N-rules for their false alarms.

The second phase sees the false alarms of all P-rules together, so it has more to learn from than any one rule would.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from breakeven.model.rule_form import MAX_EXCEPTION_CONDITIONS, MAX_EXCEPTIONS
from breakeven.training.rule_learners.binning import Conjunction
from breakeven.training.rule_learners.covering import (
    GAIN_TOLERANCE,
    MIN_MERIT,
    BinnedRule,
    SearchSettings,
    gain_quality,
    prune,
    sequential_covering,
    tune_cuts,
)
from breakeven.training.rule_learners.rows import SearchRows

_N_RULES_PER_P_RULE = 2


def learn_pnrule(rows: SearchRows, search: SearchSettings, *, min_support: float) -> list[BinnedRule]:
    """Finds P-rules, each with the N-rules that are its exceptions.

    A P-rule covers at least `min_support` of the positives that are left, or none is added.
    """
    grow_p_rule = partial(_grow_by_gain, max_tests=search.max_conditions, min_support=min_support)
    p_rules = list(sequential_covering(rows, search, grow_p_rule))
    is_uncovered = rows.not_covered_by(p_rules).mask

    grow_n_rule = partial(_grow_by_gain, max_tests=MAX_EXCEPTION_CONDITIONS, min_support=0)
    n_search = replace(search, max_rules=_N_RULES_PER_P_RULE * search.max_rules)
    n_rules = list(sequential_covering(rows.restricted_to(~is_uncovered).with_classes_swapped(), n_search, grow_n_rule))

    drafts = []
    for p_rule in p_rules:
        covered = rows.covered_by(p_rule)
        exceptions = _choose_exceptions(covered, n_rules)
        drafts.append(BinnedRule(p_rule, exceptions))
        if not exceptions:
            continue
        # Excepted rows may still be likelier positives than those of no rule. If so, the bare rule is kept too.
        is_excepted = covered.mask & ~covered.not_covered_by(exceptions).mask
        if rows.restricted_to(is_uncovered | is_excepted).rule_gain(p_rule) > MIN_MERIT:
            drafts.append(BinnedRule(p_rule))
    return drafts


def _grow_by_gain(rows: SearchRows, *, max_tests: int, min_support: float) -> Conjunction:
    """Adds a test only while it raises the whole rule's gain, so that support is not traded away for precision."""
    candidates = rows.grid.simple_tests
    quality = gain_quality(rows)
    tests: Conjunction = ()
    current_gain = 0.0
    while len(tests) < max_tests:
        positives, negatives = rows.covered_by(tests).count_each_test(candidates)
        has_support = positives >= min_support * rows.total_positives
        gains = np.where(has_support, quality(positives, negatives), 0.0)
        if gains.max(initial=0) <= current_gain + GAIN_TOLERANCE:
            break
        tests = tune_cuts(rows, (*tests, candidates.tests[gains.argmax()]), quality)
        current_gain = float(quality(*rows.count_covered(tests)))
    return tests


def _choose_exceptions(covered: SearchRows, n_rules: list[Conjunction]) -> tuple[Conjunction, ...]:
    """Returns those N-rules, pruned, that pick out negatives among the rows that one P-rule covers."""
    exceptions: list[Conjunction] = []
    remaining = covered.with_classes_swapped()
    while n_rules and len(exceptions) < MAX_EXCEPTIONS:
        best = prune(remaining, max(n_rules, key=remaining.merit))
        if remaining.merit(best) < 0:
            break
        exceptions.append(best)
        remaining = remaining.not_covered_by([best])
    return tuple(exceptions)
