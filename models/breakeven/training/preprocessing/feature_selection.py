"""Chooses which columns become features, leaving out constants, identifiers and free text."""

import re

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip_all, quote
from breakeven.model.encode import infer_feature
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions

# With fewer values than this, one cannot tell an identifier or free text from a feature.
_MIN_VALUES_TO_JUDGE = 20
# At least this share of an identifier's values are distinct.
_IDENTIFIER_DISTINCT_SHARE = 0.95
# Matches names such as "id", "order_no", "Account number", "id_customer" and "customerId".
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|number)$|^id[\W_])|[a-z]I[dD]$")
_FREE_TEXT_MEAN_WORDS = 4


def choose_features(table: Table, rows: Ints, options: TrainingOptions) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Returns the features, and the reason for leaving out each other candidate column, going by the given `rows`.

    A column that the options name is always kept.
    """
    columns_are_named = options.features is not None or options.score_column is not None
    features = []
    left_out = {}
    for name in options.candidate_columns(table.columns):
        one_column = table.take(rows, only=[name])
        reason = None if columns_are_named else _reason_to_leave_out(name, one_column)
        if reason is None:
            features.append(infer_feature(name, one_column))
        else:
            left_out[name] = reason
    if not features:
        raise InvalidInput(
            "no_features",
            f"No column is left to learn from: {_describe_left_out(left_out)}.",
            remedy="Add columns, or name some in features.",
            parts={"option": "features"},
            at="/features",
        )
    return tuple(features), left_out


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
