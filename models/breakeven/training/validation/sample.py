"""The labelled rows of a table as arrays, with their weights, groups and folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.fitted import Validation, class_shares
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import LabelledRows, estimate_input_count
from breakeven.training.validation.folds import (
    Fold,
    add_chosen_rows,
    forward_folds,
    join_duplicates,
    number_groups,
    stratified_folds,
)

# A larger table is subsampled before base learners are fitted. A cell is one input of one row.
_MAX_FITTED_ROWS = 200_000
_MAX_FITTED_CELLS = 24_000_000
_MIN_FITTED_ROWS_PER_CLASS = 1000

_WEIGHT_DECIMALS = 9
_MIN_WEIGHT = 1e-9


@dataclass(frozen=True)
class TrainingSample:
    """Everything that a fit reads, with one entry for each labelled row.

    A row's stated weight is split in two: the mean weight of its class, and its own weight relative to that mean.
    Fits use only the relative `weights`. The means add `class_shift` to the logits afterwards, exactly as a prior
    would. So a downsampled table gives the same model whether its user states weights or a prior.

    Rows that were picked for labelling are never held out, and do not count in the means.
    """

    features: tuple[Feature, ...]
    rows: Floats  # (rows, features)
    labels: Labels
    weights: Floats
    class_shift: Floats  # for each class, the log of its mean weight over the first class's
    groups: Ints  # rows of one group are held out together
    folds: list[Fold]
    seed: int
    validation: Validation
    entities: Ints  # like `groups`, but under the scheme `time` an entity's rows lie in several folds
    times: Floats | None = None  # seconds, unless the time is a plain number; None unless the folds run forward
    delay: float = 0.0  # how long after its row a label is known, in the unit of `times`

    @classmethod
    def from_table(cls, table: Table, features: tuple[Feature, ...], labels: Labels, options: TrainingOptions) -> Self:
        """Encodes the table's labelled rows, and splits them into folds."""
        rows = encode_dataset(table, features)
        if len(labels.rows) < len(rows):
            rows = rows[labels.rows]
        seed = options.seed % 2**64
        rng = np.random.default_rng(seed)

        groups = np.arange(len(rows))
        if options.group is not None:
            groups = number_groups(_read_column(table, options.group, labels))
        # The duplicates of a lone category are its values, and there is nothing else to learn from.
        if len(features) > 1 or features[0].type != "category":
            groups = join_duplicates(groups, rows, labels.codes)
        # Numbered at random, so that `groups % n` splits them without regard to the order of the file.
        groups = rng.permutation(groups.max() + 1)[groups]

        times = None
        if options.time is not None:
            times = _read_times(table, options.time, labels)
        folds = _split_into_folds(labels, groups, times, rng)
        weights, class_shift = _split_weights(labels, options)
        validation = Validation.as_stated(options.time, options.group)
        return cls(features, rows, labels, weights, class_shift, groups, folds, seed, validation, groups, times)

    def labelled_rows(self, selection: Flags | Ints, target: int) -> LabelledRows:
        """Returns some of the rows, labelled for the class `target` against the rest."""
        every_row = LabelledRows(self.rows, self.codes == target, self.weights, self.groups, self.times, self.delay)
        selected = every_row.take(selection)
        return replace(selected, rows=np.asfortranarray(selected.rows))

    @property
    def codes(self) -> Ints:
        """Each row's class, as an index in `labels.classes`."""
        return self.labels.codes

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.labels.classes)

    def chosen_shift(self, is_training: Flags, target: int) -> float:
        """Returns how far the chosen rows raise the log-odds of the class `target` among the marked rows.

        They are picked by their features, so they change the mix and not the chance that a given row has the class.
        A score that counts from the log-odds of all the marked rows needs this added.
        """
        if len(self.labels.chosen) == 0:
            return 0.0

        def log_odds(mask: Flags) -> float:
            is_target = self.codes[mask] == target
            rest_weight, target_weight = np.bincount(is_target, self.weights[mask], minlength=2).clip(_MIN_WEIGHT)
            return float(np.log(target_weight / rest_weight))

        return log_odds(is_training) - log_odds(is_training & ~self.labels.is_chosen)

    def draw_fitted_rows(self) -> Flags:
        """Marks the rows to fit base learners on: all, or in a large table a random part of its largest classes.

        Every call marks the same rows.
        """
        counts = np.bincount(self.codes)
        row_budget = min(_MAX_FITTED_ROWS, _MAX_FITTED_CELLS // estimate_input_count(self.features))
        row_budget = max(row_budget, _MIN_FITTED_ROWS_PER_CLASS * self.n_classes)
        keep_chance = np.ones(self.n_classes)
        # From the rarest class on, each may have an equal part of what the earlier ones have left.
        for classes_done, code in enumerate(np.argsort(counts, kind="stable")):
            kept_rows = min(counts[code], row_budget // (self.n_classes - classes_done))
            keep_chance[code] = kept_rows / counts[code]
            row_budget -= kept_rows
        rng = np.random.default_rng([self.seed, 1])
        return rng.random(len(self.codes)) < keep_chance[self.codes]


def _read_column(table: Table, name: str, labels: Labels) -> Floats:
    """Returns a column's values in the labelled rows, encoded as a feature's would be."""
    return encode_dataset(table, [infer_feature(name, table)])[labels.rows].ravel()


def _read_times(table: Table, name: str, labels: Labels) -> Floats:
    times = _read_column(table, name, labels)
    missing_rows = labels.rows[np.isnan(times)]
    if len(missing_rows):
        first_row = int(missing_rows[0]) + 1
        raise InvalidInput(
            "missing_time",
            f"The time {quote(name)} is missing in {len(missing_rows):,} labelled rows, first in row {first_row}.",
            remedy="Fill them in or remove them.",
            parts={"column": clip(name), "count": len(missing_rows), "row": first_row},
            at="/time",
        )
    return times


def _split_into_folds(labels: Labels, groups: Ints, times: Floats | None, rng: Generator) -> list[Fold]:
    """Splits the natural rows, by time if there is one, and then adds the chosen rows where they may be trained on."""
    is_chosen = labels.is_chosen
    is_natural = ~is_chosen
    _, natural_groups = np.unique(groups[is_natural], return_inverse=True)
    natural_codes = labels.codes[is_natural]
    if times is None:
        folds = stratified_folds(natural_groups, natural_codes, rng)
    else:
        folds = forward_folds(natural_groups, natural_codes, times[is_natural], rng)
    if is_chosen.any():
        return add_chosen_rows(folds, is_chosen, groups, times)
    return folds


def _split_weights(labels: Labels, options: TrainingOptions) -> tuple[Floats, Floats]:
    """Returns each row's weight relative to its class's mean, and the shift of the logits that the means amount to."""
    natural = labels.without_chosen()
    class_means = np.bincount(natural.codes, natural.weights) / np.bincount(natural.codes)
    weights = labels.weights / class_means[labels.codes]
    is_chosen = labels.is_chosen
    if is_chosen.any():
        weights[is_chosen] = _chosen_row_weights(natural, options)[labels.codes[is_chosen]]
    # Rounded, so that equal weights come to exactly 1.
    weights = np.maximum(weights.round(_WEIGHT_DECIMALS), _MIN_WEIGHT)
    return weights, np.log(class_means / class_means[0])


def _chosen_row_weights(natural: Labels, options: TrainingOptions) -> Floats:
    """Returns the weight of a chosen row of each class.

    Chosen rows come from the real mix, so they are weighted down as the natural rows were downsampled.
    """
    real_shares = class_shares(natural.codes, natural.weights, len(natural.classes))
    if options.prior is not None:
        real_shares = class_priors(options.prior, natural.classes, real_shares)
    sampling_rates = np.bincount(natural.codes) / real_shares
    return np.asarray(sampling_rates / sampling_rates.max())
