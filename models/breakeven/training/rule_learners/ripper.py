"""RIPPER (Cohen 1995): grow on two thirds of the rows, prune on the rest, and stop and revise by description length.

Cohen's rules must be right half the time, which rules for a very rare class seldom are. Here pruning keeps the
prefix with the highest gain, and each rule's rows are described at that rule's own rate.
"""

from collections.abc import Sequence
from itertools import islice

from breakeven.model.rules.measures import laplace_precision
from breakeven.training.rule_learners.binning import Conjunction
from breakeven.training.rule_learners.covering import (
    MIN_MERIT,
    BinnedRule,
    SearchSettings,
    gain_quality,
    grow_by_foil_gain,
    prune,
    refine,
    sequential_covering,
)
from breakeven.training.rule_learners.rows import SearchRows

_GROWING_SHARE = 2 / 3
_MAX_FAILURES = 3


def learn_ripper(rows: SearchRows, search: SearchSettings, *, optimisations: int) -> list[BinnedRule]:
    """Finds rules, and then `optimisations` times revises them all and adds rules for the rows that they leave."""
    rules = _add_rules(rows, [], search)
    for _ in range(optimisations):
        rules = _revise_rules(rows, rules, search)
        rules = _drop_useless_rules(rows, rules)
        rules = _add_rules(rows, rules, search)
    return [BinnedRule(tests) for tests in _drop_useless_rules(rows, rules)]


def _add_rules(rows: SearchRows, rules: list[Conjunction], search: SearchSettings) -> list[Conjunction]:
    def propose(uncovered: SearchRows) -> Conjunction:
        return _grow_and_prune(uncovered, (), search)

    new_rules = sequential_covering(rows.not_covered_by(rules), search, propose, max_failures=_MAX_FAILURES)
    return [*rules, *islice(new_rules, search.max_rules - len(rules))]


def _grow_and_prune(rows: SearchRows, start: Conjunction, search: SearchSettings) -> Conjunction:
    """Grows a rule from `start` on a random part of the groups, and keeps the prefix that does best on the others."""
    group_draws = search.rng.random(rows.groups.max() + 1)
    is_growing = group_draws[rows.groups] < _GROWING_SHARE
    tests = grow_by_foil_gain(rows.restricted_to(is_growing), start, search.max_conditions)
    pruning_rows = rows.restricted_to(~is_growing)
    prefixes = [tests[:length] for length in range(1, len(tests) + 1)]
    best_prefix = max(prefixes, key=pruning_rows.rule_gain, default=())
    return refine(rows, best_prefix, gain_quality(rows))


def _revise_rules(rows: SearchRows, rules: list[Conjunction], search: SearchSettings) -> list[Conjunction]:
    """Sets each rule against a replacement grown from nothing and a revision grown from it, and keeps the best."""
    for index in range(len(rules)):
        earlier = rules[:index]
        later = rules[index + 1 :]
        uncovered = rows.not_covered_by(earlier + later)
        if not uncovered.has_both_classes or not search.has_time_left():
            continue
        replacement = prune(uncovered, _grow_and_prune(uncovered, (), search))
        revision = prune(uncovered, _grow_and_prune(uncovered, rules[index], search))
        variants = [[*earlier, tests, *later] for tests in (rules[index], replacement, revision) if tests]
        rules = max(variants, key=lambda variant: _description_length_saved(rows, variant))
    return rules


def _drop_useless_rules(rows: SearchRows, rules: list[Conjunction]) -> list[Conjunction]:
    """Drops each rule that does not shorten the description, from the last to the first."""
    for index in reversed(range(len(rules))):
        others = rules[:index] + rules[index + 1 :]
        if _description_length_saved(rows, others) >= _description_length_saved(rows, rules):
            rules = others
    return rules


def _description_length_saved(rows: SearchRows, rules: Sequence[Conjunction]) -> float:
    """Returns the nats by which these rules shorten the description of the labels, less those that they take.

    A row is described by the most precise rule that covers it.
    """
    most_precise_first = sorted(rules, key=lambda tests: -laplace_precision(*rows.count_covered(tests)))
    saved = 0.0
    uncovered = rows
    for tests in most_precise_first:
        saved = saved + uncovered.merit(tests) - MIN_MERIT
        uncovered = uncovered.not_covered_by([tests])
    return saved
