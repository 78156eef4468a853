"""Sets of items that occur together more than chance allows, with a minimum support for each item.

A set is frequent if it reaches the lowest minimum of its items (Liu, Hsu and Ma 1999). With the items in order of
their minimums, that is its first item's, so a set that is not frequent has no frequent extension.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven._base.jit import kernel
from breakeven.model.rules.measures import log_likelihood_gain

Items = tuple[int, ...]
Places = NDArray[np.int32]

_CACHE_BYTES = 64 * 2**20
_CHANCE_OF_A_FALSE_RULE = 0.05


class Mined(NamedTuple):
    antecedent: Items
    consequent: Items
    rows: int
    confidence: float
    lift: float

    @property
    def items(self) -> Items:
        return self.antecedent + self.consequent


class Counter:
    """Counts rows by their items."""

    def __init__(self, has: csc_array) -> None:
        self.rows, self.items = has.shape
        self._by_item, self._by_row = has, has.tocsr()
        self.with_each = lru_cache(_CACHE_BYTES // (8 * self.items + 200))(self._with_each)

    def rows_with(self, items: Items) -> Places:
        starts = self._by_item.indptr
        rows, *others = sorted((self._by_item.indices[starts[item] : starts[item + 1]] for item in items), key=len)
        for other in others:
            rows = rows.copy()
            rows = rows[: _keep_common(rows, other)]
        return np.asarray(rows)

    def count(self, items: Items) -> float:
        items = tuple(sorted(items))  # as the search has them in the cache
        return float(self.with_each(items[:-1])[items[-1]]) if items else float(self.rows)

    def rule(self, antecedent: Items, consequent: Items) -> Mined:
        rows = int(self.count(antecedent + consequent))
        confidence = rows / self.count(antecedent)
        return Mined(antecedent, consequent, rows, confidence, confidence * self.rows / self.count(consequent))

    def _with_each(self, items: Items) -> Floats:
        """For every item, the rows that have it and all of `items`."""
        if not items:
            return np.asarray(np.diff(self._by_item.indptr), np.float64)
        counts = np.zeros(self.items)
        _tally(self.rows_with(items), self._by_row.indptr, self._by_row.indices, counts)
        return counts


def mine(counter: Counter, minimums: Floats, is_rare: Flags, pace: Deadline, *, max_items: int) -> Iterator[Mined]:
    """`minimums` ascend. Every rule has a rare item; shorter rules come first."""
    anchors = int(np.flatnonzero(is_rare).max(initial=-1)) + 1
    for size in range(2, min(max_items, counter.items) + 1):
        bar = math.log(math.comb(counter.items, size) * size * (max_items - 1) / _CHANCE_OF_A_FALSE_RULE)
        for anchor in range(anchors):
            for prefix, last in _frequent(counter, (anchor,), minimums[anchor], size):
                if not pace.has_time_left(
                    0.1 + 0.85 * (size - 2 + anchor / anchors) / (max_items - 1), f"sets of {size} items"
                ):
                    return
                yield from _significant(
                    counter, prefix, last if is_rare[list(prefix)].any() else last[is_rare[last]], bar
                )


def _frequent(counter: Counter, prefix: Items, minimum: float, size: int) -> Iterator[tuple[Items, Ints]]:
    """The frequent sets of `size` that start with `prefix`: all but their last item, and the choices of that."""
    later = prefix[-1] + 1 + np.flatnonzero(counter.with_each(prefix)[prefix[-1] + 1 :] >= minimum)
    if len(prefix) + 1 == size:
        yield prefix, later
        return
    for item in later[:-1].tolist():
        yield from _frequent(counter, (*prefix, item), minimum, size)


def _significant(counter: Counter, prefix: Items, last: Ints, bar: float) -> Iterator[Mined]:
    """Each item of the antecedent must raise the consequent's rate, among the rows that have the others.

    So a true rule is not repeated with every common item added. Of a set's valid rules, the surest is given.
    """
    end = len(prefix)

    def count(*dropped: int) -> Floats:
        kept = tuple(item for place, item in enumerate(prefix) if place not in dropped)
        return np.full(len(last), counter.count(kept)) if end in dropped else counter.with_each(kept)[last]

    is_valid = np.ones((end + 1, len(last)), np.bool_)
    for one, other in reversed(list(combinations(range(end + 1), 2))):
        if not is_valid.any():
            return
        both, with_other = count(), count(one)
        is_valid[[one, other]] &= (
            log_likelihood_gain(both, count(other) - both, with_other, count(one, other) - with_other) >= bar
        )
    antecedents = np.where(is_valid, [count(place) for place in range(end + 1)], np.inf)
    for choice in np.flatnonzero(is_valid.any(axis=0)):
        items, place = (*prefix, int(last[choice])), int(antecedents[:, choice].argmin())
        yield counter.rule(items[:place] + items[place + 1 :], (items[place],))


@kernel
def _keep_common(rows: Places, others: Places) -> int:
    """Moves to the front those of `rows` that `others` has too, and counts them. Both ascend."""
    kept = place = other = 0
    while place < len(rows) and other < len(others):
        row, rival = rows[place], others[other]
        rows[kept] = row
        kept, place, other = kept + (row == rival), place + (row <= rival), other + (rival <= row)
    return kept


@kernel
def _tally(rows: Places, starts: Places, items: Places, counts: Floats) -> None:
    for row in rows:
        for place in range(starts[row], starts[row + 1]):
            counts[items[place]] += 1
