"""Dates and times as people write them. A time with no offset is taken as UTC.

`read_dates` reads a column with polars, and `read_date` one value without it. They share their patterns.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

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

# Hours east of UTC. CST, IST and BST are not here, because each names several zones.
_ZONE_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "hkt": 8,
    "sgt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}

# The patterns match text in lower case.
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_FULL_YEAR = r"(?P<year>[0-9]{4})"
_RECENT_YEAR = r"(?P<year>(?:19|20)[0-9]{2})"
_MONTH = r"(?P<month>[0-9]{1,2})"
_MONTH_NAME = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTH_NAMES) + r"|sept)\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_TWO_DIGIT_MONTH = r"(?P<month>[0-9]{2})"
_TWO_DIGIT_DAY = r"(?P<day>[0-9]{2})"
_NO_DAY = r"(?P<day>)"  # a month stands for its first day
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_CLOCK = r"(?P<hour>[01]?[0-9]|2[0-3])[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-5][0-9](?:[.,][0-9]+)?))?"
_OFFSET = r"(?P<offset_sign>[-+])(?P<offset_hours>[01][0-9])(?::?(?P<offset_minutes>[0-5][0-9]))?"
_AM_OR_PM = r"(?:(?P<am_or_pm>[ap])\.?m\.?)?"
_NAMED_OFFSET = rf"(?:gmt|utc)?{_OFFSET}(?: (?:{'|'.join(_ZONE_HOURS)}))?"  # GMT+0100, or +0100 CET
_ZONE = rf"\s?{_AM_OR_PM} ?(?:(?P<zone>{'|'.join(_ZONE_HOURS)})|{_NAMED_OFFSET})?"
_OPTIONAL_TIME = rf"(?:(?:t|:|,? +| at | - ){_CLOCK}{_ZONE})?"
_DIGITS_CLOCK = r"(?P<hour>[01][0-9]|2[0-3]):?(?P<minute>[0-5][0-9]):?(?P<second>[0-5][0-9])?"


def _with_time(*dates: str) -> list[str]:
    return [f"^{date}{_OPTIONAL_TIME}$" for date in dates]


_DATES_IN_EITHER_ORDER = _with_time(
    rf"{_FULL_YEAR}(?:[-/]|\. ?){_MONTH}(?:[-/]|\. ?){_DAY}\.?",  # 2026-04-03
    rf"{_WEEKDAY}{_DAY}(?:[ /-]|\. ?){_MONTH_NAME}[ ,./-]+{_YEAR}",  # 3 April 2026
    rf"{_WEEKDAY}{_MONTH_NAME}[ /-]{_DAY}(?:,? |[/-]){_YEAR}",  # April 3, 2026
    rf"{_FULL_YEAR}[ /-]{_MONTH_NAME}[ /-]{_DAY}",  # 2026-Apr-03
    rf"{_TWO_DIGIT_DAY}{_MONTH_NAME}{_YEAR}",  # 03APR2026, from SAS
    rf"{_MONTH_NAME}[ /-]?{_RECENT_YEAR}{_NO_DAY}",  # Apr-2026
    rf"{_RECENT_YEAR}[ /-]{_MONTH_NAME}{_NO_DAY}",  # 2026-Apr
    rf"{_RECENT_YEAR}[-/m]{_TWO_DIGIT_MONTH}{_NO_DAY}",  # 2026-04, or 2026M04
    rf"{_TWO_DIGIT_MONTH}[-/]{_RECENT_YEAR}{_NO_DAY}",  # 04/2026
    rf"{_FULL_YEAR}年{_MONTH}月{_DAY}日",
)
_DATES_IN_EITHER_ORDER.append(rf"^{_WEEKDAY}{_MONTH_NAME} +{_DAY} {_CLOCK}{_ZONE} {_FULL_YEAR}$")  # as `date` prints it
_DATES_IN_EITHER_ORDER.append(  # 20260403T133000Z
    rf"^{_RECENT_YEAR}{_TWO_DIGIT_MONTH}{_TWO_DIGIT_DAY}[t ]{_DIGITS_CLOCK}{_ZONE}$"
)
_DATES_BY_ORDER: dict[DateOrder, list[str]] = {
    "dmy": _with_time(
        rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}",
        rf"{_DAY}\. ?{_MONTH}\. ?{_FULL_YEAR}\.?",  # 3.4.2026
        rf"{_TWO_DIGIT_DAY}\.{_TWO_DIGIT_MONTH}\.{_YEAR}",  # 03.04.26, but not the version number 3.4.26
    ),
    "mdy": _with_time(
        rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
        rf"{_MONTH}\. ?{_DAY}\. ?{_FULL_YEAR}\.?",
        rf"{_TWO_DIGIT_MONTH}\.{_TWO_DIGIT_DAY}\.{_YEAR}",
    ),
}
# 20260403 or 20260403133000, which a column of floats writes with ".0".
_DATE_OF_DIGITS = rf"^{_FULL_YEAR}{_TWO_DIGIT_MONTH}{_TWO_DIGIT_DAY}(?:[t ]?{_DIGITS_CLOCK}{_ZONE})?(?:\.0+)?$"
_MAY_BE_A_DATE = r"^(?:[0-9]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun).*[0-9]"
_MAX_DATE_LENGTH = 100

DOTTED_DATE = r"^[0-9]{1,2}\."  # the start of 03.04.2026, which has its day first unless something says otherwise


def utc_time() -> pl.Datetime:
    """The type of every column of times. It is a function so that polars is not imported before it is needed."""
    return pl.Datetime("us", "UTC")


def read_dates(text: pl.Series) -> dict[DateOrder, pl.Series]:
    """The column read day first and month first; null where a cell is no date in that order."""
    distinct = text.drop_nulls().unique()
    lower_case = distinct.str.to_lowercase()
    may_be_date = lower_case.str.contains(_MAY_BE_A_DATE)  # spares a column of words all the patterns
    distinct = distinct.filter(may_be_date)
    lower_case = lower_case.filter(may_be_date)
    no_times = pl.repeat(None, len(distinct), dtype=utc_time(), eager=True)
    in_either_order = _fill_in_times(no_times, lower_case, [*_DATES_IN_EITHER_ORDER, _DATE_OF_DIGITS])
    readings = {}
    for order, order_patterns in _DATES_BY_ORDER.items():
        times = _fill_in_times(in_either_order, lower_case, order_patterns)
        readings[order] = text.replace_strict(distinct, times, default=None, return_dtype=utc_time())
    return readings


def read_date(text: str, order: DateOrder | None) -> datetime | None:
    """One value as a UTC time; None if it is no date. With no `order`, it must be the same date in both."""
    if order is None:
        day_first = read_date(text, "dmy")
        return day_first if day_first == read_date(text, "mdy") else None
    if len(text) > _MAX_DATE_LENGTH:
        return None
    lower_case = text.strip().lower()
    for pattern in (*_DATES_BY_ORDER[order], *_DATES_IN_EITHER_ORDER, _DATE_OF_DIGITS):
        found = re.match(pattern, lower_case)
        if found is not None:
            return _time_from_match(found)
    return None


def _time_from_match(found: re.Match[str]) -> datetime | None:
    """The UTC time, or None where the calendar or the clock has no such time."""
    year = found["year"]
    if len(year) == 2:
        year = ("20" if year < _FIRST_YEAR_OF_1900S else "19") + year
    month = _MONTH_NUMBERS.get(found["month"][:3], found["month"])
    hour = int(found["hour"] or 0)
    if found["am_or_pm"] == "a" and hour > 12:
        return None
    if found["am_or_pm"]:
        hour = hour % 12 + (12 if found["am_or_pm"] == "p" else 0)
    offset = timedelta(hours=int(found["offset_hours"] or 0), minutes=int(found["offset_minutes"] or 0))
    if found["offset_sign"] == "-":
        offset = -offset
    offset += timedelta(hours=_ZONE_HOURS.get(found["zone"], 0))
    seconds = float((found["second"] or "0").replace(",", "."))
    clock = timedelta(hours=hour, minutes=int(found["minute"] or 0), seconds=seconds)
    try:
        return datetime(int(year), int(month), int(found["day"] or 1), tzinfo=UTC) + (clock - offset)
    except (ValueError, OverflowError):
        return None


def _fill_in_times(times: pl.Series, text: pl.Series, patterns: list[str]) -> pl.Series:
    """Fills each null of `times` by the first pattern that reads that cell of `text`."""
    for pattern in patterns:
        if times.has_nulls() and text.str.contains(pattern).any():
            groups = text.str.extract_groups(pattern).struct.unnest()
            times = times.zip_with(times.is_not_null(), groups.select(_time_from_groups()).to_series())
    return times


def _time_from_groups() -> pl.Expr:
    """The UTC time, from a frame that has a column for each of the patterns' groups."""
    stated_hour = _number("hour")
    hour = (
        pl.when(pl.col("am_or_pm").is_null())
        .then(stated_hour)
        .when(pl.col("am_or_pm") == "p")
        .then(stated_hour % 12 + 12)
        .when(stated_hour <= 12)  # 13:30 am is no time
        .then(stated_hour % 12)
    )
    offset_sign = pl.when(pl.col("offset_sign") == "-").then(-1).otherwise(1)
    offset_minutes = (60 * _number("offset_hours") + _number("offset_minutes")) * offset_sign
    offset_minutes += 60 * pl.col("zone").replace_strict(_ZONE_HOURS, default=0)
    seconds = 60 * (60 * hour + _number("minute") - offset_minutes) + _number("second")
    return (_date_from_groups() + pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))).cast(utc_time())


def _date_from_groups() -> pl.Expr:
    year = pl.col("year")
    century = (
        pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < _FIRST_YEAR_OF_1900S).then(20).otherwise(19)
    )
    month = pl.col("month").str.head(3).replace(_MONTH_NUMBERS)
    day = pl.col("day").replace("", "1")
    return pl.format("{}{}-{}-{}", century, year, month, day).str.to_datetime("%Y-%m-%d", strict=False)


def _number(group: str) -> pl.Expr:
    """A group's value, or 0 where it did not match."""
    return pl.col(group).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
