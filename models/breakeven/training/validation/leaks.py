"""Detects target leakage: a feature that gives the label away, as one does that is filled in after the outcome."""

from collections.abc import Collection, Sequence

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import Notice, quote
from breakeven.evaluation.metrics import Ranking
from breakeven.model.form import Feature, record_fields
from breakeven.training.preprocessing.axes import Axis, drop_missing
from breakeven.training.validation.sample import TrainingSample

Sources = Sequence[tuple[Feature, Floats]]  # columns, each with its values in a sample's rows

# A feature is suspect if alone it reaches this AUC, or this recall at this precision.
_SUSPECT_AUC = 0.98
_SUSPECT_RECALL = 0.5
_SUSPECT_PRECISION = 0.98
_MIN_SURE_ROWS = 20

_N_FOLDS = 5
# A number is cut at quantiles of each class: at most this many inner ones, with about this many rows between them.
_MAX_CUTS_PER_CLASS = 20
_ROWS_PER_CUT = 10


def leak_warnings(sample: TrainingSample, derived: Collection[str] = (), sources: Sources = ()) -> list[Notice]:
    """Warns of each feature that alone predicts unseen rows: nearly all of them, or half the positives for sure.

    The features that are `derived` may well do so. In their place it tests the `sources` that they are made of.
    """
    if [field.type for field in record_fields(sample.features)] == ["text"]:
        return []  # where messages are all there is, they are meant to tell
    is_used = sample.draw_fitted_rows()
    codes = sample.codes[is_used]
    is_positive = codes == sample.n_classes - 1
    fold_of_row = sample.groups[is_used] % _N_FOLDS
    # These weights undo the subsampling.
    weights = (np.bincount(sample.codes) / np.bincount(codes))[codes]

    warnings = {}  # by name, since a text may be several features
    for feature, values in (*zip(sample.features, sample.rows.T, strict=True), *sources):
        if feature.name in derived:
            continue
        bins = _bin_feature(feature, values[is_used], is_positive)
        ranking = Ranking.from_scores(_out_of_fold_rates(bins, is_positive, fold_of_row), is_positive, weights)
        auc = ranking.auc()
        sure_recall = ranking.recall[ranking.precision >= _SUSPECT_PRECISION].max()
        if auc >= _SUSPECT_AUC or sure_recall >= _SUSPECT_RECALL:
            warnings[feature.name] = _describe_leak(feature.name, auc, sure_recall)
    return list(warnings.values())


def presence_gives_away(is_present: Flags, is_positive: Flags) -> bool:
    """Whether nearly only positives have a value, as of a case's number, or nearly only they lack one."""
    sides = (is_positive[is_present], is_positive[~is_present])
    return any(len(side) >= _MIN_SURE_ROWS and side.mean() >= _SUSPECT_PRECISION for side in sides)


def _describe_leak(name: str, auc: float, sure_recall: float) -> Notice:
    finding = f"has an AUC of {auc:.3f}"
    if sure_recall >= _SUSPECT_RECALL:
        finding += f", and picks out {sure_recall:.0%} of the positives almost without a mistake"
    return Notice(
        "possible_leak",
        f"POSSIBLE LEAK: the column {quote(name)} gives the target away. Alone it {finding}.",
        remedy="If it is not known at the moment of deciding, these metrics are false and the model will fail in "
        f'use: train again with "ignore": [{quote(name)}].',
        parts={"column": name, "auc": float(auc)},
    )


def _bin_feature(feature: Feature, values: Floats, is_positive: Flags) -> Ints:
    """Returns each row's bin: its category, or the range that its number lies in. Missing has a bin of its own."""
    if feature.type == "category":
        axis = Axis(0, len(feature.categories))
    else:
        cuts = _class_quantiles(values, is_positive)
        axis = Axis(0, len(cuts), cuts)
    return axis.locate(values[:, None]).points


def _class_quantiles(values: Floats, is_positive: Flags) -> Floats:
    """Returns 0 and the quantiles of each class, in order, so that a rare class has bins of its own."""
    cuts = []
    for is_in_class in (is_positive, ~is_positive):
        class_values = drop_missing(values[is_in_class])
        if len(class_values):
            n_inner_cuts = min(_MAX_CUTS_PER_CLASS, len(class_values) // _ROWS_PER_CUT)
            cuts.append(np.quantile(class_values, np.linspace(0, 1, n_inner_cuts + 2), method="nearest"))
    return np.unique(np.concatenate([*cuts, [0.0]]))


def _out_of_fold_rates(bins: Ints, is_positive: Flags, fold_of_row: Ints) -> Floats:
    """Returns the positive rate of each row's bin in the other folds, smoothed by one row at the overall rate."""
    bin_and_fold = bins * _N_FOLDS + fold_of_row

    def sum_in_other_folds(values: Floats) -> Floats:
        return np.asarray(np.bincount(bins, values)[bins] - np.bincount(bin_and_fold, values)[bin_and_fold])

    positives = sum_in_other_folds(is_positive.astype(np.float64))
    rows = sum_in_other_folds(np.ones(len(bins)))
    return np.asarray((positives + is_positive.mean()) / (rows + 1))
