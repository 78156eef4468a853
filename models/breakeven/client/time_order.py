"""Puts a table's rows in time order, as a policy with history needs when they go in several requests."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.client.text_columns import ISO_TIME_FORMAT, LiveFields, ParsedTable
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.raw import find_column


def order_by_time(parsed: ParsedTable, time_field: str, fields: LiveFields) -> Ints:
    """The rows' indices, earliest first. Rows with no time lead, so that they are refused before any is decided."""
    times = _read_times(parsed, time_field, fields)
    return np.argsort(np.where(np.isnan(times), -np.inf, times), kind="stable")


def is_in_time_order(tables: Iterable[ParsedTable], time_field: str, fields: LiveFields) -> bool:
    """Whether the times never fall, in or between these consecutive tables. Rows with no time do not count."""
    latest = -np.inf
    for parsed in tables:
        times = _read_times(parsed, time_field, fields)
        times = np.append(latest, times[~np.isnan(times)])
        if (np.diff(times) < 0).any():
            return False
        latest = times[-1]
    return True


def _read_times(parsed: ParsedTable, time_field: str, fields: LiveFields) -> Floats:
    """A number for each row that rises with its time, or NaN where it has none."""
    name = find_column(time_field, parsed.columns)
    if name is None or parsed.columns[name].count() == 0:
        return np.full(parsed.table.rows, np.nan)
    times = parsed.columns[name].alias("")
    if times.dtype == pl.String and time_field in fields.types:  # it was parsed, and spelled again for a bad cell
        if fields.types[time_field] == "datetime":
            times = times.str.to_datetime(ISO_TIME_FORMAT, strict=False)
        else:
            times = times.cast(pl.Float64, strict=False)
    if times.dtype in (pl.Date, pl.Datetime):
        times = times.dt.epoch("us")
    if not times.dtype.is_numeric():
        raise InvalidInput(
            "time_order_unknown",
            f"The policy has history, so a table that takes several requests must be sent in time order, and column "
            f"{quote(name)} cannot be read as times here. Nothing was decided.",
            remedy='Give it as datetimes or numbers; or as plain text, with a key that also has the scope "read".',
            parts={"column": clip(name)},
        )
    return np.asarray(times.cast(pl.Float64).to_numpy())
