"""The labelled rows of a table, as arrays, with their weights and folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, quote
from breakeven.model.encode import feature_of, rows_of
from breakeven.model.fitted import class_shares
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.folds import Fold, forward_folds, groups_of, join_duplicates, stratified_folds, with_chosen
from breakeven.training.inputs import input_count
from breakeven.training.options import Labels, TrainingOptions

_MOST_FITTED_ROWS = 200_000
_MOST_FITTED_CELLS = 24_000_000


@dataclass(frozen=True)
class TrainingSample:
    """A row's weight is split in two: its class's mean, and the rest.

    Fits use the rest, `weights`. The means only add `class_shift` to the logits, exactly as a prior would, so a
    thinned sample gives the same model whether its user states weights or a prior.

    Rows that were picked for labelling are in no fold's `held`, and do not count in the means.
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
        times = None if options.time is None else _complete(column(options.time), options.time, labels)
        is_chosen = labels.is_chosen
        natural, codes = np.unique(groups[~is_chosen], return_inverse=True)[1], labels.codes[~is_chosen]
        if times is None:
            folds = stratified_folds(natural, codes, rng)
        else:
            folds = forward_folds(natural, codes, times[~is_chosen], rng)
        means = np.bincount(codes, labels.weights[~is_chosen]) / np.bincount(codes)
        weights = labels.weights / means[labels.codes]
        if is_chosen.any():
            folds = with_chosen(folds, is_chosen, groups, times)
            weights[is_chosen] = _chosen_weights(labels, options)[labels.codes[is_chosen]]
        # Rounded, so that equal weights come to exactly 1.
        weights = np.maximum(weights.round(9), 1e-9)
        return cls(features, rows, labels, weights, np.log(means / means[0]), groups, folds, seed)

    @property
    def codes(self) -> Ints:
        return self.labels.codes

    @property
    def classes(self) -> int:
        return len(self.labels.classes)

    def tilt(self, train: Flags, target: int) -> float:
        """How far chosen rows raise the log-odds of a class among `train`.

        They are picked by their features, so they change the mix and not the chance that a given row has the class.
        A score that is measured from the log-odds of all of `train` needs this added.
        """

        def log_odds(rows: Flags) -> float:
            totals = np.bincount(self.codes[rows] == target, self.weights[rows], 2).clip(1e-9)
            return float(np.log(totals[1] / totals[0]))

        return log_odds(train) - log_odds(train & ~self.labels.is_chosen) if len(self.labels.chosen) else 0.0

    def thinned(self) -> Flags:
        """The rows to fit members on: all, or in a large table a random part of its largest classes."""
        counts = np.bincount(self.codes)
        room = max(min(_MOST_FITTED_ROWS, _MOST_FITTED_CELLS // input_count(self.features)), 1000 * self.classes)
        chance = np.ones(self.classes)
        for done, label in enumerate(np.argsort(counts, kind="stable")):
            share = min(counts[label], room // (self.classes - done))
            chance[label], room = share / counts[label], room - share
        return np.random.default_rng([self.seed, 1]).random(len(self.codes)) < chance[self.codes]


def _chosen_weights(labels: Labels, options: TrainingOptions) -> Floats:
    """By class. Chosen rows come from the real mix, so they are thinned as the natural rows were."""
    codes, weights = labels.codes[~labels.is_chosen], labels.weights[~labels.is_chosen]
    real = class_shares(codes, weights, len(labels.classes))
    if options.prior is not None:
        real = class_priors(options.prior, labels.classes, real)
    kept = np.bincount(codes) / real
    return np.asarray(kept / kept.max())


def _complete(times: Floats, name: str, labels: Labels) -> Floats:
    if len(missing := labels.rows[np.isnan(times)]):
        raise InvalidInput(
            "missing_time",
            f"The time {quote(name)} is missing in {len(missing):,} labelled rows, first in row {missing[0] + 1}. "
            "Fill them in or remove them.",
            at="/time",
        )
    return times
