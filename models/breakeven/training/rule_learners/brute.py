"""Brute (Riddle, Segal and Etzioni 1994): try every short rule, for the highest Laplace precision.

Rows are bits. A rule's negatives are counted only until they are too many to win, which is soon for most.
"""

import math

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.model.rules.measures import gain
from breakeven.training.rule_learners.covering import MARGIN, Draft, Search, covering, keeping_precision, tidied
from breakeven.training.rule_learners.grid import Test, Tests
from breakeven.training.rule_learners.rows import SearchRows

Bits = NDArray[np.uint64]

_POSITIVES, _NEGATIVES = 2048, 16_384
_MOST_RULES_TRIED = 1_500_000
_MOST_TESTS = 1000
_STEPS = 8
_WORDS = 32
_ALL_BITS = np.uint64(2**64 - 1)
_KEPT_PRECISION = 0.6


def brute(rows: SearchRows, search: Search, *, min_support: float) -> list[Draft]:
    """A rule covers at least `min_support` of the positives that are left."""
    return [Draft(tests) for tests in covering(rows, search, lambda own: _best(own, search, min_support), tries=2)]


def _best(rows: SearchRows, search: Search, min_support: float) -> Tests:
    some = rows.sampled(search.rng, positives=_POSITIVES, negatives=_NEGATIVES)
    depth = search.max_conditions
    tests = _offered(rows, min(int((_MOST_RULES_TRIED * math.factorial(depth)) ** (1 / depth)), _MOST_TESTS))
    if not tests:
        return ()
    passes = np.array([test.passes(some.codes[test.column]) for test in tests])
    sizes = np.array([some.is_positive.sum(), (~some.is_positive).sum()])
    costs = np.array([rows.grid.cost(tuple(tests[:length])) for length in range(1, depth + 1)]) + MARGIN
    allowed = _most_negatives(sizes, rows.totals, costs)
    allowed[:, : math.ceil(min_support * sizes[0])] = -1
    best = np.full(depth, -1)
    positives, negatives = as_bits(passes[:, : sizes[0]]), as_bits(passes[:, sizes[0] :])
    search_all(positives, negatives, allowed, rows.totals / sizes, best)
    found = tuple(tests[place] for place in best[best >= 0])
    return found and tidied(rows, found, keeping_precision(rows, found, _KEPT_PRECISION))


def _offered(rows: SearchRows, most: int) -> list[Test]:
    """Each category, and each side of a number in steps of the positives that it keeps; the most telling first."""
    menu, columns = rows.grid.menu, rows.grid.columns
    positives, negatives = rows.counts(menu)
    steps = (_STEPS * np.sqrt(positives / rows.totals[0])).astype(np.int64)
    best: dict[object, Test] = {}
    for place in np.argsort(-gain(positives, negatives, *rows.totals), kind="stable"):
        test = menu.tests[place]
        if positives[place] > 0 and len(best) < most:
            is_ordered = columns[test.column].cuts is not None
            best.setdefault((test.column, test.start == 0 or test.negated, steps[place]) if is_ordered else test, test)
    return list(best.values())


def _most_negatives(sizes: Ints, totals: Floats, costs: Floats) -> Ints:
    """(length, positives): the most negatives with which a rule still gains its cost, or -1."""
    scale, positives = totals / sizes, np.arange(sizes[0] + 1)
    most = np.full((len(costs), len(positives)), -1)
    for power in reversed(range(int(sizes[1]).bit_length())):
        more = np.minimum(most + 2**power, sizes[1])
        most = np.where(gain(scale[0] * positives, scale[1] * more, *totals) >= costs[:, None], more, most)
    return most


def as_bits(passes: Flags) -> Bits:
    padded = np.pad(passes, [(0, 0), (0, -passes.shape[1] % (64 * _WORDS))])
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)


@kernel
def search_all(positives: Bits, negatives: Bits, allowed: Ints, scale: Floats, best: Ints) -> None:
    """Writes to `best` the tests of the most precise rule within `allowed`. `scale` is a bit's weight, by class."""
    depth, tests = len(best), len(positives)
    kept = np.full((depth + 1, positives.shape[1]), _ALL_BITS)
    alarms = np.full((depth + 1, negatives.shape[1]), _ALL_BITS)
    path, level, best_odds = np.full(depth, -1), 0, 1e-12
    while level >= 0:
        path[level] += 1
        test = path[level]
        if test == tests:
            level -= 1
            continue
        found = _common(kept[level], positives[test], 1 << 60)
        to_win = ((scale[0] * found + 1) / best_odds - 1) / scale[1]
        if allowed[0, found] < 0 or to_win <= 0:  # nor can any longer rule do
            continue
        limit = allowed[level, found] if allowed[level, found] < to_win else math.ceil(to_win) - 1
        wrong = _common(alarms[level], negatives[test], limit)
        if wrong <= limit:
            best_odds = (scale[0] * found + 1) / (scale[1] * wrong + 1)
            for place in range(depth):
                best[place] = path[place] if place <= level else -1
        if level + 1 < depth:
            _keep_common(kept[level], positives[test], kept[level + 1])
            _keep_common(alarms[level], negatives[test], alarms[level + 1])
            level += 1
            path[level] = test


@step
def _keep_common(one: Bits, other: Bits, both: Bits) -> None:
    for word in range(len(one)):
        both[word] = one[word] & other[word]


@step
def _common(one: Bits, other: Bits, limit: int) -> int:
    """How many bits both have; or some number past `limit`."""
    count = 0
    for start in range(0, len(one), _WORDS):
        for offset in range(_WORDS):
            word = np.uint64(start + offset)
            bits = one[word] & other[word]
            # The compiler knows these lines for a count of bits, and uses the processor's own.
            bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
            bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
            bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
            count += np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[assignment]
        if count > limit:
            break
    return count
