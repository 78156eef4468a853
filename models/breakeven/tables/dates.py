"""Dates and times as people write them. A time with no offset is taken as UTC."""

from __future__ import annotations

from typing import Literal

from breakeven._base.lazy_imports import pl
from breakeven.tables.options import DateOrder

_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[0-9]{1,2})"
_MONTHS = [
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
_NAME = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + r"|sept)\.?"
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r"\s?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<sign>[-+])(?P<east>[01][0-9])(?::?(?P<more>[0-5][0-9]))?)?)?"
)
_SPELLINGS: dict[DateOrder | Literal["any"], list[str]] = {
    "any": [
        rf"(?P<year>[0-9]{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_DAY}[ -]{_NAME}[ ,-]+{_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
        rf"{_DAY}\.{_MONTH}\.(?P<year>[0-9]{{4}})",
        rf"(?P<day>[0-9]{{2}})\.(?P<month>[0-9]{{2}})\.{_YEAR}",
    ],
    "dmy": [rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}"],
    "mdy": [rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"],
}
_MONTH_NUMBERS = {name[:3]: str(number) for number, name in enumerate(_MONTHS, start=1)}


def utc_time() -> pl.Datetime:
    return pl.Datetime("us", "UTC")


def read_dates(text: pl.Series) -> dict[DateOrder, pl.Series]:
    """The column read day first and month first; null where a cell is no date in that order."""
    distinct = text.drop_nulls().unique()
    lower = distinct.str.to_lowercase()
    readings: dict[DateOrder, pl.Series] = {}
    either = _read(lower, _SPELLINGS["any"], pl.repeat(None, len(lower), dtype=utc_time(), eager=True))
    for order in ("dmy", "mdy"):
        times = _read(lower, _SPELLINGS[order], either)
        readings[order] = text.replace_strict(distinct, times, default=None, return_dtype=utc_time())
    return readings


def _read(lower: pl.Series, spellings: list[str], found: pl.Series) -> pl.Series:
    for spelling in spellings:
        pattern = f"^{spelling}{_CLOCK}$"
        if found.has_nulls() and lower.str.contains(pattern).any():
            times = lower.str.extract_groups(pattern).struct.unnest().select(_time()).to_series()
            found = found.zip_with(found.is_not_null(), times)
    return found


def _time() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    year, hour, half = pl.col("year"), number("hour"), pl.col("half")
    century = pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < "69").then(20).otherwise(19)
    month = pl.col("month").str.head(3).replace(_MONTH_NUMBERS)
    day = pl.format("{}{}-{}-{}", century, year, month, "day").str.to_datetime("%Y-%m-%d", strict=False)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (60 * number("east") + number("more")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    return (day + pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))).cast(utc_time())
