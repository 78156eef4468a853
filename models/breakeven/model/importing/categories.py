"""Works out which categories a model's file names for each of its features."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, clip_all, quote, quote_all
from breakeven.model.form import Feature
from breakeven.model.importing.foreign import CategoryBytes, ForeignModel
from breakeven.model.importing.samples import ColumnSample
from breakeven.model.values import FeatureReader
from breakeven.tables.spelling import is_truth_pair, key_of
from breakeven.tables.table import Table, column_named

# The cost of an assignment of category lists to features is the sum of the shares of rows that it leaves unexplained.
_COST_OF_WORDS_AS_NUMBERS = 2.0
_COST_OF_CODES_AS_CODES = 1e-4  # breaks ties: a feature that is split by category was more likely a pandas category
_COST_OF_RIVAL = 0.01  # an assignment that costs no more than this above the best may be the true one
_COST_DECIMALS = 9


def category_feature(name: str, categories: Sequence[object]) -> Feature:
    """The feature whose categories have the library's codes as their positions."""
    keys = tuple(key_of(category) for category in categories)
    return Feature(name, "category", keys, flag=is_truth_pair(keys))


def known_keys(categories: Sequence[object]) -> Collection[str]:
    """The keys of the values that a feature with these categories knows."""
    return FeatureReader(category_feature("", categories)).codes.keys()


def could_be_codes_of(foreign: ForeignModel, index: int, categories: Sequence[object]) -> bool:
    """Whether what training saw of a feature could be positions in this list."""
    if index not in foreign.training_ranges:
        return True
    low, high = foreign.training_ranges[index]
    starts_at_a_code = index in foreign.categorical_features or (low >= 0 and low.is_integer())
    return starts_at_a_code and high.is_integer() and high < len(categories)


def categories_by_feature(
    foreign: ForeignModel, table: Table, names: Sequence[str], category_columns: Sequence[str]
) -> dict[int, list[object]]:
    """The categories that the file names, by feature.

    `names` are the features' columns, and `category_columns` those that are stated to have been pandas categories.
    """
    by_feature = dict(foreign.categories_by_feature)
    for index, saved in foreign.category_bytes.items():
        by_feature[index] = _decode_categories(saved, names[index], table.columns[names[index]])

    lists = foreign.unassigned_categories
    if category_columns:
        indices = sorted({names.index(column_named(name, names, at="/category_columns")) for name in category_columns})
        if len(indices) != len(lists):
            raise _category_columns_required(len(lists), f"and {len(indices)} are stated", category_columns)
    elif lists:
        indices = _find_category_features(foreign, table, names)
    else:
        indices = []
    return by_feature | dict(zip(indices, lists, strict=True))


def _find_category_features(foreign: ForeignModel, table: Table, names: Sequence[str]) -> list[int]:
    """The feature of each of LightGBM's category lists. They are in the same order, and must explain the rows best.

    An ordered category is split as a number, and codes may be split by category, so the splits do not tell.
    """
    lists = foreign.unassigned_categories
    totals = _least_totals(_assignment_costs(foreign, table, names))
    least_total = totals.min()
    if np.isinf(least_total):
        raise ValueError("its pandas categories fit none of its features")

    for categories, totals_by_feature in zip(lists, totals, strict=True):
        rivals = np.flatnonzero(totals_by_feature <= least_total + _COST_OF_RIVAL)
        are_their_own_codes = categories == list(range(len(categories)))
        if len(rivals) > 1 and not are_their_own_codes:
            rival_names = [names[index] for index in rivals.tolist()]
            doubt = f"and {quote_all(categories, most=4)} could be those of any of {quote_all(rival_names)}"
            raise _category_columns_required(len(lists), doubt, rival_names)
    indices: list[int] = totals.argmin(axis=1).tolist()
    return indices


def _assignment_costs(foreign: ForeignModel, table: Table, names: Sequence[str]) -> Floats:
    """What it costs to give each list to each feature, more than to give that feature none, as (lists, features)."""
    lists = foreign.unassigned_categories
    keys_by_list = [known_keys(categories) for categories in lists]
    costs = np.full((len(lists), len(names)), np.inf)
    for index, name in enumerate(names):
        sample = ColumnSample(table.columns[name])
        cost_with_none = _COST_OF_CODES_AS_CODES if index in foreign.categorical_features else 0.0
        if sample.numbers is None:
            cost_with_none += _COST_OF_WORDS_AS_NUMBERS
        elif index in foreign.training_ranges:
            cost_with_none += sample.share_outside(foreign.training_ranges[index])
        for number, categories in enumerate(lists):
            if could_be_codes_of(foreign, index, categories):
                costs[number, index] = sample.share_not_among(keys_by_list[number]) - cost_with_none
    return costs


def _least_totals(costs: Floats) -> Floats:
    """For each entry, the least sum of one entry of each row, in ascending columns, that includes it."""
    before = _least_sums_before(costs)
    after = _least_sums_before(costs[::-1, ::-1])[::-1, ::-1]
    return np.round(before + costs + after, _COST_DECIMALS)


def _least_sums_before(costs: Floats) -> Floats:
    """For each entry, the least sum of one entry of each earlier row, in ascending columns before its own."""
    sums = np.full(costs.shape, np.inf)
    sums[0] = 0
    for row in range(1, len(costs)):
        sums[row, 1:] = np.minimum.accumulate(sums[row - 1] + costs[row - 1])[:-1]
    return sums


def _category_columns_required(count: int, doubt: str, columns: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        "category_columns_required",
        f"The model lists the categories of {count} columns without naming the columns, {doubt}.",
        remedy="List every column that was a pandas category in training, as ?category_columns=a,b.",
        parts={"column_count": count, "columns": clip_all(columns), "option": "category_columns"},
        at="/category_columns",
    )


def _decode_categories(saved: CategoryBytes, name: str, column: pl.Series) -> list[object]:
    """XGBoost's names outside ASCII. The column shows what the offsets count, and has the names that were cut off."""
    values = set(column.drop_nulls().cast(pl.String).unique())
    spans = list(pairwise(saved.offsets))
    by_bytes = [saved.data[start:stop].decode(errors="replace") for start, stop in spans]
    text = saved.data.decode(errors="ignore")
    by_characters = [text[start:stop] for start, stop in spans]
    if len(values.intersection(by_bytes)) > len(values.intersection(by_characters)) or values <= set(by_bytes):
        return list(by_bytes)

    whole_names = [text[start:stop] for start, stop in spans if stop <= len(text)]
    other_values = values.difference(whole_names)
    completed_names = []
    for start, stop in spans[len(whole_names) :]:
        matches = [value for value in other_values if len(value) == stop - start and value.startswith(text[start:])]
        if len(matches) != 1:
            raise InvalidInput(
                "unsupported_model",
                f"The categories of {quote(name)} have letters outside ASCII. XGBoost cut off the last of them when "
                "it saved the model, and the dataset does not show which they were.",
                remedy="Train it on codes or on ASCII names, or upload its scores and train with score_column.",
                parts={"column": clip(name), "option": "score_column"},
            )
        completed_names.append(matches[0])
        other_values.remove(matches[0])
    return [*whole_names, *completed_names]
