"""Finds numbers that XGBoost may have been told to take as missing. Its file does not keep that parameter.

A sparse matrix has the effect of `missing=0`.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.form import Model
from breakeven.model.importing.binding import BoundFeature
from breakeven.model.importing.conversion import convert_model, library_margins
from breakeven.model.importing.foreign import ForeignModel, ForeignTree
from breakeven.model.importing.label_fit import LabelledRows
from breakeven.model.importing.samples import numbers_in
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table

_USUAL_SENTINEL = re.compile(r"-1|-9+|99+")
# Among many different values, one that is this many times as common as any other stands out.
_MANY_VALUES = 20
_SPIKE_RATIO = 5
# The labels are asked about at most this many numbers, each of which has this many rows of a column.
_MAX_COMMON_VALUES = 50
_MIN_COMMON_ROWS = 20
# A branch that would have had this many rows of the dataset is not empty by chance.
_MIN_EXPECTED_ROWS = 30
# A feature's thresholds are training values, and not the midpoints of `tree_method="exact"`, if this many are values
# of the dataset, and this share of them.
_MIN_THRESHOLDS_AT_VALUES = 3
_MIN_SHARE_AT_VALUES = 0.9


def ask_about_sentinels(
    foreign: ForeignModel,
    features: Sequence[BoundFeature],
    table: Table,
    model: Model,
    rows: Floats,
    labelled: LabelledRows,
) -> InvalidInput | None:
    """The error that asks for `missing`, if a number is suspect, may have been a sentinel, and changes scores.

    It is suspect if it looks like one, or if the model predicts the labels better with it missing.
    `model` is converted with no sentinel, and `rows` are the table's, encoded for it.
    """
    values_by_feature = {}
    column_by_suspect: dict[float, str] = {}
    for index, bound in enumerate(features):
        numbers = None if bound.labels else numbers_in(table.columns[bound.feature.name])
        if numbers is not None and len(numbers):
            values, counts = np.unique(numbers.astype(np.float32), return_counts=True)
            values_by_feature[index] = values.astype(np.float64)
            for suspect in _find_suspects(values_by_feature[index], counts.astype(np.float64)):
                column_by_suspect.setdefault(suspect, bound.feature.name)
    column_by_suspect |= _find_suspect_by_labels(model, rows, labelled)

    margins = library_margins(foreign, model, rows)
    changes_by_suspect = {}
    for suspect in column_by_suspect:
        if not _was_a_number(foreign, suspect, values_by_feature, table.rows):
            margins_if_missing = library_margins(foreign, convert_model(foreign, features, [suspect]), rows)
            changed_rows = np.count_nonzero(~np.isclose(margins, margins_if_missing, rtol=0, atol=1e-9).all(axis=1))
            if changed_rows:
                changes_by_suspect[suspect] = int(changed_rows)
    if not changes_by_suspect:
        return None
    # Zeros are in most tables, so another suspect is the likelier sentinel.
    suspect = max(changes_by_suspect, key=lambda value: (value != 0, changes_by_suspect[value]))
    return _missing_required(suspect, column_by_suspect[suspect], changes_by_suspect, table.rows)


def _find_suspects(values: Floats, counts: Floats) -> list[float]:
    """Those of a column's distinct values, which ascend, that look like sentinels."""
    suspects = [0.0] if 0 in values else []
    for position in (0, -1, counts.argmax()):
        if _USUAL_SENTINEL.fullmatch(as_text(values[position])):
            suspects.append(float(values[position]))
    if len(values) > 2:
        is_only_negative = values[0] < 0 <= values[1]
        is_far_below = values[1] - values[0] > values[-1] - values[1]
        is_far_above = values[-1] - values[-2] > values[-2] - values[0]
        if counts[0] > 1 and (is_only_negative or is_far_below):
            suspects.append(float(values[0]))
        if counts[-1] > 1 and is_far_above:
            suspects.append(float(values[-1]))
    if len(values) > _MANY_VALUES and counts.max() > _SPIKE_RATIO * np.sort(counts)[-2]:
        suspects.append(float(values[counts.argmax()]))
    return suspects


def _find_suspect_by_labels(model: Model, rows: Floats, labelled: LabelledRows) -> dict[float, str]:
    """The common number, if there is one, that is better taken as missing, with a column that has it."""
    is_number = np.array([feature.type == "number" for feature in model.features])
    counts: Counter[float] = Counter()
    column_by_value = {}
    for index in np.flatnonzero(is_number).tolist():
        column = rows[:, index]
        values, value_counts = np.unique(column[~np.isnan(column)], return_counts=True)
        is_common = value_counts >= _MIN_COMMON_ROWS
        for value, count in zip(values[is_common].tolist(), value_counts[is_common].tolist(), strict=True):
            counts[value] += count
            column_by_value[value] = model.features[index].name

    def without(sample: Floats, value: float) -> Floats:
        return np.where((sample == value) & is_number, np.nan, sample)

    suspect = labelled.find_better([value for value, _ in counts.most_common(_MAX_COMMON_VALUES)], without)
    return {} if suspect is None else {float(np.float32(suspect)): column_by_value[suspect]}


def _was_a_number(foreign: ForeignModel, suspect: float, values_by_feature: dict[int, Floats], row_count: int) -> bool:
    """Whether the trees show that training took `suspect` as a number. One feature will do: `missing` is for all."""
    for index, values in values_by_feature.items():
        if index in foreign.thresholds and _is_among_cuts(suspect, foreign.thresholds[index], values):
            return True
    for tree in foreign.trees:
        for node in tree.threshold_splits().tolist():
            feature_values = values_by_feature.get(int(tree.feature[node]))
            if feature_values is not None and _has_own_branch(suspect, tree, node, feature_values, row_count):
                return True
    return False


def _is_among_cuts(suspect: float, thresholds: Floats, values: Floats) -> bool:
    """Whether a feature is cut at values that training saw, as XGBoost's histograms are, and `suspect` is one."""
    cuts = np.nextafter(thresholds, np.inf).astype(np.float32)
    cuts_at_values = int(np.isin(cuts, values).sum())
    return suspect in cuts and cuts_at_values >= max(_MIN_THRESHOLDS_AT_VALUES, _MIN_SHARE_AT_VALUES * len(cuts))


def _has_own_branch(suspect: float, tree: ForeignTree, node: int, values: Floats, row_count: int) -> bool:
    """Whether training rows took a branch of this split that neither missing values nor any other value would take."""
    threshold = tree.threshold[node]
    count_going_left = np.searchsorted(values, threshold, side="right")
    if tree.missing_right[node]:
        branch = tree.left[node]
        branch_values = values[:count_going_left]
    else:
        branch = tree.right[node]
        branch_values = values[count_going_left:]
    if len(branch_values) != 1 or branch_values[0] != suspect:
        return False

    # Training may have had other values there that the dataset lacks, unless they would be fractions or many.
    if abs(threshold - suspect) <= 1 and (values == np.floor(values)).all():
        return True
    return tree.cover is not None and bool(row_count * tree.cover[branch] / tree.cover[0] >= _MIN_EXPECTED_ROWS)


def _missing_required(
    suspect: float, column: str, changes_by_suspect: dict[float, int], row_count: int
) -> InvalidInput:
    changed_rows = changes_by_suspect[suspect]
    value = as_text(np.format_float_positional(np.float32(suspect), trim="-"))
    how = f"missing={value} or on a sparse matrix" if suspect == 0 else f"missing={value}"
    cause = (
        f"XGBoost's file does not say which number it took as missing. The dataset has {value}, as in "
        f"{quote(column)}, and {changed_rows:,} of {row_count:,} rows score differently if that is missing."
    )
    if suspect != 0 and 0 in changes_by_suspect:  # or the owner of a sparse matrix would answer "the default"
        cause += f" So do {changes_by_suspect[0]:,} if it was trained on a sparse matrix, which is missing=0."
    return InvalidInput(
        "missing_required",
        cause,
        remedy=f"State ?missing={value} if the model was trained with {how}, and ?missing=nan if with XGBoost's "
        "default on dense data.",
        parts={"option": "missing", "value": value, "column": clip(column), "differing_rows": changed_rows},
        at="/missing",
    )
