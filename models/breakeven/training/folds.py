"""Which rows are held out together, and which rows may be used to predict them."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput

FOLDS = 5
_MIN_GROUPS = 50
_MIN_TRAINING_ROWS_PER_CLASS = 2


@dataclass(frozen=True)
class Fold:
    """Masks over the rows. Whatever scores `held` rests on `train` alone."""

    train: Flags
    held: Flags


def groups_of(values: Floats) -> Ints:
    """Numbers the distinct values; a missing one is a group of its own."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def join_duplicates(groups: Ints, rows: Floats, labels: Ints) -> Ints:
    """`groups`, merged wherever two rows have the same features; unchanged if too few would remain."""
    twins = np.unique(_hashes(rows), return_inverse=True)[1]
    size = len(rows)
    links = coo_array((np.ones(size, np.bool_), (groups, size + twins)), shape=(2 * size, 2 * size))
    joined = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]
    counts = _class_counts(joined, labels)
    too_few = len(counts) < _MIN_GROUPS or (counts > 0).sum(axis=0).min() < FOLDS
    # Large groups of mixed classes are the cells of coarse features, which new rows will fall in too. Held out
    # whole, they would test only how the model does on cells that it never saw.
    is_mixed = (counts > 0).sum(axis=1) > 1
    are_cells = len(counts) < size / 10 and counts[is_mixed, -1].sum() > counts[:, -1].sum() / 2
    return groups if too_few or are_cells else joined


def stratified_folds(groups: Ints, labels: Ints, rng: Generator) -> list[Fold]:
    """Each group lies in one fold, and each class is spread as evenly as its groups allow."""
    counts = _class_counts(groups, labels)
    fold_of = np.full(len(counts), -1)
    for label in np.argsort(counts.sum(axis=0), kind="stable"):
        own, is_dealt = counts[:, label], fold_of >= 0
        waiting = rng.permutation(np.flatnonzero(~is_dealt & (own > 0)))
        waiting = waiting[np.argsort(-own[waiting], kind="stable")]
        fold_of[waiting] = _deal(own[waiting], np.bincount(fold_of[is_dealt], own[is_dealt], FOLDS))
    folds = [Fold(fold_of[groups] != number, fold_of[groups] == number) for number in np.unique(fold_of)]
    if not all(_can_train(fold, labels) for fold in folds):
        raise InvalidInput(
            "too_few_groups",
            f"One class lies almost wholly in one of the {len(counts):,} groups, so that group cannot be held out. "
            "Name a finer group, or add rows of that class from other groups.",
            at="/group",
        )
    return folds


def forward_folds(groups: Ints, labels: Ints, times: Floats, rng: Generator) -> list[Fold]:
    """Time is cut into `FOLDS + 1` periods, and a fold trains on what came before its period.

    A group belongs to the period of one of its rows, drawn at random. Its rows from that period on are held out,
    and its earlier ones are not trained on by that fold. The first period is never held out.
    """
    starts = np.unique(np.quantile(times, np.arange(1, FOLDS + 1) / (FOLDS + 1), method="higher"))
    order = rng.permutation(len(groups))
    drawn = order[np.unique(groups[order], return_index=True)[1]]
    period = np.searchsorted(starts, times[drawn], side="right")[groups]
    folds = [
        Fold((times < start) & (period != number), (times >= start) & (period == number))
        for number, start in enumerate(starts, 1)
    ]
    folds = [fold for fold in folds if fold.held.any() and _can_train(fold, labels)]
    if not folds or len(np.unique(labels[held_in(folds)])) <= labels.max():
        raise InvalidInput(
            "too_few_periods",
            "No point in time has rows of every class both before and after it, so later rows cannot test what "
            "earlier ones taught. Add rows from a longer span, or leave time out.",
            at="/time",
        )
    return folds


def with_chosen(folds: list[Fold], is_chosen: Flags, groups: Ints, times: Floats | None) -> list[Fold]:
    """Widens folds of the natural rows to all rows. A chosen row is never held out.

    It is trained on, unless it shares a group with the fold's held rows, or is not earlier than all of them.
    """
    widened = []
    for fold in folds:
        held = np.zeros(len(groups), np.bool_)
        held[~is_chosen] = fold.held
        train = ~np.isin(groups, groups[held])
        if times is not None:
            train &= times < times[held].min()
        train[~is_chosen] = fold.train
        widened.append(Fold(train, held))
    return widened


def held_in(folds: list[Fold]) -> Flags:
    return np.asarray(np.any([fold.held for fold in folds], axis=0))


def _hashes(rows: Floats) -> Ints:
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes.view(np.int64)


def _class_counts(groups: Ints, labels: Ints) -> Ints:
    """(groups, classes)"""
    shape = groups.max() + 1, labels.max() + 1
    return np.bincount(groups * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)


def _deal(sizes: Ints, loads: Floats | Ints) -> list[int]:
    """Gives each size in turn to the fold with the least so far."""
    heap = sorted((load, fold) for fold, load in enumerate(loads.tolist()))
    return [heapq.heapreplace(heap, (heap[0][0] + size, heap[0][1]))[1] for size in sizes.tolist()]


def _can_train(fold: Fold, labels: Ints) -> bool:
    return bool(np.bincount(labels[fold.train], minlength=labels.max() + 1).min() >= _MIN_TRAINING_ROWS_PER_CLASS)
