"""Reads a column as the rows' order in time, and lists the columns that may be that."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.errors import InvalidInput, quote
from breakeven.tables.table import Table, as_floats
from breakeven.training.validation import column_names as names

# `date` is a column of times, `epoch` a number of seconds since 1970, and `calendar` any other number that gives a
# date. `elapsed` counts a known unit from an unknown start, `order` has no known unit, and `serial` is a row's id.
Kind = Literal["date", "epoch", "calendar", "elapsed", "order", "serial"]

_EPOCH_SECONDS = (6e8, 4.2e9)  # from 1989 to 2103
_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_SPREADSHEET_DAYS = (32_874, 51_136)  # since 1900: from 1990 to 2040
_YEARS = (1900, 2200)

_MIN_DISTINCT_TIMES = 3
_MAX_MISSING_SHARE = 0.3
# Dates that span longer are taken for dates of birth, unless the file is in their order.
_MAX_SPAN_SECONDS = 30 * 365 * SECONDS_PER_DAY
# A number with fewer values may be a day of the month.
_MIN_DOUBTFUL_TIMES = 32
# A file is in a column's order if this share of the steps from row to row that change it go the same way,
_MIN_ORDERED_STEPS = 0.9
# or if the column's ranks have this correlation with the rows' numbers.
_MIN_ORDER_CORRELATION = 0.98


@dataclass(frozen=True)
class Timeline:
    """A column's values in the labelled rows, as `times`: in seconds if its unit is known, and NaN where missing."""

    name: str
    kind: Kind
    times: Floats

    @property
    def has_dates(self) -> bool:
        """Whether `times` count from 1970."""
        return self.kind in ("date", "epoch", "calendar")

    @property
    def has_unit(self) -> bool:
        return self.has_dates or self.kind == "elapsed"

    @property
    def is_known(self) -> Flags:
        return ~np.isnan(self.times)

    @property
    def has_time_of_day(self) -> bool:
        """Whether there are more times of day than a change of time zone would give to plain dates."""
        return self.has_dates and len(np.unique(self.times[self.is_known] % SECONDS_PER_DAY)) > 3

    def filled(self) -> Floats:
        """The times, in which a row with none counts as the earliest: it is learned from, and never held out."""
        return np.where(self.is_known, self.times, np.nanmin(self.times))

    def take(self, selection: Flags) -> "Timeline":
        return Timeline(self.name, self.kind, self.times[selection])


def read_timeline(table: Table, name: str, rows: Ints) -> Timeline:
    """Reads a column of times or numbers in the given `rows`."""
    values = as_floats(table.columns[name])[rows]
    known = values[~np.isnan(values)]
    if table.type_of(name) == "datetime":
        return Timeline(name, "date", values)
    if len(known) == 0:
        return Timeline(name, "order", values)
    for ticks in _TICKS_PER_SECOND:
        if _EPOCH_SECONDS[0] * ticks <= known.min() and known.max() <= _EPOCH_SECONDS[1] * ticks:
            return Timeline(name, "epoch" if ticks == 1 else "calendar", values / ticks)
    seconds = _parse_digits_as_dates(values)
    if seconds is not None:
        return Timeline(name, "calendar", seconds)
    for word in names.words_of(name):
        if word in names.SECONDS_BY_UNIT:
            return Timeline(name, "elapsed", values * names.SECONDS_BY_UNIT[word])
    return Timeline(name, "order", values)


def _parse_digits_as_dates(values: Floats) -> Floats | None:
    """Returns numbers such as 20240131 or 202401 as seconds since 1970, or None unless all are such dates."""
    is_known = ~np.isnan(values)
    known = values[is_known]
    if known.min() > 0 and known.max() <= _YEARS[1] * 100:
        known = 100 * known + 1
    if known.min() < _YEARS[0] * 10_000 or known.max() > _YEARS[1] * 10_000 or (known != known.round()).any():
        return None
    years, month_and_day = np.divmod(known.astype(np.int64), 10_000)
    months, days = np.divmod(month_and_day, 100)
    if not ((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all():
        return None
    first_days = (12 * (years - 1970) + months - 1).astype("datetime64[M]").astype("datetime64[D]")
    seconds = np.full(len(values), np.nan)
    seconds[is_known] = (first_days.astype(np.int64) + days - 1) * SECONDS_PER_DAY
    return seconds


def history_needs_time(unusable: str | None = None) -> InvalidInput:
    """The error for a history with no time, or with only an `unusable` one."""
    cause = "history needs each row's time, and no column was found that gives it."
    if unusable is not None:
        cause = f"history needs a time, and {quote(unusable)} has too few rows of some class early or late."
    remedy = "Name the column in time, or set history to false."
    return InvalidInput(
        "time_required", cause, remedy=remedy, parts={"option": "time", "for": "history"}, at="/history"
    )


def list_timelines(table: Table, rows: Ints, columns: Collection[str]) -> list[Timeline]:
    """Returns those of the `columns` that may say when each row came."""
    timelines = []
    for name in columns:
        if table.type_of(name) == "category" or names.has_word(name, names.NO_EVENT):
            continue
        timeline = read_timeline(table, name, rows)
        if timeline.is_known.mean() < 1 - _MAX_MISSING_SHARE:
            continue
        if _may_be_time(timeline):
            if len(np.unique(timeline.times[timeline.is_known])) >= _MIN_DISTINCT_TIMES:
                timelines.append(timeline)
        elif _is_serial_id(name, as_floats(table.columns[name])[rows]):
            timelines.append(Timeline(name, "serial", as_floats(table.columns[name])[rows]))
    return timelines


def list_numbers(table: Table, rows: Ints, columns: Collection[str]) -> Iterator[Timeline]:
    """Yields the columns of numbers that nothing rules out as the time."""
    for name in columns:
        if table.type_of(name) != "number" or names.has_word(name, names.NO_EVENT | names.DURATION):
            continue
        timeline = read_timeline(table, name, rows)
        if timeline.is_known.all() and len(np.unique(timeline.times)) >= _MIN_DOUBTFUL_TIMES:
            yield timeline


def has_a_sign_of_time(number: Timeline) -> bool:
    """Whether a number's size or name, or the file's order, suggests a time."""
    if names.names_an_entity(number.name):
        if len(np.unique(number.times)) == len(number.times):
            return True  # a row's id
        if names.has_word(number.name, names.SUBJECT):
            return False  # files are often sorted by customer
    return number.has_dates or names.has_word(number.name, names.TIME) or _rises_with_rows(number.times)


def has_a_faint_sign_of_time(number: Timeline) -> bool:
    """Whether a number that is no id has the size of a spreadsheet's date, or orders each entity's rows."""
    if names.names_an_entity(number.name):
        return False
    first_day, last_day = _SPREADSHEET_DAYS
    return bool(first_day <= number.times.min() and number.times.max() <= last_day) or is_file_order(number.times)


def _may_be_time(timeline: Timeline) -> bool:
    name = timeline.name
    if timeline.has_dates and np.ptp(timeline.times[timeline.is_known]) > _MAX_SPAN_SECONDS:
        return not names.names_an_entity(name) and is_file_order(timeline.times)
    if timeline.kind == "date":
        return True
    if names.names_an_entity(name):
        return False
    is_named_so = names.has_word(name, names.TIME)
    if timeline.has_dates:
        # Amounts and telephone numbers can be of an epoch's size, but they do not pass for yyyymmdd by chance.
        is_whole_days = timeline.kind == "calendar" and not timeline.has_time_of_day
        return is_named_so or is_whole_days or is_file_order(timeline.times)
    return is_named_so and not names.has_word(name, names.DURATION) and _rises_with_rows(timeline.times)


def _is_serial_id(name: str, values: Floats) -> bool:
    if (values != values.round()).any() or not _rises_with_rows(values) or len(np.unique(values)) < len(values):
        return False
    return names.names_an_entity(name) or bool(values.max() == values.min() + len(values) - 1)


def _rises_with_rows(values: Floats) -> bool:
    never_falls = bool((values[1:] >= values[:-1]).all())
    return never_falls or rank_correlation(np.arange(len(values), dtype=np.float64), values) >= _MIN_ORDER_CORRELATION


def is_file_order(times: Floats) -> bool:
    """Whether the file is sorted by these times, either way, or nearly so, or within each entity."""
    known = times[~np.isnan(times)]
    rises = np.count_nonzero(known[1:] > known[:-1])
    falls = np.count_nonzero(known[1:] < known[:-1])
    if max(rises, falls) >= max(1, _MIN_ORDERED_STEPS * (rises + falls)):
        return True
    return abs(rank_correlation(np.arange(len(times), dtype=np.float64), times)) >= _MIN_ORDER_CORRELATION


def rank_correlation(first: Floats, second: Floats, *, max_rows: int = 5000) -> float:
    """Spearman's correlation, over evenly spaced rows that have both values. It is 0 if either is constant."""
    rows = np.flatnonzero(~np.isnan(first) & ~np.isnan(second))
    rows = rows[:: 1 + len(rows) // max_rows]
    if len(rows) == 0 or any(values[rows].min() == values[rows].max() for values in (first, second)):
        return 0.0
    return float(np.corrcoef(_midranks(first[rows]), _midranks(second[rows]))[0, 1])


def _midranks(values: Floats) -> Ints:
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, side="left") + np.searchsorted(ordered, values, side="right")
