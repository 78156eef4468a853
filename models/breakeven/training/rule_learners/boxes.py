"""Fast Boxes (Goh and Rudin 2014): draw boxes round clusters of positives, then place each wall on its own.

A wall goes where the exponential loss is least, among the rows within the other walls. The paper's walls only
move outwards. These move both ways and may go, since one stray positive would otherwise stretch a box for good.
"""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans

from breakeven._base.arrays import Flags, Floats
from breakeven.training.rule_learners.binning import BinnedColumn, BinNumbers, Conjunction
from breakeven.training.rule_learners.covering import (
    BinnedRule,
    Quality,
    SearchSettings,
    gain_quality,
    prune,
    refine,
    sequential_covering,
    tune_cuts,
)
from breakeven.training.rule_learners.rows import SearchRows

_MAX_POSITIVES = 2000
_MAX_NEGATIVES = 12_000
_MAX_FAILURES = 2

_CLUSTER_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_MAX_CLUSTERED_COLUMNS = 10
_MAX_CLUSTERED_LEVELS = 8
# For clustering, a column is stretched by its best gain to this power.
_GAIN_POWER = 0.25
# In each column, a box starts out holding at least this share of its cluster.
_MIN_CLUSTER_SHARE = 0.8


def learn_fast_boxes(rows: SearchRows, search: SearchSettings, *, clusters: int) -> list[BinnedRule]:
    """Finds boxes, each the best of those round 1, 2, 4 and so on up to `clusters` clusters of the positives left."""
    propose = partial(_find_best_box, search=search, max_clusters=clusters)
    return [BinnedRule(tests) for tests in sequential_covering(rows, search, propose, max_failures=_MAX_FAILURES)]


def _find_best_box(rows: SearchRows, *, search: SearchSettings, max_clusters: int) -> Conjunction:
    sample = rows.subsample(search.rng, max_positives=_MAX_POSITIVES, max_negatives=_MAX_NEGATIVES)
    points = _embed_positives(sample)
    quality = _exponential_loss_quality(sample)
    max_clusters = min(max_clusters, len(np.unique(points, axis=0)))

    boxes = []
    for n_clusters in sorted({min(count, max_clusters) for count in _CLUSTER_COUNTS}):
        k_means = KMeans(n_clusters, n_init=1, random_state=search.rng.integers(2**31))
        cluster_of_positive = k_means.fit_predict(points)
        for cluster in np.unique(cluster_of_positive):
            box = _enclose_cluster(sample, cluster_of_positive == cluster, search.max_conditions)
            box = tune_cuts(sample, box, quality)
            boxes.append(prune(sample, box, max_tests=search.max_conditions))
    return refine(rows, max(boxes, key=sample.merit), gain_quality(rows))


def _embed_positives(sample: SearchRows) -> Floats:
    """Returns the positives as points to cluster, in the columns that tell most, each stretched by how much."""
    candidates = sample.grid.all_tests
    best_gains = np.zeros(len(sample.grid.columns))
    np.maximum.at(best_gains, candidates.columns, gain_quality(sample)(*sample.count_each_test(candidates)))
    coordinates = []
    for index in np.argsort(-best_gains, kind="stable")[:_MAX_CLUSTERED_COLUMNS]:
        column_coordinates = _embed_column(sample.grid.columns[index], sample.bins[index, sample.is_positive])
        coordinates.append(column_coordinates * (1 + best_gains[index]) ** _GAIN_POWER)
    return np.hstack(coordinates)


def _embed_column(column: BinnedColumn, bins: BinNumbers) -> Floats:
    """Returns (rows, dimensions): a number's rank and whether it is missing, or indicators of common categories.

    A rank runs from 0 to 1, and an indicator, a mask halved, is 0 or 0.5.
    """
    if column.is_ordered:
        is_missing = bins == column.missing_bin
        ranks = np.where(is_missing, 0.5, bins / column.missing_bin)
        return np.column_stack([ranks, is_missing / 2])
    commonest = np.argsort(-np.bincount(bins), kind="stable")[:_MAX_CLUSTERED_LEVELS]
    is_level = bins[:, None] == commonest
    return np.asarray(is_level / 2)


def _enclose_cluster(sample: SearchRows, is_in_cluster: Flags, max_columns: int) -> Conjunction:
    """Draws a box round a cluster. `is_in_cluster` has an entry for each positive, and those are the first rows.

    In each column it takes the range that holds most of the cluster and the fewest negatives. It keeps the tightest.
    """
    is_used = ~sample.is_positive
    is_used[: len(is_in_cluster)] = is_in_cluster
    cluster_and_negatives = sample.restricted_to(is_used)
    candidates = sample.grid.all_tests
    positives, negatives = cluster_and_negatives.count_each_test(candidates)

    enclosing = np.flatnonzero(positives >= _MIN_CLUSTER_SHARE * cluster_and_negatives.total_positives)
    tightest_first = enclosing[np.argsort(negatives[enclosing], kind="stable")]
    _, first_of_column = np.unique(candidates.columns[tightest_first], return_index=True)
    box: Conjunction = ()
    for index in tightest_first[np.sort(first_of_column)[:max_columns]]:
        box += sample.grid.split_window(candidates.tests[index])
    return box


def _exponential_loss_quality(rows: SearchRows) -> Quality:
    """Returns the quality that rates a box by how low its exponential loss is, inside and outside together.

    At its best score, a region's loss is twice the root of its positives times its negatives.
    """
    all_positives, all_negatives = rows.totals

    def quality(positives: Floats, negatives: Floats) -> Floats:
        loss_inside = np.sqrt(positives * (negatives + 1))
        loss_outside = np.sqrt((all_positives - positives).clip(0) * (all_negatives - negatives).clip(0))
        is_richer_inside = positives * all_negatives > negatives * all_positives
        return np.where(is_richer_inside, -loss_inside - loss_outside, -np.inf)

    return quality
