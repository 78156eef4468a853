"""Checks that a dataset's categories reach the model as they would reach its library."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, quote, quote_all
from breakeven.model.form import Model
from breakeven.model.importing.binding import BoundFeature
from breakeven.model.importing.foreign import ForeignModel
from breakeven.model.importing.number_checks import filling_changes_scores
from breakeven.model.importing.options import REALLY_MISSING
from breakeven.model.scorer import Scorer
from breakeven.model.values import UNSEEN
from breakeven.tables.missing import MISSING_WORDS, NO_NUMBER_WORDS
from breakeven.tables.notation import PLAIN
from breakeven.tables.numbers import read_number
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table, column_named

# A number that is spelt the same after it has been read as one.
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{0,3}[1-9])?")


def fill_empty_cells(table: Table, features: Sequence[BoundFeature], empty_cells: Mapping[str, str]) -> Table:
    """The table with the stated category in place of the missing values of each of these columns."""
    bound_by_name = {bound.feature.name: bound for bound in features}
    columns = dict(table.columns)
    for stated_name, category in empty_cells.items():
        name = column_named(stated_name, bound_by_name, at="/empty_cells")
        if category == REALLY_MISSING:
            continue
        bound = bound_by_name[name]
        if key_of(category) not in bound.feature.categories:
            raise InvalidInput(
                "unknown_category",
                f"The model has no category {quote(category)} of {quote(name)}.",
                parts={"column": clip(name), "value": clip(category)},
                at="/empty_cells",
            )
        columns[name] = columns[name].cast(pl.String).fill_null(category)
    return replace(table, columns=columns)


def check_unseen_categories(
    foreign: ForeignModel, features: Sequence[BoundFeature], table: Table, rows: Floats
) -> list[Notice]:
    """Warns of values that the model has no category for. Raises InvalidInput if they seem to be spelt otherwise."""
    warnings = []
    for index, bound in enumerate(features):
        if not bound.labels or not foreign.splits_on(index):
            continue
        name = bound.feature.name
        is_text = table.type_of(name) == "category"
        if not is_text and _has_labels_that_read_alike(bound):
            raise _unmatched_categories(bound, "numbers, which do not tell them apart", loses_spelling=True)
        is_unseen = rows[:, index] == UNSEEN
        if not is_unseen.any():
            continue
        example = as_text(table.columns[name][int(is_unseen.argmax())])
        is_all_unseen = not (rows[:, index] >= 0).any()
        loses_spelling = not is_text and _has_labels_that_need_text(bound, rows[:, index])
        if is_all_unseen or loses_spelling:
            raise _unmatched_categories(bound, quote(example), loses_spelling=loses_spelling)
        count = int(is_unseen.sum())
        warnings.append(
            Notice(
                "unseen_categories",
                f"{count:,} rows have a value of {quote(name)} that the model has no category for, such as "
                f"{quote(example)}. They score as missing.",
                parts={"rows": count, "column": clip(name), "value": clip(example)},
            )
        )
    return warnings


def ask_about_empty_cells(
    features: Sequence[BoundFeature], table: Table, model: Model, rows: Floats, stated_columns: Collection[str]
) -> InvalidInput | None:
    """The error that asks for `empty_cells`, if reading may have made a category missing, and that changes scores."""
    stated_keys = {key_of(name) for name in stated_columns}
    scorer = Scorer(model)
    for index, bound in enumerate(features):
        name = bound.feature.name
        if key_of(name) in stated_keys:
            continue
        usual_words = MISSING_WORDS if table.type_of(name) == "category" else NO_NUMBER_WORDS
        missing_keys = {*usual_words, *map(key_of, table.notations.get(name, PLAIN).missing)}
        codes = rows[:, index]
        for code, key in enumerate(bound.feature.categories):
            if key in missing_keys and code not in codes and filling_changes_scores(scorer, rows, index, code):
                category = as_text(bound.labels[code]) if bound.labels else key
                return _empty_cells_required(name, category, int(np.isnan(codes).sum()))
    return None


def ask_about_codes(foreign: ForeignModel, features: Sequence[BoundFeature], rows: Floats) -> InvalidInput | None:
    """The error for a column that does not seem to hold the codes that the model was given, if there is one.

    Whole numbers that were a pandas category were given as their positions, which start at 0.
    """
    for index, split_codes in foreign.split_codes.items():
        bound = features[index]
        values = rows[:, index][~np.isnan(rows[:, index])]
        if bound.labels or len(values) == 0:
            continue
        if bound.library_codes is not None:
            values = bound.library_codes[values.astype(np.int64)]
        is_never_named = not np.isin(np.floor(values), list(split_codes)).any()
        if is_never_named or (foreign.drops_categories and values.min() > 0):
            name = bound.feature.name
            return InvalidInput(
                "codes_required",
                f"The model takes codes for {quote(name)}, such as {quote_all(sorted(split_codes), most=4)}, and its "
                f"file does not say what they stand for. The dataset has {as_text(values.min())} to "
                f"{as_text(values.max())}.",
                remedy="Upload the column as the model was given it, which for a pandas category is its .cat.codes. "
                "If it is so already, name a column of the model's own predictions with ?predictions=.",
                parts={"column": clip(name), "option": "predictions"},
                at="/dataset",
            )
    return None


def _has_labels_that_read_alike(bound: BoundFeature) -> bool:
    """Whether two categories are the same number, as the versions `1.1` and `1.10` are."""
    readings = [read_number(key, ".") for key in bound.feature.categories]
    numbers = [number for number in readings if number is not None]
    return len(set(numbers)) < len(numbers)


def _has_labels_that_need_text(bound: BoundFeature, codes: Floats) -> bool:
    """Whether a category that no row has would be spelt otherwise in a column of numbers or times, as `1.50` would."""
    found_codes = set(np.unique(codes).tolist())
    absent_keys = [key for code, key in enumerate(bound.feature.categories) if code not in found_codes]
    return any(re.search("[0-9]", key) and not _PLAIN_NUMBER.fullmatch(key) for key in absent_keys)


def _unmatched_categories(bound: BoundFeature, found: str, *, loses_spelling: bool) -> InvalidInput:
    name = bound.feature.name
    parts = {"column": clip(name)}
    remedy = "Upload the column with the model's own categories, and not their codes or other spellings."
    if loses_spelling:
        remedy = f"Upload the dataset with ?types={name}:category, and with the column spelt as the model has it."
        parts["option"] = "types"
    return InvalidInput(
        "unmatched_categories",
        f"The model's categories of {quote(name)} are {quote_all(bound.labels, most=6)}, and the dataset has {found}.",
        remedy=remedy,
        parts=parts,
        at="/dataset",
    )


def _empty_cells_required(name: str, category: str, row_count: int) -> InvalidInput:
    return InvalidInput(
        "empty_cells_required",
        f"The model has the category {quote(category)} of {quote(name)}, and that is read as a missing value at "
        f"upload. The dataset has {row_count:,} missing values there, which score differently if they are that "
        "category.",
        remedy=f"State ?empty_cells={name}:{category} if they all are, and ?empty_cells={name}:{REALLY_MISSING} if "
        "none is. If some are, upload the dataset without the rows of the others.",
        parts={"option": "empty_cells", "column": clip(name), "value": clip(category), "rows": row_count},
        at="/empty_cells",
    )
