"""A table -> the items that each row, or each basket, has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature
from breakeven.model.rule_form import RangeCondition
from breakeven.model.rules.cuts import roundest_cut, sort_for_cutting
from breakeven.model.rules.spelling import commonest_spellings
from breakeven.model.rules.text import category_text, condition_text, number_text
from breakeven.tables.spelling import TRUTH, as_text, key_of
from breakeven.tables.table import Table

_MOST_CELLS = 20_000_000
_FEW_VALUES = 20
_TAIL, _FAR_TAIL = 0.05, 0.03
# What most rows have can be neither rare nor surprising.
_TOO_COMMON = 2 / 3


@dataclass(frozen=True)
class Baskets:
    """`has` is (baskets, items)."""

    names: list[str]
    has: csc_array
    warnings: list[str]


def baskets_of_rows(table: Table, *, min_rows: int) -> Baskets:
    """Each row is a basket. Its items are its categories, its yeses, its gaps, and its numbers that lie in a tail."""
    most, warnings = _MOST_CELLS // len(table.columns), []
    if table.rows > most:
        warnings.append(f"A random {most:,} of the {table.rows:,} rows were used. Name fewer columns to use them all.")
        places = np.random.default_rng(0).choice(table.rows, most, replace=False)
        table = Table({name: column[places] for name, column in table.columns.items()})
    items = (each for name in table.columns for each in _by_code(*_column_items(name, table), min_rows))
    return _baskets(items, table.rows, warnings)


def baskets_of_lines(table: Table, *, item: str, basket: str | None, separator: str | None, min_rows: int) -> Baskets:
    """Rows name an `item`, or several with a `separator`. Those with the same `basket` go together."""
    ids = np.arange(table.rows) if basket is None else encode_dataset(table, [infer_feature(basket, table)]).ravel()
    column = table.columns[item]
    distinct = column.drop_nulls().unique()
    texts = column.replace_strict(distinct, [*map(as_text, distinct)], default=None, return_dtype=pl.String)
    lines = pl.DataFrame({"basket": ids, "item": texts}, nan_to_null=True).drop_nulls("basket")
    lines = lines.with_columns(pl.col("basket").rank("dense") - 1)
    count = lines["basket"].n_unique()
    if separator is not None:
        lines = lines.with_columns(pl.col("item").str.split(separator)).explode("item")
    lines = lines.filter(pl.col("item").str.strip_chars() != "")
    if lines.is_empty():
        where = "" if basket is None else f" and a basket in {quote(basket)}"
        raise InvalidInput("no_items", f"No row has an item in {quote(item)}{where}. Name other columns.", at="/item")
    names = dict(sorted(commonest_spellings(lines["item"]).items()))
    positions, written = {key: place for place, key in enumerate(names)}, lines["item"].unique()
    codes = lines["item"].replace_strict(written, [positions[key_of(each)] for each in written], return_dtype=pl.Int64)
    owners = lines["basket"].to_numpy()
    items = ((name, np.unique(owners[own])) for name, own in _by_code(codes.to_numpy(), [*names.values()], min_rows))
    return _baskets(((name, own) for name, own in items if len(own) >= min_rows), count, [])


def _baskets(items: Iterator[tuple[str, Ints]], count: int, warnings: list[str]) -> Baskets:
    kept = [(name, rows.astype(np.int32)) for name, rows in items if len(rows) <= _TOO_COMMON * count]
    rows = np.concatenate([np.empty(0, np.int32), *(own for _, own in kept)])
    starts = np.cumsum([0, *(len(own) for _, own in kept)], dtype=np.int32)
    has = csc_array((np.ones(len(rows), np.bool_), rows, starts), shape=(count, len(kept)))
    return Baskets([name for name, _ in kept], has, warnings)


def _by_code(codes: Ints, names: Sequence[str | None], min_rows: int) -> Iterator[tuple[str, Ints]]:
    """The places of each named code that is common enough, ascending."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(names))
    stops = counts.cumsum()
    for code in np.flatnonzero(counts >= min_rows).tolist():
        if (name := names[code]) is not None:
            yield name, order[stops[code] - counts[code] : stops[code]]


def _column_items(name: str, table: Table) -> tuple[Ints, list[str | None]]:
    """Each row's code, and each code's item, if it is one."""
    feature = infer_feature(name, table)
    values = encode_dataset(table, [feature]).ravel()
    distinct = np.unique(values[~np.isnan(values)])
    names: list[str | None]
    if feature.type == "datetime" or (feature.type == "number" and len(distinct) > _FEW_VALUES):
        codes, names = _tails(values, feature)
    else:
        spelled = commonest_spellings(table.columns[name]) if feature.type == "category" else {}
        texts = [*map(spelled.__getitem__, feature.categories)] or [*map(number_text, distinct.tolist())]
        codes = np.searchsorted(distinct, values)
        names = [f"{name} is {category_text(text)}" for text in texts]
        if feature.flag:  # a yes goes by its column's name, and a no counts only where it is the exception
            is_yes, counts = [TRUTH[key_of(text)] for text in texts], np.bincount(codes, minlength=len(texts))
            names = [
                name if yes else own if 4 * count < len(codes) else None
                for own, yes, count in zip(names, is_yes, counts, strict=False)
            ]
    return np.where(np.isnan(values), len(names), codes), [*names, f"{name} is missing"]


def _tails(values: Floats, feature: Feature) -> tuple[Ints, list[str | None]]:
    is_time = feature.type == "datetime"
    present = sort_for_cutting(values, is_time=is_time)
    codes = np.zeros(len(values), np.int64)
    names: list[str | None] = [None]
    for sign, own in ((1, present), (-1, -present[::-1])):
        if not len(own) or not len(beyond := own[own < own[int(_TAIL * len(own))]]):
            continue
        marks = sorted(
            float(sign * each) for each in (min(beyond[-1], own[int(_FAR_TAIL * len(own))]), own[len(beyond)])
        )
        cut = roundest_cut(*marks, is_time=is_time)
        codes[values <= cut if sign > 0 else values > cut] = len(names)
        names.append(condition_text(RangeCondition(0, high=cut) if sign > 0 else RangeCondition(0, low=cut), [feature]))
    return codes, names
