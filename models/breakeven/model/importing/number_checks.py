"""Checks that an upload's way of reading numbers has left them as the model's library was given them."""

from collections.abc import Collection

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip, quote, quote_all
from breakeven.model.form import Model
from breakeven.model.importing.foreign import ForeignModel
from breakeven.model.importing.options import REALLY_MISSING
from breakeven.model.scorer import Scorer
from breakeven.tables.notation import PERCENT, PLAIN, missing_numbers
from breakeven.tables.spelling import as_text, key_of


def ask_about_dropped_numbers(
    foreign: ForeignModel, model: Model, rows: Floats, stated_columns: Collection[str]
) -> InvalidInput | None:
    """The error for a number that the upload took as missing, if training may have seen it and it changes scores.

    `stated_columns` are those of `empty_cells`.
    """
    stated_keys = {key_of(name) for name in stated_columns}
    scorer = Scorer(model)
    sentinel_by_column = {}
    for index, feature in enumerate(model.features):
        if feature.type != "number" or key_of(feature.name) in stated_keys:
            continue
        training_range = foreign.training_ranges.get(index)
        for sentinel in missing_numbers((feature.notation or PLAIN).missing):
            may_be_known = training_range is None or training_range.low <= sentinel <= training_range.high
            if may_be_known and np.isfinite(sentinel) and filling_changes_scores(scorer, rows, index, sentinel):
                sentinel_by_column[feature.name] = as_text(sentinel)
    if not sentinel_by_column:
        return None

    value = next(iter(sentinel_by_column.values()))
    pairs = ",".join(f"{name}:{REALLY_MISSING}" for name in sentinel_by_column)
    return InvalidInput(
        "number_read_as_missing",
        f"The dataset was uploaded with {value} as a missing value, and the model scores that number otherwise in "
        f"{quote_all(sentinel_by_column)}.",
        remedy=f"State ?empty_cells={pairs} if it was missing in training too. If the model was given it as a number, "
        "upload the dataset under another name, with it as a number.",
        parts={"option": "empty_cells", "value": value, "empty_cells": pairs},
        at="/empty_cells",
    )


def ask_about_percentages(foreign: ForeignModel, model: Model, rows: Floats) -> InvalidInput | None:
    """The error for a column of percentages, which are read as fractions, whose thresholds are in percent."""
    for index, thresholds in foreign.thresholds.items():
        feature = model.features[index]
        fractions = rows[:, index][~np.isnan(rows[:, index])]
        if feature.type != "number" or (feature.notation or PLAIN).unit != PERCENT or len(fractions) == 0:
            continue
        if _count_among(thresholds, 100 * fractions) > _count_among(thresholds, fractions):
            return InvalidInput(
                "percent_differs",
                f"{quote(feature.name)} has percentages, and 7.5% is read as 0.075. The model's thresholds show that "
                "it was given 7.5.",
                remedy="Upload the column without its % signs, and send it so at scoring.",
                parts={"column": clip(feature.name)},
                at="/dataset",
            )
    return None


def filling_changes_scores(scorer: Scorer, rows: Floats, feature_index: int, value: float) -> bool:
    """Whether some row that lacks a feature scores otherwise with this encoded value for it."""
    empty_rows = rows[np.isnan(rows[:, feature_index])]
    filled_rows = empty_rows.copy()
    filled_rows[:, feature_index] = value
    return not np.array_equal(scorer.logits(empty_rows), scorer.logits(filled_rows))


def _count_among(thresholds: Floats, values: Floats) -> int:
    """How many of the thresholds part some of the values from the others."""
    return int(np.count_nonzero((thresholds >= values.min()) & (thresholds < values.max())))
