"""Cross-validation folds: which rows are held out together, and which rows may be used to predict them."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput

N_FOLDS = 5
_N_PERIODS = 60
# Forward folds leave the first rows unscored: the least and the most of them, and how many rare rows they aim to score.
_UNSCORED_SHARES = (1 / 3, 0.6)
_WANTED_RARE_ROWS = 250
# A long delay moves the first period later, to leave this share to learn from, but never past the next.
_MIN_LEARNED_SHARE = 1 / 4
_MIN_HELD_OUT_SHARE = 1 / 3
_MIN_TRAINING_ROWS_PER_CLASS = 2
# Duplicate rows are not joined if that would leave fewer groups than this.
_MIN_GROUPS = 50
# Groups with more rows than this, on average, may be the cells of coarse features.
_LARGE_GROUP_ROWS = 10
# 2**64 over the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fold:
    """Two masks over the rows. Whatever scores the `is_held_out` rows is fitted on the `is_training` rows alone."""

    is_training: Flags
    is_held_out: Flags


def number_groups(values: Floats) -> Ints:
    """Numbers the distinct values from 0. Each missing value is a group of its own."""
    _, groups = np.unique(values, return_inverse=True, equal_nan=False)
    return groups


def join_duplicates(groups: Ints, rows: Floats, labels: Ints) -> Ints:
    """Merges groups wherever two rows have the same features, so that a row's copy cannot be used to predict it.

    Returns `groups` unchanged if too few would remain, or if equal rows are only the cells of coarse features.
    """
    n_rows = len(rows)
    _, distinct_row = np.unique(_hash_rows(rows), return_inverse=True)
    # In this graph the first `n_rows` nodes are groups and the others distinct rows. Each row links its two nodes.
    links = coo_array((np.ones(n_rows, np.bool_), (groups, n_rows + distinct_row)), shape=(2 * n_rows, 2 * n_rows))
    _, component_of_node = connected_components(links, directed=False)
    _, joined = np.unique(component_of_node[groups], return_inverse=True)

    counts = _count_by_group_and_class(joined, labels)
    has_class = counts > 0
    if len(counts) < _MIN_GROUPS or has_class.sum(axis=0).min() < N_FOLDS:
        return groups
    # Large groups of mixed classes are the cells of coarse features, which new rows will fall in too. Held out
    # whole, they would test only how the model does on cells that it never saw.
    is_mixed = has_class.sum(axis=1) > 1
    positives = counts[:, -1]
    if len(counts) < n_rows / _LARGE_GROUP_ROWS and positives[is_mixed].sum() > positives.sum() / 2:
        return groups
    return joined


def are_separate_events(rows: Floats, labels: Ints) -> bool:
    """Says whether the rows hold only whole numbers, and most of the rarest class equal a row of another class.

    Copies agree, so these merely have the same codes. Held out together, they would teach nothing.
    """
    if any((column % 1 > 0).any() for column in rows.T):
        return False
    _, distinct_row = np.unique(_hash_rows(rows), return_inverse=True)
    counts = _count_by_group_and_class(distinct_row, labels)
    rare_rows = counts[:, counts.sum(axis=0).argmin()]
    return bool(rare_rows[rare_rows < counts.sum(axis=1)].sum() > rare_rows.sum() / 2)


def stratified_folds(groups: Ints, labels: Ints, rng: Generator) -> list[Fold]:
    """Makes folds in which each group is held out whole, and each class is spread as evenly as its groups allow."""
    counts = _count_by_group_and_class(groups, labels)
    fold_of_group = np.full(len(counts), -1)
    rarest_first = np.argsort(counts.sum(axis=0), kind="stable")
    for label in rarest_first:
        group_sizes = counts[:, label]
        is_assigned = fold_of_group >= 0
        fold_sizes = np.bincount(fold_of_group[is_assigned], group_sizes[is_assigned], minlength=N_FOLDS)
        shuffled = rng.permutation(np.flatnonzero(~is_assigned & (group_sizes > 0)))
        largest_first = shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]
        fold_of_group[largest_first] = _assign_to_smallest_fold(group_sizes[largest_first], fold_sizes)

    fold_of_row = fold_of_group[groups]
    folds = [
        Fold(is_training=fold_of_row != number, is_held_out=fold_of_row == number)
        for number in np.unique(fold_of_group)
    ]
    if not all(can_train(fold, labels) for fold in folds):
        raise InvalidInput(
            "too_few_groups",
            f"One class lies almost wholly in one of the {len(counts):,} groups, so that group cannot be held out.",
            remedy="Name a finer group, or add rows of that class from other groups.",
            parts={"groups": len(counts)},
            at="/group",
        )
    return folds


def forward_folds(labels: Ints, times: Floats, delay: float = 0.0) -> list[Fold]:
    """Cuts the later rows into periods, and makes folds that each train on what was known when their period began.

    A label is known `delay` after its row. An entity that returns is on both sides, as it will be in use.
    """
    # A fold that learns from few rows understates the final model, but a small table needs its rows as evidence.
    rare_rows = np.bincount(labels).min()
    unscored_share = np.clip(1 - _WANTED_RARE_ROWS / max(rare_rows, 1), *_UNSCORED_SHARES)
    first_start, least_learned, latest_start = np.quantile(
        times, [unscored_share, _MIN_LEARNED_SHARE, 1 - _MIN_HELD_OUT_SHARE], method="higher"
    )
    first_start = min(max(first_start, least_learned + delay), latest_start)
    later_times = times[times >= first_start]
    starts = np.unique(np.quantile(later_times, np.arange(N_FOLDS) / N_FOLDS, method="higher"))

    periods = [
        Fold(is_training=times < start - delay, is_held_out=(times >= start) & (times < end))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    folds = [fold for fold in periods if can_train(fold, labels)]
    if not folds or len(np.unique(labels[held_out_mask(folds)])) < labels.max() + 1:
        raise InvalidInput(
            "too_few_periods",
            "No point in time has rows of every class both before and after it, so later rows cannot test what "
            "earlier ones taught.",
            remedy="Add rows from a longer span, or leave time out.",
            at="/time",
        )
    return folds


def longest_gap(times: Floats) -> float:
    """Returns the longest delay that leaves the first of `forward_folds` enough to learn from."""
    least_learned, latest_start = np.quantile(times, [_MIN_LEARNED_SHARE, 1 - _MIN_HELD_OUT_SHARE], method="higher")
    return float(latest_start - least_learned)


def period_folds(labels: Ints, times: Floats) -> list[Fold]:
    """Makes folds for calibrating a score that is already fitted: each period is held out from all the others.

    A few coefficients can memorise nothing of later rows, so no row need be lost as evidence.
    """
    periods = number_periods(times, N_FOLDS)
    folds = [Fold(is_training=periods != period, is_held_out=periods == period) for period in np.unique(periods)]
    return folds if all(can_train(fold, labels) for fold in folds) else forward_folds(labels, times)


def add_chosen_rows(
    natural_folds: list[Fold], is_chosen: Flags, groups: Ints, times: Floats | None, delay: float = 0.0
) -> list[Fold]:
    """Widens folds of the natural rows to all rows.

    A chosen row is never held out. It is trained on, unless it shares a group with the fold's held-out rows, or is
    not earlier than all of them by the `delay`.
    """
    folds = []
    for natural_fold in natural_folds:
        is_held_out = np.zeros(len(groups), np.bool_)
        is_held_out[~is_chosen] = natural_fold.is_held_out
        is_training = ~np.isin(groups, groups[is_held_out])
        if times is not None:
            is_training &= times < times[is_held_out].min() - delay
        is_training[~is_chosen] = natural_fold.is_training
        folds.append(Fold(is_training, is_held_out))
    return folds


def number_periods(times: Floats, count: int = _N_PERIODS) -> Ints:
    """Numbers up to `count` blocks of time from 0. They have about equally many rows, and equal times share one."""
    starts = np.quantile(times, np.arange(1, count) / count, method="higher")
    _, periods = np.unique(np.searchsorted(starts, times, side="right"), return_inverse=True)
    return periods


def held_out_mask(folds: list[Fold]) -> Flags:
    """Marks the rows that some fold holds out."""
    return np.asarray(np.any([fold.is_held_out for fold in folds], axis=0))


def _hash_rows(rows: Floats) -> Ints:
    """Returns a 64-bit hash of each row's values."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        # Equal values must have equal bits: every NaN becomes infinity, and adding 0.0 turns -0.0 into 0.0.
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _HASH_MULTIPLIER
    return hashes.view(np.int64)


def _count_by_group_and_class(groups: Ints, labels: Ints) -> Ints:
    """Returns the number of rows, (groups, classes)."""
    n_groups = groups.max() + 1
    n_classes = labels.max() + 1
    return np.bincount(groups * n_classes + labels, minlength=n_groups * n_classes).reshape(n_groups, n_classes)


def _assign_to_smallest_fold(group_sizes: Ints, fold_sizes: Floats | Ints) -> list[int]:
    """Gives each group in turn to the fold with the fewest rows so far, and returns each group's fold."""
    heap = sorted((size, fold) for fold, size in enumerate(fold_sizes.tolist()))
    assigned = []
    for group_size in group_sizes.tolist():
        fold_size, fold = heap[0]
        heapq.heapreplace(heap, (fold_size + group_size, fold))
        assigned.append(fold)
    return assigned


def can_train(fold: Fold, labels: Ints) -> bool:
    """Whether the fold has enough training rows of each class."""
    class_counts = np.bincount(labels[fold.is_training], minlength=labels.max() + 1)
    return bool(class_counts.min() >= _MIN_TRAINING_ROWS_PER_CLASS)
