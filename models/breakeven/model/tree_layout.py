"""Lays stored trees out for the kernels: thresholds become bins, and nodes are numbered for walks and sweeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Trees
from breakeven.model.kernels import MISSING_BIN
from breakeven.model.layout import NODE, SPLIT, Records

_MAX_EDGES = MISSING_BIN - 1  # n edges make the bins 0 to n


class Binning(NamedTuple):
    """A column, and the ascending edges that cut it into bins."""

    column: int
    edges: Floats


class BinnedSplits(NamedTuple):
    """Binnings, and each split's test on them: `NODE` records with `binning`, `first_bin` and `bin_count` filled."""

    binnings: list[Binning]
    tests: Records


def bin_splits(learners: Sequence[Trees]) -> BinnedSplits:
    """Turns the thresholds of all the learners' splits, in order, into tests on bins that they share."""
    if not learners:
        return BinnedSplits([], np.empty(0, NODE))
    column = np.concatenate([trees.column for trees in learners])
    low = np.concatenate([trees.low for trees in learners])
    high = np.concatenate([trees.high for trees in learners])
    missing_right = np.concatenate([trees.missing_right for trees in learners])

    order = np.lexsort((low, column))
    column_starts = np.flatnonzero(np.diff(column[order])) + 1
    pending_groups = [splits for splits in np.split(order, column_starts) if len(splits)]

    binnings: list[Binning] = []
    tests = np.zeros(len(order), NODE)
    while pending_groups:
        splits = pending_groups.pop()
        is_bounded = high[splits] < np.inf
        edges = np.unique(np.concatenate([low[splits], high[splits][is_bounded]]))
        if len(edges) > _MAX_EDGES:
            pending_groups += np.array_split(splits, 2)
            continue

        first_bin = np.searchsorted(edges, low[splits]) + 1
        last_bin_if_unbounded = np.where(missing_right[splits], MISSING_BIN, MISSING_BIN - 1)
        last_bin = np.where(is_bounded, np.searchsorted(edges, high[splits]), last_bin_if_unbounded)
        tests["binning"][splits] = len(binnings)
        tests["first_bin"][splits] = first_bin
        tests["bin_count"][splits] = last_bin + 1 - first_bin
        binnings.append(Binning(int(column[splits[0]]), edges))
    return BinnedSplits(binnings, tests)


class TreeLayout:
    """Works out where each node of a `Trees` learner lies: its tree, and the leaves under it.

    Arrays by node follow the stored order, which is level by level across all trees.
    """

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._is_split = trees.is_split
        split_number = np.cumsum(trees.is_split) - 1
        self._left_child: Ints = trees.count + 2 * split_number  # it means nothing at a leaf
        self._splits_by_level = self._find_splits_by_level()
        leaves_under = self._count_leaves_under()

        # By node: its tree, and the number within that tree of the leftmost leaf under it.
        self._tree = np.arange(len(trees.is_split))  # right for the roots, from which the others inherit
        self._first_leaf = np.zeros(len(trees.is_split), np.int64)
        for parents in self._splits_by_level:
            left = self._left_child[parents]
            right = left + 1
            self._tree[left] = self._tree[parents]
            self._tree[right] = self._tree[parents]
            self._first_leaf[left] = self._first_leaf[parents]
            self._first_leaf[right] = self._first_leaf[parents] + leaves_under[left]

        leaves_by_tree = leaves_under[: trees.count]
        self.depth = len(self._splits_by_level)
        self.max_leaves = int(leaves_by_tree.max())
        # Where each tree's splits start, and where the last one's end. A tree has one more leaf than splits.
        self.split_starts: Ints = np.concatenate([[0], np.cumsum(leaves_by_tree - 1)])

    def leaf_values(self) -> Floats:
        """The leaves' values, tree by tree and from left to right."""
        values = np.empty(len(self._trees.values))
        values[self._leaf_indices()] = self._trees.values
        return values

    def nodes_for_walk(self, tests: Records) -> Records:
        """A `NODE` for each node, in the stored order. `tests` has a record for each split."""
        nodes = np.zeros(len(self._is_split), NODE)
        nodes[self._is_split] = tests
        nodes["left"] = np.where(self._is_split, self._left_child, np.arange(len(nodes)))
        nodes["leaf"][~self._is_split] = self._leaf_indices()
        return nodes

    def splits_for_sweep(self, tests: Records) -> Records:
        """A `SPLIT` for each split: tree by tree, and parents before their children."""
        splits = np.zeros(len(tests), SPLIT)
        for field in ("binning", "first_bin", "bin_count"):
            splits[field] = tests[field]
        splits["node"] = self._first_leaf[self._is_split]
        splits["right_child"] = self._first_leaf[self._left_child[self._is_split] + 1]
        return splits[np.argsort(self._tree[self._is_split], kind="stable")]

    def _find_splits_by_level(self) -> list[Ints]:
        """The nodes that are splits, for each level from the roots down."""
        splits_by_level: list[Ints] = []
        level = np.arange(self._trees.count)
        while True:
            splits = level[self._is_split[level]]
            if len(splits) == 0:
                return splits_by_level
            splits_by_level.append(splits)
            first_child = self._left_child[splits[0]]
            last_child = self._left_child[splits[-1]] + 1
            level = np.arange(first_child, last_child + 1)

    def _count_leaves_under(self) -> Ints:
        """By node: the number of leaves under it, which is 1 for a leaf."""
        leaves_under = np.ones(len(self._is_split), np.int64)
        for parents in reversed(self._splits_by_level):
            left = self._left_child[parents]
            leaves_under[parents] = leaves_under[left] + leaves_under[left + 1]
        return leaves_under

    def _leaf_indices(self) -> Ints:
        """For each leaf in the stored order: its index in `leaf_values()`."""
        is_leaf = ~self._is_split
        tree = self._tree[is_leaf]
        leaves_in_earlier_trees = self.split_starts[tree] + tree
        return leaves_in_earlier_trees + self._first_leaf[is_leaf]
