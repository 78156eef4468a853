"""Reads a table's class labels and row weights."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote, suggestion
from breakeven.tables.spelling import TRUTH, as_text, is_truth_pair, key_of
from breakeven.tables.table import Table


def class_codes(target: pl.Series, classes: tuple[str, ...]) -> Ints:
    """Each row's index in `classes`; -1 for no label. Another label is an error."""
    distinct = target.drop_nulls().unique().sort()
    codes = [class_index(label, classes, at="/target") for label in distinct]
    return target.replace_strict(distinct, codes, default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()


def class_index(label: object, classes: Collection[str], *, at: str) -> int:
    """Where the classes are one spelling of no and yes, every other spelling finds them too."""
    keys, key = [key_of(each) for each in classes], key_of(label)
    if key in keys:
        return keys.index(key)
    if key in TRUTH and is_truth_pair(keys):
        return [TRUTH[each] for each in keys].index(TRUTH[key])
    raise InvalidInput("unknown_class", f"{quote(as_text(label))} is not a class. {suggestion(key, classes)}", at=at)


def weights_of(table: Table, name: str | None, target: pl.Series) -> Floats:
    if name is None:
        return np.ones(table.rows)
    column = table.columns[name]
    is_bad = ~column.is_between(0, 1e15).fill_null(False) if column.dtype == pl.Float64 else target.is_not_null()
    bad = (is_bad & target.is_not_null()).arg_true()
    if len(bad):
        raise InvalidInput(
            "invalid_weight",
            f"The weight {quote(name)} is {quote(column[bad[0]])} in row {bad[0] + 1}. "
            "A weight says how many real rows a row stands for: make each a number, 0 or more.",
            at="/weight",
        )
    return column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
