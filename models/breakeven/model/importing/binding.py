"""Binds each of a model's features to its column: says how callers' values become the numbers that its trees read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.encode import infer_feature
from breakeven.model.form import Feature
from breakeven.model.importing.categories import categories_by_feature, category_feature
from breakeven.model.importing.foreign import LIGHTGBM, ForeignModel
from breakeven.model.importing.samples import numbers_in, truth_keys
from breakeven.tables.spelling import TRUTH, key_of
from breakeven.tables.table import Table


class BoundFeature(NamedTuple):
    """A feature, and the number that the library is given for each of its categories. A number feature has None.

    `labels` are the categories as the model's file spells them, if it names them.
    """

    feature: Feature
    library_codes: Floats | None = None
    labels: Sequence[object] = ()


def bind_features(
    foreign: ForeignModel, table: Table, names: Sequence[str], category_columns: Sequence[str]
) -> list[BoundFeature]:
    """Binds the model's features to the columns `names`, of which `category_columns` are stated pandas categories."""
    if not names:
        raise ValueError("it has no features")
    named_categories = categories_by_feature(foreign, table, names, category_columns)
    bound_features = []
    for index, name in enumerate(names):
        if index in named_categories:
            bound_features.append(_bind_named_categories(name, named_categories[index]))
        else:
            bound_features.append(_bind_plain_values(foreign, index, table, name))
    return bound_features


def _bind_named_categories(name: str, categories: list[object]) -> BoundFeature:
    feature = category_feature(name, categories)
    if len(set(feature.categories)) < len(categories):
        raise InvalidInput(
            "unsupported_model",
            f"The model has categories of {quote(name)} that differ only in case or outer spaces, which "
            "Breakeven takes as one.",
            remedy="Merge them, and train the model again.",
            parts={"column": clip(name)},
        )
    return BoundFeature(feature, np.arange(len(categories), dtype=np.float64), categories)


def _bind_plain_values(foreign: ForeignModel, index: int, table: Table, name: str) -> BoundFeature:
    """Binds a column that the library was given as it is: numbers, bools or codes."""
    column = table.columns[name]
    is_codes = index in foreign.categorical_features
    if table.type_of(name) == "category":
        no_and_yes = truth_keys(column)
        if no_and_yes:
            truths = np.array([TRUTH[key] for key in no_and_yes], np.float64)
            return BoundFeature(category_feature(name, no_and_yes), truths)

    numbers = numbers_in(column)
    if numbers is None:
        expected = "codes" if is_codes else "numbers"
        raise InvalidInput(
            "unsupported_model",
            f"The model takes {expected} for {quote(name)}, and its file does not say what stands for each value in "
            "the dataset.",
            remedy="Upload the column as the model was given it.",
            parts={"column": clip(name), "expected": expected},
        )

    # A category feature scores an unseen value as missing. LightGBM does that with a code, and XGBoost does not.
    if is_codes and foreign.library == LIGHTGBM:
        keys = {key_of(value) for value in column.drop_nulls().unique()}
        if keys <= {str(int(number)) for number in np.unique(numbers)}:
            keys.update(str(code) for code in foreign.split_codes.get(index, ()))
            categories = tuple(sorted(keys))
            return BoundFeature(Feature(name, "category", categories), np.array(categories, np.float64))
    is_flag = table.type_of(name) == "number" and infer_feature(name, table).flag
    return BoundFeature(Feature(name, "number", flag=is_flag))
