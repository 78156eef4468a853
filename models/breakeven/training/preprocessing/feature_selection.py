"""Chooses which columns become features, leaving out constants and identifiers."""

import re
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import find_bookkeeping_columns
from breakeven.errors import InvalidInput, Notice, clip_all, quote, quote_all
from breakeven.model.coarsening import MIN_SHARED_ROWS
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature
from breakeven.model.values import UNSEEN
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.code_search import MANY_VALUES
from breakeven.training.preprocessing.text_features import can_use_text, find_text_columns

# With fewer values than this, one cannot tell an identifier or free text from a feature.
_MIN_VALUES_TO_JUDGE = 20
# At least this share of an identifier's values are distinct.
_IDENTIFIER_DISTINCT_SHARE = 0.95
# Matches names such as "id", "order_no", "Account number", "id_customer" and "customerId".
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|number)$|^id[\W_])|[a-z]I[dD]$")
_FREE_TEXT_MEAN_WORDS = 4
# Text is a category as well if over this share of its cells have a value that enough rows share.
_REPEATED_SHARE = 0.2


def choose_features(
    table: Table, rows: Ints, options: TrainingOptions, text_columns: Collection[str] = ()
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Returns the features, and the reason for leaving out each other candidate column, going by the given `rows`.

    A column that the options name is always kept. Only `text_columns` may become text; other free text is left out.
    """
    columns_are_named = options.features is not None or options.score_column is not None
    features = []
    left_out = {}
    bookkeeping = [] if columns_are_named else find_bookkeeping_columns(table.columns)
    for name in options.candidate_columns(table.columns):
        if name in bookkeeping:
            left_out[name] = "added by deciding"
            continue
        one_column = table.take(rows, only=[name])
        reason = None if columns_are_named else _reason_to_leave_out(name, one_column)
        if name in text_columns and reason != "constant" and not _often_repeats(one_column.columns[name]):
            features.append(Feature(name, "text", notation=table.notations.get(name)))
        elif reason is None:
            features.append(infer_feature(name, one_column))
        else:
            left_out[name] = reason
    if not features:
        remedy = "Add columns, or name some in features."
        if any(table.holds_text(name) for name, reason in left_out.items() if reason != "constant"):
            remedy = "Rule learners, rare-case reports and discovery cannot use text. The default strategy can."
        raise InvalidInput(
            "no_features",
            f"No column is left to learn from: {_describe_left_out(left_out)}.",
            remedy=remedy,
            parts={"option": "features"},
            at="/features",
        )
    return tuple(features), left_out


def choose_model_features(
    table: Table, rows: Ints, options: TrainingOptions
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Does what `choose_features` does, for a model that may be handed on.

    Rare categories are dropped, since their names would give their few rows away, and a feature with many is hashed.
    A column of text is a category here if its values often repeat, and `add_text_features` then adds its scores.
    """
    text_columns = find_text_columns(table, options) if can_use_text(options) else []
    features, left_out = choose_features(table, rows, options, text_columns)
    return tuple(_without_rare_categories(feature, table, rows) for feature in features), left_out


def left_out_warnings(left_out: dict[str, str]) -> list[Notice]:
    """Returns a warning that names the columns left out, if there are any."""
    if not left_out:
        return []
    return [
        Notice(
            "columns_left_out",
            f"Columns left out: {_describe_left_out(left_out)}.",
            remedy="To use one all the same, list it in features.",
            parts={"columns": clip_all(left_out)},
        )
    ]


def rare_category_warnings(features: tuple[Feature, ...], rows: Floats) -> list[Notice]:
    """Returns a warning that names the features whose rare categories were dropped, going by the encoded `rows`."""
    names = [
        feature.name
        for index, feature in enumerate(features)
        if feature.type == "category" and (rows[:, index] == UNSEEN).any()
    ]
    if not names:
        return []
    return [
        Notice(
            "rare_categories",
            f"Some categories of {quote_all(names)} have fewer than {MIN_SHARED_ROWS} rows. The model does not keep "
            "them, since they would give those rows away, and scores them as unseen.",
            remedy="If they matter, merge them into larger ones.",
            parts={"columns": clip_all(names), "limit": MIN_SHARED_ROWS},
        )
    ]


def _without_rare_categories(feature: Feature, table: Table, rows: Ints) -> Feature:
    """Drops the categories that too few of these rows have. A flag keeps its no and yes, which name nobody."""
    if feature.type != "category" or feature.flag:
        return feature
    codes = encode_dataset(Table({feature.name: table.columns[feature.name][rows]}), [feature]).ravel()
    counts = np.bincount(codes[codes >= 0].astype(np.int64))
    common = tuple(feature.categories[code] for code in np.flatnonzero(counts >= MIN_SHARED_ROWS))
    return replace(feature, categories=common, hashed=len(feature.categories) > MANY_VALUES)


def _describe_left_out(left_out: dict[str, str]) -> str:
    return ", ".join(f"{quote(name)} ({reason})" for name, reason in left_out.items())


def _reason_to_leave_out(name: str, table: Table) -> str | None:
    column = table.columns[name]
    column_type = table.type_of(name)
    if column.n_unique() == 1:
        return "constant"
    values = column.drop_nulls()
    if len(values) < _MIN_VALUES_TO_JUDGE or column_type == "datetime":
        return None

    distinct = values.unique()
    is_category = column_type == "category"
    seldom_repeats = len(distinct) >= max(_MIN_VALUES_TO_JUDGE, len(values) / 2)
    if is_category and seldom_repeats and _is_free_text(distinct):
        return "free text"
    is_nearly_unique = len(distinct) >= _IDENTIFIER_DISTINCT_SHARE * len(values)
    if is_nearly_unique and (is_category or _is_serial_number(name, distinct)):
        return "identifier"
    return None


def _often_repeats(column: pl.Series) -> bool:
    counts = column.drop_nulls().unique_counts().to_numpy()
    repeated_rows = counts[counts >= MIN_SHARED_ROWS].sum()
    return bool(repeated_rows > _REPEATED_SHARE * counts.sum() and len(counts) < counts.sum() / 2)


def _is_free_text(distinct: pl.Series) -> bool:
    word_counts = distinct.str.count_matches(r"\S+").to_numpy()
    return bool(word_counts.mean() >= _FREE_TEXT_MEAN_WORDS)


def _is_serial_number(name: str, distinct: pl.Series) -> bool:
    """Says whether numbers are whole, and either lie close together or are named like an identifier.

    Whole amounts can all differ too, but not while they fill a third of their range.
    """
    values = distinct.to_numpy()
    if not (values == values.round()).all():
        return False
    fills_its_range = values.max() <= values.min() + 3 * len(values)
    return bool(fills_its_range) or _IDENTIFIER_NAME.search(name) is not None
