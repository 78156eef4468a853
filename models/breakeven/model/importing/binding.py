"""Binds another library's model to the columns of a dataset, which gives a `Model`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip, clip_all, quote, quote_all
from breakeven.model.encode import infer_feature
from breakeven.model.form import Column, Feature, Layer, LookupColumn, Model, TreeNodes, Trees, ValueColumn
from breakeven.model.importing.foreign import CategorySplit, ForeignModel, ForeignTree
from breakeven.tables.spelling import TRUTH, is_truth_pair, key_of
from breakeven.tables.table import Table

_BETWEEN_LEFT_AND_RIGHT = 0.5  # the column of a category split is 0 for left and 1 for right


class _BoundFeature(NamedTuple):
    """A feature, and the library's code for each of its categories. A number has None."""

    feature: Feature
    library_codes: Floats | None


def bind_model(foreign: ForeignModel, table: Table, candidates: Sequence[str]) -> Model:
    """Builds the stored form of a foreign model.

    `candidates` are the columns of `table` that it may read. A model with no feature names takes them in order.
    """
    names = _match_column_names(foreign, candidates)
    categories_by_feature = _assign_categories(foreign, table, names)
    bound_features = tuple(
        _bind_feature(foreign, table, name, index, categories_by_feature.get(index)) for index, name in enumerate(names)
    )
    if not bound_features:
        raise ValueError("it has no features")
    converter = _TreeConverter(bound_features)
    trees = Trees.from_nodes([converter.convert(tree) for tree in foreign.trees])
    return Model(
        features=tuple(bound.feature for bound in bound_features),
        columns=tuple(converter.columns),
        members=(trees,),
        stack=Layer(np.array([[foreign.scale]]), np.array([foreign.bias])),
    )


class _TreeConverter:
    """Converts foreign trees, and collects the `columns` that they read.

    The first columns are the features, as the library saw them. Then comes one for each distinct category split.
    """

    def __init__(self, features: Sequence[_BoundFeature]) -> None:
        self._features = features
        self._split_columns: dict[tuple[int, CategorySplit], int] = {}
        self.columns: list[Column] = []
        for index, bound in enumerate(features):
            if bound.library_codes is None:
                self.columns.append(ValueColumn(index))
            else:
                self.columns.append(LookupColumn(index, np.append(bound.library_codes, np.nan)))

    def convert(self, tree: ForeignTree) -> TreeNodes:
        column = tree.feature.copy()
        low = tree.threshold.copy()
        for node, split in tree.category_splits.items():
            column[node] = self._column_for(int(tree.feature[node]), split)
            low[node] = _BETWEEN_LEFT_AND_RIGHT
        high = np.full(len(low), np.inf)
        return TreeNodes(tree.left, tree.right, column, low, high, tree.missing_right, tree.value)

    def _column_for(self, feature_index: int, split: CategorySplit) -> int:
        """The index of the column that says which way each category goes, which is added on first use."""
        if (feature_index, split) not in self._split_columns:
            # A damaged file may have such a split on a number, whose codes are None. `check_model` refuses the result.
            library_codes = np.asarray(self._features[feature_index].library_codes)
            goes_right = np.isin(library_codes, list(split.codes)) == split.codes_go_right
            self._split_columns[feature_index, split] = len(self.columns)
            self.columns.append(LookupColumn(feature_index, np.append(goes_right, np.nan)))
        return self._split_columns[feature_index, split]


def _match_column_names(foreign: ForeignModel, candidates: Sequence[str]) -> list[str]:
    """The dataset's column for each of the model's features."""
    if foreign.feature_names is None:
        if len(candidates) != foreign.feature_count:
            raise InvalidInput(
                "features_required",
                f"The model has {foreign.feature_count} features with no names, and there are {len(candidates)} "
                "columns to choose from.",
                remedy="List its features in the order of its training, as ?features=a,b,c.",
                parts={"feature_count": foreign.feature_count, "column_count": len(candidates), "option": "features"},
                at="/features",
            )
        return list(candidates)

    # LightGBM writes a space in a name as an underscore. A column that matches as it stands takes precedence.
    column_by_key = {key_of(name).replace(" ", "_"): name for name in candidates}
    column_by_key |= {key_of(name): name for name in candidates}
    absent = [name for name in foreign.feature_names if key_of(name) not in column_by_key]
    if absent:
        raise InvalidInput(
            "absent_feature",
            f"The model reads {quote_all(absent)}, which the dataset lacks. Its columns are {quote_all(candidates)}.",
            parts={"columns": clip_all(absent), "other_columns": clip_all(candidates)},
            at="/dataset",
        )
    return [column_by_key[key_of(name)] for name in foreign.feature_names]


def _assign_categories(foreign: ForeignModel, table: Table, names: list[str]) -> dict[int, list[object]]:
    """The categories that the file names, by feature.

    Where the file does not say whose they are, it takes the first guess that has the right number of features.
    """
    if not foreign.unassigned_categories:
        return foreign.categories_by_feature

    text_features = {index for index, name in enumerate(names) if table.type_of(name) == "category"}
    flags = {index for index in text_features if infer_feature(names[index], table).flag}
    # An ordered category column has named categories, though it is split as a number. A true/false column has none.
    guesses = (
        foreign.categorical_features,
        foreign.categorical_features | (text_features - flags),
        foreign.categorical_features | text_features,
    )
    column_count = len(foreign.unassigned_categories)
    for indices in guesses:
        if len(indices) == column_count:
            return dict(zip(sorted(indices), foreign.unassigned_categories, strict=True))
    raise InvalidInput(
        "unsupported_model",
        f"The model names the categories of {column_count} columns, and it is not clear which those are.",
        remedy="Upload the dataset with ?types=NAME:category for each column that was a pandas category.",
        parts={"column_count": column_count, "option": "types"},
    )


def _bind_feature(
    foreign: ForeignModel, table: Table, name: str, index: int, categories: list[object] | None
) -> _BoundFeature:
    """Binds the model's feature `index` to the column `name`. `categories` are those that the file names for it."""
    column_feature = infer_feature(name, table)
    if categories is not None:
        return _bind_named_categories(name, categories)
    if column_feature.type == "category" and column_feature.flag:
        return _BoundFeature(column_feature, np.array([TRUTH[key] for key in column_feature.categories], np.float64))
    if index in foreign.categorical_features:
        return _bind_codes(foreign, table, column_feature, index)
    if column_feature.type == "datetime" or column_feature.categories:
        raise _unknown_encoding_error(name, "numbers")
    return _BoundFeature(column_feature, library_codes=None)


def _bind_named_categories(name: str, categories: list[object]) -> _BoundFeature:
    keys = tuple(key_of(category) for category in categories)
    if len(set(keys)) < len(keys):
        raise InvalidInput(
            "unsupported_model",
            f"The model has categories of {quote(name)} that differ only in case or outer spaces, which "
            "Breakeven takes as one.",
            remedy="Merge them, and train the model again.",
            parts={"column": clip(name)},
        )
    feature = Feature(name, "category", keys, flag=is_truth_pair(keys))
    return _BoundFeature(feature, np.arange(len(keys), dtype=np.float64))


def _bind_codes(foreign: ForeignModel, table: Table, column_feature: Feature, index: int) -> _BoundFeature:
    """Binds a column that holds the library's codes themselves: each code in it or in a split becomes a category."""
    name = column_feature.name
    keys = set(column_feature.categories)
    if not keys:
        keys = {key_of(value) for value in table.columns[name].drop_nulls().unique()}
    if column_feature.type == "datetime" or not all(key.isdecimal() for key in keys):
        raise _unknown_encoding_error(name, "codes")

    for tree in foreign.trees:
        for node, split in tree.category_splits.items():
            if tree.feature[node] == index:
                keys.update(str(code) for code in split.codes)
    categories = tuple(sorted(keys))
    return _BoundFeature(Feature(name, "category", categories), np.array(categories, np.float64))


def _unknown_encoding_error(name: str, expected: str) -> InvalidInput:
    return InvalidInput(
        "unsupported_model",
        f"The model takes {expected} for {quote(name)}, and its file does not say what stands for each value in the "
        "dataset.",
        remedy="Upload the column as the model was given it.",
        parts={"column": clip(name), "expected": expected},
    )
