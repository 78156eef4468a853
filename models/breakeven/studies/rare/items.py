"""Turns a table into baskets of items, for the search for associations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature
from breakeven.model.rule_form import RangeCondition
from breakeven.model.rules.cuts import roundest_cut, sort_for_cutting
from breakeven.model.rules.spelling import commonest_spellings
from breakeven.model.rules.text import category_text, condition_text, number_text
from breakeven.tables.spelling import TRUTH, as_text, key_of
from breakeven.tables.table import Table

_MAX_CELLS = 20_000_000
# A number with no more distinct values than this gives an item for each. Any other gives an item for each tail.
_MAX_DISTINCT_NUMBERS = 20
# A tail ends at the roundest number between these two shares of the rows.
_MAX_TAIL_SHARE = 0.05
_MIN_TAIL_SHARE = 0.03
# A no is an item only if fewer than this share of the rows have it.
_MAX_SHARE_OF_NO = 0.25
# What most rows have can be neither rare nor surprising.
_MAX_ITEM_SHARE = 2 / 3


@dataclass(frozen=True)
class Baskets:
    """Which basket has which item: `has` is a sparse mask, (baskets, items), and `names` are the items'."""

    names: list[str]
    has: csc_array
    warnings: list[Notice]


class _Item(NamedTuple):
    """An item's name, and the ascending indices of the rows or baskets that have it."""

    name: str
    rows: Ints


class _CodedColumn(NamedTuple):
    """A code for each row, and each code's item name. That is None for a code that is no item."""

    codes: Ints
    names: Sequence[str | None]


def build_baskets_from_rows(table: Table, *, min_rows: int) -> Baskets:
    """Makes each row a basket of its categories, its yeses, its missing values, and its numbers that lie in a tail."""
    max_rows = _MAX_CELLS // len(table.columns)
    warnings = []
    if table.rows > max_rows:
        warnings.append(
            Notice(
                "rows_sampled",
                f"A random {max_rows:,} of the {table.rows:,} rows were used.",
                remedy="Name fewer columns to use them all.",
                parts={"rows": table.rows, "limit": max_rows},
            )
        )
        indices = np.random.default_rng(0).choice(table.rows, max_rows, replace=False)
        table = Table({name: column[indices] for name, column in table.columns.items()})

    # A generator, so that only one column's codes are in memory at a time.
    def generate_items() -> Iterator[_Item]:
        for name in table.columns:
            yield from _group_by_code(_code_column(name, table), min_rows)

    return _build_baskets(generate_items(), table.rows, warnings)


def build_baskets_from_lines(
    table: Table, *, item: str, basket: str | None, separator: str | None, min_rows: int
) -> Baskets:
    """Makes baskets of rows that name an `item`, or several with a `separator`. Rows of one `basket` go together."""
    lines = _read_lines(table, item, basket)
    basket_count = lines["basket"].n_unique()
    if separator is not None:
        lines = lines.with_columns(pl.col("item").str.split(separator)).explode("item")
    lines = lines.filter(pl.col("item").str.strip_chars() != "")
    if lines.is_empty():
        cause = f"No row has an item in {quote(item)}"
        if basket is not None:
            cause += f" and a basket in {quote(basket)}"
        parts = {"column": clip(item)}
        raise InvalidInput("no_items", f"{cause}.", remedy="Name other columns.", parts=parts, at="/item")

    # Spellings of one item share a key, and so a code.
    name_by_key = dict(sorted(commonest_spellings(lines["item"]).items()))
    code_by_key = {key: code for code, key in enumerate(name_by_key)}
    texts = lines["item"].unique()
    codes = lines["item"].replace_strict(texts, [code_by_key[key_of(text)] for text in texts], return_dtype=pl.Int64)
    basket_of_line = lines["basket"].to_numpy()

    def generate_items() -> Iterator[_Item]:
        for name, line_indices in _group_by_code(_CodedColumn(codes.to_numpy(), list(name_by_key.values())), min_rows):
            baskets = np.unique(basket_of_line[line_indices])
            if len(baskets) >= min_rows:
                yield _Item(name, baskets)

    return _build_baskets(generate_items(), basket_count, warnings=[])


def _read_lines(table: Table, item: str, basket: str | None) -> "pl.DataFrame":
    """The rows that have a basket, as `basket`, numbered from 0, and `item`, as text."""
    basket_ids = (
        np.arange(table.rows) if basket is None else encode_dataset(table, [infer_feature(basket, table)]).ravel()
    )
    column = table.columns[item]
    distinct = column.drop_nulls().unique()
    distinct_texts = [as_text(value) for value in distinct]
    texts = column.replace_strict(distinct, distinct_texts, default=None, return_dtype=pl.String)
    lines = pl.DataFrame({"basket": basket_ids, "item": texts}, nan_to_null=True).drop_nulls("basket")
    return lines.with_columns(pl.col("basket").rank("dense") - 1)


def _build_baskets(items: Iterator[_Item], basket_count: int, warnings: list[Notice]) -> Baskets:
    names = []
    rows_by_item = []
    for item in items:
        if len(item.rows) <= _MAX_ITEM_SHARE * basket_count:
            names.append(item.name)
            rows_by_item.append(item.rows.astype(np.int32))
    rows = np.concatenate([np.empty(0, np.int32), *rows_by_item])
    starts = np.cumsum([0, *(len(item_rows) for item_rows in rows_by_item)], dtype=np.int32)
    has = csc_array((np.ones(len(rows), np.bool_), rows, starts), shape=(basket_count, len(names)))
    return Baskets(names, has, warnings)


def _group_by_code(column: _CodedColumn, min_rows: int) -> Iterator[_Item]:
    """An item for each named code that is common enough."""
    order = np.argsort(column.codes, kind="stable")
    counts = np.bincount(column.codes, minlength=len(column.names))
    stops = counts.cumsum()
    for code in np.flatnonzero(counts >= min_rows).tolist():
        name = column.names[code]
        if name is not None:
            yield _Item(name, order[stops[code] - counts[code] : stops[code]])


def _code_column(name: str, table: Table) -> _CodedColumn:
    """Codes a column by its tails or by its values. The last code is for a missing value."""
    feature = infer_feature(name, table)
    values = encode_dataset(table, [feature]).ravel()
    distinct = np.unique(values[~np.isnan(values)])
    if feature.type == "datetime" or (feature.type == "number" and len(distinct) > _MAX_DISTINCT_NUMBERS):
        codes, names = _code_tails(values, feature)
    else:
        if feature.categories:
            spelling_by_key = commonest_spellings(table.columns[name]) if feature.type == "category" else {}
            texts = [spelling_by_key[key] for key in feature.categories]
        else:
            texts = [number_text(value) for value in distinct.tolist()]
        codes = np.searchsorted(distinct, values)
        names = _name_values(name, texts, codes, is_flag=bool(feature.flag))
    return _CodedColumn(np.where(np.isnan(values), len(names), codes), [*names, f"{name} is missing"])


def _name_values(column_name: str, texts: list[str], codes: Ints, *, is_flag: bool) -> list[str | None]:
    """Names each value's item. A yes goes by its column's name, and a no counts only where it is the exception."""
    counts = np.bincount(codes, minlength=len(texts))
    names: list[str | None] = []
    for code, text in enumerate(texts):
        if is_flag and TRUTH[key_of(text)]:
            names.append(column_name)
        elif is_flag and counts[code] >= _MAX_SHARE_OF_NO * len(codes):
            names.append(None)
        else:
            names.append(f"{column_name} is {category_text(text)}")
    return names


def _code_tails(values: Floats, feature: Feature) -> _CodedColumn:
    """Gives a code to the low tail and one to the high tail. Code 0 is the middle, which is no item."""
    is_time = feature.type == "datetime"
    ascending = sort_for_cutting(values, is_time=is_time)
    codes = np.zeros(len(values), np.int64)
    names: list[str | None] = [None]
    low_gap = _find_low_tail_gap(ascending)
    if low_gap is not None:
        start, end = low_gap
        cut = roundest_cut(start, end, is_time=is_time)
        codes[values <= cut] = len(names)
        names.append(condition_text(RangeCondition(0, high=cut), [feature]))
    # The high tail is the low tail of the negated values.
    negated_gap = _find_low_tail_gap(-ascending[::-1])
    if negated_gap is not None:
        start, end = negated_gap
        cut = roundest_cut(-end, -start, is_time=is_time)
        codes[values > cut] = len(names)
        names.append(condition_text(RangeCondition(0, low=cut), [feature]))
    return _CodedColumn(codes, names)


def _find_low_tail_gap(ascending: Floats) -> tuple[float, float] | None:
    """The two values between which the low tail may end, or None if ties leave no such tail."""
    if len(ascending) == 0:
        return None
    tail = ascending[ascending < ascending[int(_MAX_TAIL_SHARE * len(ascending))]]
    if len(tail) == 0:
        return None
    start = min(tail[-1], ascending[int(_MIN_TAIL_SHARE * len(ascending))])
    return float(start), float(ascending[len(tail)])
