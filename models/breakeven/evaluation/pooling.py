"""Pools labelled rows in small groups (microaggregation), for a caller who may not learn about any one of them.

Each row takes its group's mean scores, weight and numeric fields. The groups depend on the rows alone, and not on any
cost, prior or constraint, so no number of answers, and no difference between two, tells a group's rows apart.
A row keeps its entity and its period. Those only set the width of intervals, through sums of the pooled values.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.chooser import Chooser
from breakeven.errors import Forbidden, Notice
from breakeven.evaluation.sample import Sample

GROUP_ROWS = 10  # the fewest in a group
ROWS_POOLED = "rows_pooled"  # the code of the warning that every pooled sample has

_MAX_MOVED_SHARE = 0.2  # of a class: with more of its rows in another stratum, the figures are rough
_REMEDY = "For exact figures, use a key that is not limited to some policies."


def pool_samples(samples: Sequence[Sample], choosers: Sequence[Chooser], *, may_be_rough: bool = True) -> list[Sample]:
    """Pools samples of the same rows into the same groups. Each can then be decided only by its own chooser.

    A group lies within a *stratum*: the rows of one class that have the same categories and lack the same fields.
    """
    labels = samples[0].labels
    values_by_sample = [sample.read_field_values(chooser) for sample, chooser in zip(samples, choosers, strict=True)]
    values = np.hstack(values_by_sample)
    is_discrete = np.concatenate([_mark_discrete_fields(chooser) for chooser in choosers])

    moved_share = _merge_small_strata(labels, values, is_discrete)
    is_rough = moved_share > _MAX_MOVED_SHARE
    if is_rough and not may_be_rough:
        raise _too_few_rows()
    scores = [sample.logits[:, -1] - np.logaddexp.reduce(sample.logits[:, :-1], axis=1) for sample in samples]
    groups = _split_strata(_find_strata(labels, values, is_discrete), [*scores, *values[:, ~is_discrete].T])
    values = np.where(is_discrete, values, _average_by_group(values, groups))

    pooled = []
    start = 0
    for sample, own_values in zip(samples, values_by_sample, strict=True):
        stop = start + own_values.shape[1]
        pooled.append(
            replace(
                sample,
                logits=_average_by_group(sample.logits, groups),
                weights=_average_by_group(sample.weights[:, None], groups)[:, 0],
                table=None,
                field_values=np.ascontiguousarray(values[:, start:stop]),
                warnings=(*sample.warnings, pooling_warning(is_rough=is_rough)),
            )
        )
        start = stop
    return pooled


def pooling_warning(*, is_rough: bool) -> Notice:
    """Says that figures are from pooled rows."""
    cause = f"The labelled rows were pooled in groups of {GROUP_ROWS} or more, so that none can be singled out."
    if is_rough:
        cause += " Many are in categories too small for that, and were counted in the commonest: the figures are rough."
    return Notice(ROWS_POOLED, cause, remedy=_REMEDY, parts={"rows": GROUP_ROWS, "is_rough": is_rough})


def _mark_discrete_fields(chooser: Chooser) -> Flags:
    """Which of the chooser's fields have values that cannot be averaged."""
    segments = chooser.compiled_policy.segments
    segment_field = None if segments is None else segments.by
    features = [reader.feature for reader in chooser.readers]
    return np.array([each.type == "category" or each.flag or each.name == segment_field for each in features], np.bool_)


def _find_strata(labels: Ints, values: Floats, is_discrete: Flags) -> Ints:
    """Each row's stratum, numbered from 0."""
    _, strata = np.unique(labels, return_inverse=True)
    for column, column_is_discrete in zip(values.T, is_discrete, strict=True):
        kinds, kind_of_row = np.unique(column if column_is_discrete else np.isnan(column), return_inverse=True)
        _, strata = np.unique(strata * len(kinds) + kind_of_row, return_inverse=True)
    return strata


def _merge_small_strata(labels: Ints, values: Floats, is_discrete: Flags) -> float:
    """Changes `values` so that every stratum can fill a group. Returns the largest share of a class that was moved.

    The rows of a smaller stratum take the categories of their class's largest, or if that is small too, of the largest
    of all. They keep their own numbers, where that stratum has any.
    """
    strata = _find_strata(labels, values, is_discrete)
    stratum_sizes = np.bincount(strata)[strata]  # by row
    is_small = stratum_sizes < GROUP_ROWS
    if is_small.all() or np.bincount(labels).min() < GROUP_ROWS:
        raise _too_few_rows()

    moved_shares = [0.0]
    for label in np.unique(labels[is_small]):
        is_in_class = labels == label
        is_moved = is_in_class & is_small
        sizes = stratum_sizes if is_small[is_in_class].all() else np.where(is_in_class, stratum_sizes, 0)
        host_rows = values[strata == strata[sizes.argmax()]]
        host = np.where(is_discrete, host_rows[0], host_rows.mean(axis=0))
        takes_hosts = is_discrete | np.isnan(host) | np.isnan(values[is_moved])
        values[is_moved] = np.where(takes_hosts, host, values[is_moved])
        moved_shares.append(np.count_nonzero(is_moved) / np.count_nonzero(is_in_class))
    return float(max(moved_shares))


def _split_strata(strata: Ints, axes: Sequence[Floats]) -> Ints:
    """Each row's group. As in a k-d tree, groups are halved along each axis in turn, until one more cut is too many."""
    row_count = len(strata)
    ranks_by_axis: list[Ints] = []
    for axis in axes:
        ranks = np.argsort(np.argsort(axis, kind="stable"))
        if not any(np.array_equal(ranks, earlier) for earlier in ranks_by_axis):  # two samples may share an axis
            ranks_by_axis.append(ranks)

    order = np.argsort(strata, kind="stable")
    groups = strata[order]  # ascending, so that a group's rows are adjacent in `order`
    depth = 0
    while np.bincount(groups).max() >= 2 * GROUP_ROWS:
        ranks = ranks_by_axis[depth % len(ranks_by_axis)]
        order = order[np.argsort(groups * row_count + ranks[order], kind="stable")]
        sizes = np.bincount(groups)
        starts = np.cumsum(sizes) - sizes
        cuts = starts + sizes // (2 * GROUP_ROWS) * GROUP_ROWS  # a group too small to halve is cut at its start
        is_first = np.zeros(row_count, np.bool_)
        is_first[starts] = True
        is_first[cuts] = True
        groups = np.cumsum(is_first) - 1
        depth += 1
    group_of_row = np.empty_like(groups)
    group_of_row[order] = groups
    return group_of_row


def _average_by_group(values: Floats, groups: Ints) -> Floats:
    """`values` (rows, columns), with each row replaced by the mean of its group."""
    sizes = np.bincount(groups)
    means = np.empty((len(sizes), values.shape[1]))
    for index, column in enumerate(values.T):
        means[:, index] = np.bincount(groups, column) / sizes
    return means[groups]


def _too_few_rows() -> Forbidden:
    return Forbidden(
        "too_few_rows_to_pool",
        f"This key sees labelled rows only in groups of {GROUP_ROWS} of the same class and categories, and too few "
        "rows fill such a group.",
        remedy="Use a key that is not limited to some policies.",
        parts={"rows": GROUP_ROWS},
    )
