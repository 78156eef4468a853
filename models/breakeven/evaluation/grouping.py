"""Splits a table's rows by a column's values, or by the day, week or month of a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, clip_all, quote, quote_all
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import column_named

MAX_GROUPS = 1000

# For each period: how polars truncates a time to its start, and how that is written. A week starts on Monday.
_PERIODS = {"day": ("1d", "%Y-%m-%d"), "week": ("1w", "%Y-%m-%d"), "month": ("1mo", "%Y-%m")}


class GroupKey(NamedTuple):
    """What to group by: a column's values, or with `period` the days, weeks or months that its times fall in."""

    column: str
    period: str | None = None

    def __str__(self) -> str:
        return self.column if self.period is None else f"{self.column}:{self.period}"


class Grouping(NamedTuple):
    """Each row's group, as an index into `names`. Those are in order, with None last for rows that have no value."""

    key: GroupKey
    names: list[str | None]
    indices: Ints


def is_period(by: str) -> bool:
    return key_of(by) in _PERIODS


def resolve_group_key(by: str, types: Mapping[str, str], time: str | None) -> GroupKey:
    """What `by` means among columns of these `types`: a column, a period, or `COLUMN:PERIOD`, tried in that order.

    A period alone is of the version's `time`, or else of the only column of dates.
    """
    column = find_column(by, types)
    if column is not None:
        return GroupKey(column)
    name, _, period = by.rpartition(":")
    if not is_period(period):
        return GroupKey(column_named(by, types, at="/by"))  # raises, and suggests a column
    column = column_named(name, types, at="/by") if name else _choose_time_column(types, time, key_of(period))
    if types[column] != "datetime":
        raise InvalidInput(
            "invalid_by",
            f"{quote(column)} holds no dates, so it has no {key_of(period)}s.",
            remedy="Group by that column itself, or upload it as dates.",
            parts={"column": clip(column)},
            at="/by",
        )
    return GroupKey(column, key_of(period))


def group_rows(values: pl.Series, key: GroupKey) -> Grouping:
    """Groups rows by their `values` in the key's column. Categories that differ only in spelling are one group."""
    if key.period is not None:
        values = values.dt.truncate(_PERIODS[key.period][0])
    distinct = values.drop_nulls().unique().sort()
    if len(distinct) > MAX_GROUPS:
        raise _too_many_groups(key, len(distinct), is_date=values.dtype.is_temporal())
    if key.period is not None:
        spellings = distinct.dt.strftime(_PERIODS[key.period][1]).to_list()
    else:
        spellings = [value.isoformat() if values.dtype.is_temporal() else as_text(value) for value in distinct]

    names: list[str | None] = []
    index_by_key: dict[str, int] = {}
    for spelling in spellings:
        if key_of(spelling) not in index_by_key:
            index_by_key[key_of(spelling)] = len(names)
            names.append(spelling)
    index_by_rank = np.array([*(index_by_key[key_of(spelling)] for spelling in spellings), len(names)])
    ranks = (values.rank("dense").cast(pl.Int64) - 1).fill_null(len(spellings)).to_numpy()
    return Grouping(key, [*names, None], index_by_rank[ranks])


def round_to_bands(values: pl.Series) -> pl.Series:
    """Numbers to one significant digit and at most two decimals, so that they make few groups."""
    return values.round_sig_figs(1).round(2) + 0.0  # Adding zero turns -0.0 into 0.0.


def _choose_time_column(types: Mapping[str, str], time: str | None, period: str) -> str:
    column = None if time is None else find_column(time, types)
    if column is not None:
        return column
    dates = [name for name, column_type in types.items() if column_type == "datetime"]
    if len(dates) == 1:
        return dates[0]
    if dates:
        cause = f"The rows have several columns of dates: {quote_all(dates)}."
        remedy = f"Say which, as in {quote(f'{dates[0]}:{period}')}."
    else:
        cause = f"The rows have no column of dates, so they have no {period}s."
        remedy = "Group by a column, or name a dataset that has dates."
    raise InvalidInput("invalid_by", cause, remedy=remedy, parts={"columns": clip_all(dates)}, at="/by")


def _too_many_groups(key: GroupKey, count: int, *, is_date: bool) -> InvalidInput:
    remedy = "Add a column with fewer values, such as bands, and group by that."
    if is_date:
        remedy = f"Group by a longer period, as in {quote(f'{key.column}:month')}."
    return InvalidInput(
        "too_many_groups",
        f"By {quote(str(key))} there are {count:,} groups, and the limit is {MAX_GROUPS:,}.",
        remedy=remedy,
        parts={"column": clip(key.column), "count": count, "limit": MAX_GROUPS},
        at="/by",
    )
