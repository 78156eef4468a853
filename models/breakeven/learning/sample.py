"""The labelled rows of a table, as arrays, with their weights and folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput, shown
from breakeven.learning.folds import Fold, forward_folds, groups_of, join_duplicates, stratified_folds
from breakeven.learning.inputs import input_count
from breakeven.scorer.encode import feature_of, rows_of
from breakeven.scorer.form import Feature
from breakeven.tables.table import Table
from breakeven.task import Labels, TrainingOptions

_MOST_FITTED_ROWS = 200_000
_MOST_FITTED_CELLS = 24_000_000


@dataclass(frozen=True)
class Sample:
    """A row's weight is split in two: its class's mean, and the rest.

    Fits use the rest, `weights`. The means only add `class_shift` to the logits, exactly as a prior would, so a
    thinned sample gives the same model whether its user states weights or a prior.
    """

    features: tuple[Feature, ...]
    rows: Floats
    labels: Labels
    weights: Floats
    class_shift: Floats
    groups: Ints
    folds: list[Fold]
    seed: int

    @classmethod
    def of(cls, table: Table, features: tuple[Feature, ...], labels: Labels, options: TrainingOptions) -> Self:
        def column(name: str) -> Floats:
            return rows_of(table, [feature_of(name, table)])[labels.rows].ravel()

        rows, seed = rows_of(table, features), options.seed % 2**64
        if len(labels.rows) < len(rows):
            rows = rows[labels.rows]
        groups = np.arange(len(rows)) if options.group is None else groups_of(column(options.group))
        # The duplicates of a lone category are its values, and there is nothing else to learn from.
        if len(features) > 1 or features[0].type != "category":
            groups = join_duplicates(groups, rows, labels.codes)
        rng = np.random.default_rng(seed)
        # Numbered at random, so that a remainder splits the groups without regard to the order of the file.
        groups = rng.permutation(groups.max() + 1)[groups]
        if options.time is None:
            folds = stratified_folds(groups, labels.codes, rng)
        else:
            folds = forward_folds(groups, labels.codes, _complete(column(options.time), options.time, labels), rng)
        means = np.bincount(labels.codes, labels.weights) / np.bincount(labels.codes)
        # Rounded, so that equal weights come to exactly 1.
        weights = np.maximum((labels.weights / means[labels.codes]).round(9), 1e-9)
        return cls(features, rows, labels, weights, np.log(means / means[0]), groups, folds, seed)

    @property
    def codes(self) -> Ints:
        return self.labels.codes

    @property
    def classes(self) -> int:
        return len(self.labels.classes)

    def thinned(self) -> Flags:
        """The rows to fit members on: all, or in a large table a random part of its largest classes."""
        counts = np.bincount(self.codes)
        room = max(min(_MOST_FITTED_ROWS, _MOST_FITTED_CELLS // input_count(self.features)), 1000 * self.classes)
        chance = np.ones(self.classes)
        for done, label in enumerate(np.argsort(counts, kind="stable")):
            share = min(counts[label], room // (self.classes - done))
            chance[label], room = share / counts[label], room - share
        return np.random.default_rng([self.seed, 1]).random(len(self.codes)) < chance[self.codes]


def _complete(times: Floats, name: str, labels: Labels) -> Floats:
    if len(missing := labels.rows[np.isnan(times)]):
        raise InvalidInput(
            "missing_time",
            f"The time {shown(name)} is missing in {len(missing):,} labelled rows, first in row {missing[0] + 1}. "
            "Fill them in or remove them.",
            at="/time",
        )
    return times
