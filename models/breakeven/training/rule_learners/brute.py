"""Brute (Riddle, Segal and Etzioni 1994): try every short rule, for the highest Laplace precision.

A set of rows is a bit set. A rule's negatives are counted only until they are too many to win, which is soon for most.
"""

import math
from collections.abc import Hashable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.model.rules.measures import log_likelihood_gain
from breakeven.training.rule_learners.binning import BinTest, Conjunction
from breakeven.training.rule_learners.covering import (
    MIN_MERIT,
    BinnedRule,
    SearchSettings,
    precision_floor_quality,
    refine,
    sequential_covering,
)
from breakeven.training.rule_learners.rows import SearchRows

Bits = NDArray[np.uint64]

_MAX_POSITIVES = 2048
_MAX_NEGATIVES = 16_384
_MAX_FAILURES = 2
_MAX_RULES_TRIED = 1_500_000
_MAX_TESTS = 1000
# Each side of a number offers one cut for each of this many levels of recall.
_RECALL_LEVELS = 8
_KEPT_PRECISION_SHARE = 0.6

# Bits are counted in blocks of this many 64-bit words, and the limit is checked after each block.
_BLOCK_WORDS = 32
_ALL_BITS = np.uint64(2**64 - 1)
_NO_LIMIT = 1 << 60
# As a limit on a rule's negatives: the rule is ruled out, however few they are.
_RULED_OUT = -1
_NO_TEST = -1


def learn_brute(rows: SearchRows, search: SearchSettings, *, min_support: float) -> list[BinnedRule]:
    """Finds rules, each the most precise that covers at least `min_support` of the positives that are left."""
    propose = partial(_find_best_rule, search=search, min_support=min_support)
    return [BinnedRule(tests) for tests in sequential_covering(rows, search, propose, max_failures=_MAX_FAILURES)]


def _find_best_rule(rows: SearchRows, *, search: SearchSettings, min_support: float) -> Conjunction:
    sample = rows.subsample(search.rng, max_positives=_MAX_POSITIVES, max_negatives=_MAX_NEGATIVES)
    max_length = search.max_conditions
    # From n tests there are about n**k / k! rules of length k.
    affordable_tests = int((_MAX_RULES_TRIED * math.factorial(max_length)) ** (1 / max_length))
    tests = _shortlist_tests(rows, min(affordable_tests, _MAX_TESTS))
    if not tests:
        return ()

    n_positives = int(sample.is_positive.sum())
    n_negatives = len(sample.is_positive) - n_positives
    required_gains = (
        np.array([rows.grid.cost(tuple(tests[:length])) for length in range(1, max_length + 1)]) + MIN_MERIT
    )
    max_negatives = _max_negatives_table(n_positives, n_negatives, rows.totals, required_gains)
    max_negatives[:, : math.ceil(min_support * n_positives)] = _RULED_OUT

    passes = np.array([test.passes(sample.bins[test.column]) for test in tests])  # the positives come first
    row_weights = rows.totals / np.array([n_positives, n_negatives])
    best_tests = np.full(max_length, _NO_TEST)
    search_all_rules(
        pack_bits(passes[:, :n_positives]), pack_bits(passes[:, n_positives:]), max_negatives, row_weights, best_tests
    )
    rule = tuple(tests[index] for index in best_tests if index != _NO_TEST)
    if not rule:
        return ()
    return refine(rows, rule, precision_floor_quality(rows, rule, _KEPT_PRECISION_SHARE))


def _shortlist_tests(rows: SearchRows, max_tests: int) -> list[BinTest]:
    """Lists the tests with the highest gain, the best first. Of a number's cuts with like recall, it takes one."""
    candidates = rows.grid.simple_tests
    positives, negatives = rows.count_each_test(candidates)
    recall_levels = (_RECALL_LEVELS * np.sqrt(positives / rows.total_positives)).astype(np.int64)
    shortlist: dict[Hashable, BinTest] = {}
    for index in np.argsort(-log_likelihood_gain(positives, negatives, *rows.totals), kind="stable"):
        if len(shortlist) >= max_tests:
            break
        if positives[index] <= 0:
            continue
        test = candidates.tests[index]
        if rows.grid.columns[test.column].is_ordered:
            passes_low_values = test.start == 0 or test.negated
            shortlist.setdefault((test.column, passes_low_values, recall_levels[index]), test)
        else:
            shortlist[test] = test
    return list(shortlist.values())


def _max_negatives_table(n_positives: int, n_negatives: int, totals: Floats, required_gains: Floats) -> Ints:
    """Returns the most negatives of the sample that a rule may cover and still reach its required gain.

    The table has a row for each length of rule, from 1, and a column for each count of positives, from 0.
    """
    total_positives, total_negatives = totals
    positive_weights = total_positives / n_positives * np.arange(n_positives + 1)
    negative_weight = total_negatives / n_negatives
    table = np.full((len(required_gains), n_positives + 1), _RULED_OUT)
    # A binary search, for every entry at once.
    for power in reversed(range(n_negatives.bit_length())):
        trial = np.minimum(table + 2**power, n_negatives)
        gains = log_likelihood_gain(positive_weights, negative_weight * trial, total_positives, total_negatives)
        table = np.where(gains >= required_gains[:, None], trial, table)
    return table


def pack_bits(passes: Flags) -> Bits:
    """Packs masks, (tests, rows), into bit sets, padded with zeros to whole blocks."""
    padding = -passes.shape[1] % (64 * _BLOCK_WORDS)
    padded = np.pad(passes, [(0, 0), (0, padding)])
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


@kernel
def search_all_rules(positives: Bits, negatives: Bits, max_negatives: Ints, row_weights: Floats, best: Ints) -> None:
    """Searches depth first for the rule with the highest Laplace odds, and writes its tests' indices to `best`.

    `positives` and `negatives` have the rows that pass each test. `max_negatives` is from `_max_negatives_table`, and
    `row_weights` has the weight of one positive and of one negative. `best` is as long as the longest rule.
    """
    max_length = len(best)
    n_tests = len(positives)
    positive_weight, negative_weight = row_weights
    # Entry i has the rows that pass the first i tests of `path`.
    covered_positives = np.full((max_length + 1, positives.shape[1]), _ALL_BITS)
    covered_negatives = np.full((max_length + 1, negatives.shape[1]), _ALL_BITS)
    path = np.full(max_length, _NO_TEST)
    depth = 0
    best_odds = 1e-12
    while depth >= 0:
        path[depth] += 1
        test = path[depth]
        if test == n_tests:
            depth -= 1
            continue
        n_positives = _count_common_bits(covered_positives[depth], positives[test], _NO_LIMIT)
        negatives_to_tie = ((positive_weight * n_positives + 1) / best_odds - 1) / negative_weight
        if max_negatives[0, n_positives] == _RULED_OUT or negatives_to_tie <= 0:
            continue  # too few positives, and a longer rule can only have fewer
        limit = max_negatives[depth, n_positives]
        if limit >= negatives_to_tie:
            limit = math.ceil(negatives_to_tie) - 1
        n_negatives = _count_common_bits(covered_negatives[depth], negatives[test], limit)
        if n_negatives <= limit:
            best_odds = (positive_weight * n_positives + 1) / (negative_weight * n_negatives + 1)
            for index in range(max_length):
                best[index] = path[index] if index <= depth else _NO_TEST
        if depth + 1 < max_length:
            _intersect(covered_positives[depth], positives[test], covered_positives[depth + 1])
            _intersect(covered_negatives[depth], negatives[test], covered_negatives[depth + 1])
            depth += 1
            path[depth] = test  # only later tests follow, so that each rule is tried in one order


@step
def _intersect(first: Bits, second: Bits, intersection: Bits) -> None:
    for word in range(len(first)):
        intersection[word] = first[word] & second[word]


@step
def _count_common_bits(first: Bits, second: Bits, limit: int) -> int:
    """Counts the bits that both sets have. It may stop early, with some count that is past `limit`."""
    count = 0
    for start in range(0, len(first), _BLOCK_WORDS):
        for offset in range(_BLOCK_WORDS):
            word = np.uint64(start + offset)
            bits = first[word] & second[word]
            # The compiler knows these lines for a population count, and uses the processor's own instruction.
            bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
            bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
            bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
            count += np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[assignment]
        if count > limit:
            break
    return count
