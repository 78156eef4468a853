"""RIPPER (Cohen 1995): grow on two thirds, prune on the rest, and stop and revise by description length.

Cohen's rules must be right half the time, which rules for a very rare class seldom are. Here pruning keeps the
prefix with the highest gain, and each rule's rows are described at that rule's own rate.
"""

from collections.abc import Sequence

from breakeven.model.rules.measures import laplace
from breakeven.training.rule_learners.covering import MARGIN, Draft, Search, by_gain, covering, grown, pruned, tidied
from breakeven.training.rule_learners.grid import Tests
from breakeven.training.rule_learners.rows import SearchRows

_GROWING_SHARE = 2 / 3
_TRIES = 3


def ripper(rows: SearchRows, search: Search, *, optimisations: int) -> list[Draft]:
    rules: list[Tests] = []
    for done in range(optimisations + 1):
        if done:
            rules = _without_useless(rows, _optimised(rows, rules, search))
        left = rows.left_by(rules)
        more = covering(left, search, lambda own: _grown_and_pruned(own, (), search), tries=_TRIES)
        rules += (tests for _, tests in zip(range(search.max_rules - len(rules)), more, strict=False))
    return [Draft(tests) for tests in _without_useless(rows, rules)]


def _grown_and_pruned(rows: SearchRows, start: Tests, search: Search) -> Tests:
    is_growing = search.rng.random(rows.groups.max() + 1)[rows.groups] < _GROWING_SHARE
    tests, pruning = grown(rows.among(is_growing), start, search.max_conditions), rows.among(~is_growing)
    prefixes = [tests[:length] for length in range(1, len(tests) + 1)]
    return tidied(rows, max(prefixes, key=pruning.gain_of, default=()), by_gain(rows))


def _optimised(rows: SearchRows, rules: list[Tests], search: Search) -> list[Tests]:
    """Each rule against a replacement grown from nothing, and a revision grown from it."""
    rules = list(rules)
    for place, tests in enumerate(rules):
        left = rows.left_by(rules[:place] + rules[place + 1 :])
        if left.has_both_classes and search.goes_on():
            rivals = [pruned(left, _grown_and_pruned(left, start, search)) for start in ((), tests)]
            rules[place] = max(
                filter(None, [tests, *rivals]),
                key=lambda each: _saved(rows, [*rules[:place], each, *rules[place + 1 :]]),
            )
    return rules


def _without_useless(rows: SearchRows, rules: list[Tests]) -> list[Tests]:
    for place in reversed(range(len(rules))):
        rules = max(rules[:place] + rules[place + 1 :], rules, key=lambda each: _saved(rows, each))
    return rules


def _saved(rows: SearchRows, rules: Sequence[Tests]) -> float:
    """By how much these rules shorten the description of the labels, their own included. The surest speak first."""
    saved = 0.0
    for tests in sorted(rules, key=lambda each: -laplace(*rows.count(each))):
        saved, rows = saved + rows.merit(tests) - MARGIN, rows.left_by([tests])
    return saved
