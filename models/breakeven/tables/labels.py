"""Reads a table's class labels and row weights."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote, suggestion
from breakeven.tables.spelling import TRUTH, as_text, is_truth_pair, key_of
from breakeven.tables.table import Table

_MAX_WEIGHT = 1e15


def class_codes(target: pl.Series, classes: tuple[str, ...]) -> Ints:
    """Each row's index in `classes`; -1 for no label. Another label is an error."""
    distinct = target.drop_nulls().unique().sort()
    codes = [class_index(label, classes, at="/target") for label in distinct]
    return target.replace_strict(distinct, codes, default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()


def class_index(label: object, classes: Collection[str], *, at: str) -> int:
    """A label's index in `classes`. Where those are one spelling of no and yes, every other spelling finds them too."""
    class_keys = [key_of(name) for name in classes]
    key = key_of(label)
    if key in class_keys:
        return class_keys.index(key)
    if key in TRUTH and is_truth_pair(class_keys):
        return [TRUTH[class_key] for class_key in class_keys].index(TRUTH[key])
    raise InvalidInput(
        "unknown_class",
        f"{quote(as_text(label))} is not a class.",
        remedy=suggestion(key, classes),
        parts={"value": clip(as_text(label))},
        at=at,
    )


def read_weights(table: Table, name: str | None, target: pl.Series) -> Floats:
    """Each row's weight, from the column `name`; or 1, with no such column. Every labelled row must have one."""
    if name is None:
        return np.ones(table.rows)
    column = table.columns[name]
    is_bad = target.is_not_null()
    if column.dtype == pl.Float64:
        is_bad &= ~column.is_between(0, _MAX_WEIGHT).fill_null(False)
    if is_bad.any():
        row = is_bad.arg_true()[0]
        raise InvalidInput(
            "invalid_weight",
            f"The weight {quote(name)} is {quote(column[row])} in row {row + 1}.",
            remedy="A weight says how many real rows a row stands for: make each a number, 0 or more.",
            parts={"column": name, "row": row + 1},
            at="/weight",
        )
    return column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
