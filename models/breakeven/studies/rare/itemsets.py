"""Mines sets of items that occur together more than chance allows, with a minimum support for each item.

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

Itemset = tuple[int, ...]
Indices = NDArray[np.int32]

_CACHE_BYTES = 64 * 2**20
_CACHE_ENTRY_OVERHEAD_BYTES = 200
# The chance of reporting any false rule.
_FAMILY_ERROR_RATE = 0.05


class MinedRule(NamedTuple):
    """An association rule over item numbers. `rows` counts the rows that have all its items."""

    antecedent: Itemset
    consequent: Itemset
    rows: int
    confidence: float
    lift: float

    @property
    def items(self) -> Itemset:
        return self.antecedent + self.consequent


class SupportCounter:
    """Counts the rows that have a set of items, given a sparse mask, (rows, items)."""

    def __init__(self, has: csc_array) -> None:
        self.row_count, self.item_count = has.shape
        self._by_item = has
        self._by_row = has.tocsr()
        entry_bytes = 8 * self.item_count + _CACHE_ENTRY_OVERHEAD_BYTES
        self.count_extensions = lru_cache(_CACHE_BYTES // entry_bytes)(self._count_extensions)

    def rows_with(self, items: Itemset) -> Indices:
        """The rows that have all the items. Their lists of rows are intersected, from the shortest on."""
        starts = self._by_item.indptr
        rows_by_item = [self._by_item.indices[starts[item] : starts[item + 1]] for item in items]
        rows, *longer_lists = sorted(rows_by_item, key=len)
        for other_rows in longer_lists:
            rows = rows.copy()
            rows = rows[: _intersect_in_place(rows, other_rows)]
        return np.asarray(rows)

    def count(self, items: Itemset) -> float:
        if not items:
            return float(self.row_count)
        # Sorted, because that is how the search has left them in the cache.
        *prefix, last = sorted(items)
        return float(self.count_extensions(tuple(prefix))[last])

    def measure_rule(self, antecedent: Itemset, consequent: Itemset) -> MinedRule:
        rows = int(self.count(antecedent + consequent))
        confidence = rows / self.count(antecedent)
        lift = confidence * self.row_count / self.count(consequent)
        return MinedRule(antecedent, consequent, rows, confidence, lift)

    def _count_extensions(self, items: Itemset) -> Floats:
        """For every item, how many rows have it and all of `items`."""
        if not items:
            return np.asarray(np.diff(self._by_item.indptr), np.float64)
        counts = np.zeros(self.item_count)
        _tally_items(self.rows_with(items), self._by_row.indptr, self._by_row.indices, counts)
        return counts


def mine_rules(
    counter: SupportCounter, min_rows: Floats, is_rare: Flags, deadline: Deadline, *, max_items: int
) -> Iterator[MinedRule]:
    """Yields the significant rules that hold a rare item, shorter ones first. `min_rows`, by item, must ascend."""
    # A set that starts after the last rare item holds none.
    first_item_count = int(np.flatnonzero(is_rare).max(initial=-1)) + 1
    size_count = max_items - 1
    for size in range(2, min(max_items, counter.item_count) + 1):
        # Bonferroni's correction over every set of this size, each choice of its consequent, and the sizes.
        min_gain = math.log(math.comb(counter.item_count, size) * size * size_count / _FAMILY_ERROR_RATE)
        for first_item in range(first_item_count):
            share_done = 0.1 + 0.85 * (size - 2 + first_item / first_item_count) / size_count
            for prefix, last_items in find_frequent_sets(counter, (first_item,), min_rows[first_item], size):
                if not deadline.has_time_left(share_done, f"sets of {size} items"):
                    return
                if not is_rare[list(prefix)].any():
                    last_items = last_items[is_rare[last_items]]
                yield from _find_significant_rules(counter, prefix, last_items, min_gain)


def find_frequent_sets(
    counter: SupportCounter, prefix: Itemset, min_rows: float, size: int
) -> Iterator[tuple[Itemset, Ints]]:
    """The frequent sets of `size` that start with `prefix`, in batches: all but the last item, and its choices."""
    next_item = prefix[-1] + 1
    extensions = next_item + np.flatnonzero(counter.count_extensions(prefix)[next_item:] >= min_rows)
    if len(prefix) + 1 == size:
        yield prefix, extensions
        return
    # The final extension has no later item to go on with.
    for item in extensions[:-1].tolist():
        yield from find_frequent_sets(counter, (*prefix, item), min_rows, size)


def _find_significant_rules(
    counter: SupportCounter, prefix: Itemset, last_items: Ints, min_gain: float
) -> Iterator[MinedRule]:
    """For each set of `prefix` and one of `last_items`, yields its most confident valid rule, if it has one.

    In a valid rule, each item of the antecedent raises the consequent's rate among the rows that have the others. So
    a true rule is not repeated with every common item added.
    """
    size = len(prefix) + 1
    last_position = len(prefix)

    def count_without(*positions: int) -> Floats:
        kept = tuple(item for position, item in enumerate(prefix) if position not in positions)
        if last_position in positions:
            return np.full(len(last_items), counter.count(kept))
        return np.asarray(counter.count_extensions(kept)[last_items])

    # Whether the item at each position can be the consequent, (positions, sets).
    is_valid = np.ones((size, len(last_items)), np.bool_)
    for first, second in reversed(list(combinations(range(size), 2))):
        if not is_valid.any():
            return
        # The two items' 2 x 2 table, among the rows that have the rest of the set.
        with_both = count_without()
        with_second = count_without(first)
        with_first_only = count_without(second) - with_both
        without_second = count_without(first, second) - with_second
        is_valid[[first, second]] &= (
            log_likelihood_gain(with_both, with_first_only, with_second, without_second) >= min_gain
        )

    # The rarest antecedent gives the highest confidence.
    antecedent_counts = np.where(is_valid, [count_without(position) for position in range(size)], np.inf)
    for index in np.flatnonzero(is_valid.any(axis=0)):
        items = (*prefix, int(last_items[index]))
        position = int(antecedent_counts[:, index].argmin())
        yield counter.measure_rule(items[:position] + items[position + 1 :], (items[position],))


@kernel
def _intersect_in_place(rows: Indices, other_rows: Indices) -> int:
    """Moves to the front those of `rows` that `other_rows` has too, and counts them. Both must ascend."""
    kept = 0
    index = 0
    other_index = 0
    while index < len(rows) and other_index < len(other_rows):
        row = rows[index]
        other_row = other_rows[other_index]
        rows[kept] = row
        # The comparisons are added as 0 or 1, since branches here cannot be predicted.
        kept += row == other_row
        index += row <= other_row
        other_index += other_row <= row
    return kept


@kernel
def _tally_items(rows: Indices, starts: Indices, items: Indices, counts: Floats) -> None:
    """Adds each item of these rows to `counts`. `starts` and `items` are a CSR matrix's `indptr` and `indices`."""
    for row in rows:
        for index in range(starts[row], starts[row + 1]):
            counts[items[index]] += 1
