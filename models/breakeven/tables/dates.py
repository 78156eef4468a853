"""Dates and times as people write them. A time with no offset is taken as UTC."""

from __future__ import annotations

from breakeven._base.lazy_imports import pl
from breakeven.tables.options import DateOrder

_MONTH_NAMES = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {name[:3]: str(number) for number, name in enumerate(_MONTH_NAMES, start=1)}
_FIRST_YEAR_OF_1900S = "69"  # of a two-digit year, as in POSIX

# The patterns match text in lower case.
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_FULL_YEAR = r"(?P<year>[0-9]{4})"
_MONTH = r"(?P<month>[0-9]{1,2})"
_MONTH_NAME = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTH_NAMES) + r"|sept)\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_CLOCK = r"(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
_OFFSET = r"z|utc|gmt|(?P<offset_sign>[-+])(?P<offset_hours>[01][0-9])(?::?(?P<offset_minutes>[0-5][0-9]))?"
_OPTIONAL_TIME = rf"(?:(?:t|,? +){_CLOCK}\s?(?P<am_or_pm>[ap]m)? ?(?:{_OFFSET})?)?"

_DATES_IN_EITHER_ORDER = [
    rf"{_FULL_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",  # 2026-04-03
    rf"{_DAY}[ -]{_MONTH_NAME}[ ,-]+{_YEAR}",  # 3 April 2026
    rf"{_MONTH_NAME} {_DAY},? {_YEAR}",  # April 3, 2026
    rf"{_DAY}\.{_MONTH}\.{_FULL_YEAR}",  # 3.4.2026
    rf"(?P<day>[0-9]{{2}})\.(?P<month>[0-9]{{2}})\.{_YEAR}",  # 03.04.26, but not the version number 3.4.26
]
_DATES_BY_ORDER: dict[DateOrder, list[str]] = {
    "dmy": [rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}"],
    "mdy": [rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"],
}


def utc_time() -> pl.Datetime:
    """The type of every column of times. It is a function so that polars is not imported before it is needed."""
    return pl.Datetime("us", "UTC")


def read_dates(text: pl.Series) -> dict[DateOrder, pl.Series]:
    """The column read day first and month first; null where a cell is no date in that order."""
    distinct = text.drop_nulls().unique()
    lower_case = distinct.str.to_lowercase()
    no_times = pl.repeat(None, len(distinct), dtype=utc_time(), eager=True)
    in_either_order = _fill_in_times(no_times, lower_case, _DATES_IN_EITHER_ORDER)
    readings = {}
    for order, date_patterns in _DATES_BY_ORDER.items():
        times = _fill_in_times(in_either_order, lower_case, date_patterns)
        readings[order] = text.replace_strict(distinct, times, default=None, return_dtype=utc_time())
    return readings


def _fill_in_times(times: pl.Series, text: pl.Series, date_patterns: list[str]) -> pl.Series:
    """Fills each null of `times` by the first pattern that reads that cell of `text`."""
    for date_pattern in date_patterns:
        pattern = f"^{date_pattern}{_OPTIONAL_TIME}$"
        if times.has_nulls() and text.str.contains(pattern).any():
            groups = text.str.extract_groups(pattern).struct.unnest()
            times = times.zip_with(times.is_not_null(), groups.select(_time_from_groups()).to_series())
    return times


def _time_from_groups() -> pl.Expr:
    """The UTC time, from a frame that has a column for each of the patterns' groups."""
    hour = _number("hour")
    hours_past_noon = pl.when(pl.col("am_or_pm") == "pm").then(12).otherwise(0)
    hour = pl.when(pl.col("am_or_pm").is_null()).then(hour).otherwise(hour % 12 + hours_past_noon)
    offset_sign = pl.when(pl.col("offset_sign") == "-").then(-1).otherwise(1)
    offset_minutes = (60 * _number("offset_hours") + _number("offset_minutes")) * offset_sign
    seconds = 60 * (60 * hour + _number("minute") - offset_minutes) + _number("second")
    return (_date_from_groups() + pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))).cast(utc_time())


def _date_from_groups() -> pl.Expr:
    year = pl.col("year")
    century = (
        pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < _FIRST_YEAR_OF_1900S).then(20).otherwise(19)
    )
    month = pl.col("month").str.head(3).replace(_MONTH_NUMBERS)
    return pl.format("{}{}-{}-{}", century, year, month, "day").str.to_datetime("%Y-%m-%d", strict=False)


def _number(group: str) -> pl.Expr:
    """A group's value, or 0 where it did not match."""
    return pl.col(group).cast(pl.Float64).fill_null(0)
