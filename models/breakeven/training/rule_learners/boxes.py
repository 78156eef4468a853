"""Fast Boxes (Goh and Rudin 2014): draw boxes round clusters of positives, then place each wall on its own.

A wall goes where the exponential loss is least, among the rows within the other walls. The paper's walls only
move outwards. These move both ways and may go, since one stray positive would otherwise stretch a box for good.
"""

import numpy as np
from sklearn.cluster import KMeans

from breakeven._base.arrays import Flags, Floats
from breakeven.training.rule_learners.covering import (
    Draft,
    Quality,
    Search,
    by_gain,
    covering,
    polished,
    pruned,
    tidied,
)
from breakeven.training.rule_learners.grid import Tests
from breakeven.training.rule_learners.rows import SearchRows

_POSITIVES, _NEGATIVES = 2000, 12_000
_CLUSTERED_COLUMNS = 10
_LEVELS = 8
_HELD_SHARE = 0.8


def fast_boxes(rows: SearchRows, search: Search, *, clusters: int) -> list[Draft]:
    """Each box is the best of those from 1, 2, 4 and so on up to `clusters` clusters of the positives left."""

    def best_box(own: SearchRows) -> Tests:
        some = own.sampled(search.rng, positives=_POSITIVES, negatives=_NEGATIVES)
        points, loss = _points(some), _by_exponential_loss(some)
        boxes = []
        for count in sorted({min(2**power, clusters, len(np.unique(points, axis=0))) for power in range(7)}):
            labels = KMeans(count, n_init=1, random_state=search.rng.integers(2**31)).fit_predict(points)
            for label in np.unique(labels):
                walls = polished(some, _box(some, labels == label, search.max_conditions), loss)
                boxes.append(pruned(some, walls, most=search.max_conditions))
        return tidied(own, max(boxes, key=some.merit), by_gain(own))

    return [Draft(tests) for tests in covering(rows, search, best_box, tries=2)]


def _points(rows: SearchRows) -> Floats:
    """The positives, by their ranks and categories in the columns that tell most, each stretched by how much."""
    menu = rows.grid.wide_menu
    promise = np.zeros(len(rows.codes))
    np.maximum.at(promise, menu.column, by_gain(rows)(*rows.counts(menu)))
    parts = []
    for place in np.argsort(-promise, kind="stable")[:_CLUSTERED_COLUMNS]:
        column, codes = rows.grid.columns[place], rows.codes[place, rows.is_positive]
        if column.cuts is None:
            commonest = np.argsort(-np.bincount(codes), kind="stable")[:_LEVELS]
            part = (codes[:, None] == commonest) / 2
        else:
            is_missing = codes == column.missing_bin
            part = np.column_stack([np.where(is_missing, 0.5, codes / column.missing_bin), is_missing / 2])
        parts.append(part * (1 + promise[place]) ** 0.25)
    return np.hstack(parts)


def _box(rows: SearchRows, cluster: Flags, most: int) -> Tests:
    """In each column, the range that holds most of the cluster and fewest negatives; the tightest of those."""
    is_member = np.pad(cluster, (0, len(rows.mask) - len(cluster)))
    own, menu = rows.among(is_member | ~rows.is_positive), rows.grid.wide_menu
    positives, negatives = own.counts(menu)
    holding = np.flatnonzero(positives >= _HELD_SHARE * own.totals[0])
    tightest = holding[np.argsort(negatives[holding], kind="stable")]
    firsts = np.sort(np.unique(menu.column[tightest], return_index=True)[1])[:most]
    return tuple(side for place in tightest[firsts] for side in rows.grid.sides(menu.tests[place]))


def _by_exponential_loss(rows: SearchRows) -> Quality:
    """At its best score, a region's loss is twice the root of its positives times its negatives."""
    all_positives, all_negatives = rows.totals

    def quality(positives: Floats, negatives: Floats) -> Floats:
        outside = (all_positives - positives).clip(0) * (all_negatives - negatives).clip(0)
        is_richer = positives * all_negatives > negatives * all_positives
        return np.where(is_richer, -np.sqrt(positives * (negatives + 1)) - np.sqrt(outside), -np.inf)

    return quality
