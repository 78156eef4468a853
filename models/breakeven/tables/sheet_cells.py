"""Cells as a workbook holds them: each has a type of its own, whatever the rest of its column is.

A column of them is a series of structs, with these fields:

- `kind`: a `CellKind`, or null for an empty cell.
- `text`: the cell as it would stand in a clean CSV file.
- `number`: what a workbook stores for a number or a boolean. For a date, a time or a duration it counts days.
- `format`: the number format, where one is known.
"""

from __future__ import annotations

from enum import StrEnum

from breakeven._base.lazy_imports import pl

DATE_FORMAT = "yyyy-mm-dd"
DATETIME_FORMAT = "yyyy-mm-dd hh:mm:ss"
TIME_FORMAT = "hh:mm:ss"
DURATION_FORMAT = "[h]:mm:ss"

MAX_DIGITS = 15  # Excel rounds a number to so many

_MICROSECONDS_PER_DAY = 86_400 * 10**6
_DAY_OF_1970 = 25_569  # as Excel counts
_DAY_OF_MARCH_1900 = 61  # Excel counts a 29 February before it, which never was
_DAY_OF_YEAR_10000 = 2_958_466

_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?$"
_CODE = r"^(?:0[0-9]+|-?[0-9]{16,})$"
_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
_DATETIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$"
_TIME = r"^[0-9]{2}:[0-9]{2}(?::[0-9]{2})?$"


class CellKind(StrEnum):
    """What a cell holds. Dates, times and durations are numbers with a format."""

    TEXT = "text"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ERROR = "error"  # such as #REF!
    UNSAVED_FORMULA = "unsaved_formula"  # its text is the formula


def sheet_cells(
    kind: CellKind, text: pl.Series, number: pl.Series | None = None, number_format: pl.Series | str | None = None
) -> pl.Series:
    """A column of cells of one kind. Those with no text are empty."""
    cells = pl.struct(
        kind=pl.when(pl.lit(text).is_not_null()).then(pl.lit(kind.value, pl.Enum(CellKind))),
        text=pl.lit(text).cast(pl.String),
        number=pl.lit(number).cast(pl.Float64),
        format=pl.lit(number_format).cast(pl.String),
    )
    return pl.select(cells).to_series().alias("")


def first_filled(*columns: pl.Series) -> pl.Series:
    """In each row, the first of the columns' cells that is not empty."""
    cells = columns[0]
    for column in columns[1:]:
        cells = cells.zip_with(cells.struct.field("kind").is_not_null(), column)
    return cells


def cells_from_values(values: pl.Series) -> pl.Series:
    """A typed column as cells. What a workbook cannot hold unchanged, such as an id of 19 digits, becomes text."""
    dtype = values.dtype
    if dtype == pl.Struct:  # cells already
        return values
    if dtype == pl.Boolean:
        return sheet_cells(CellKind.BOOLEAN, values.cast(pl.String), values)
    if dtype.is_temporal():
        return _cells_from_times(values)
    text = values.cast(pl.String)
    if dtype.is_float():
        return _numbers_or_text(text, text.cast(pl.Float64), values.is_finite())  # by its text, a Float32 0.1 stays 0.1
    if dtype.is_numeric():
        digits = text.str.replace(r"(\.[0-9]*?)0*$", "$1").str.replace_all("[-.]", "").str.strip_chars_start("0")
        if (digits.str.len_bytes() <= MAX_DIGITS).all():
            return sheet_cells(CellKind.NUMBER, text, text.cast(pl.Float64))
    return sheet_cells(CellKind.TEXT, text)


def cells_from_text(text: pl.Series, *, point_is_decimal: bool) -> pl.Series:
    """A column of a text file as cells: plain numbers, booleans and ISO dates and times get their type.

    A column that has codes, such as 007, stays text throughout.
    """
    as_text = sheet_cells(CellKind.TEXT, text)
    if text.str.contains(_CODE).any():
        return as_text

    def matching(pattern: str) -> pl.Series:
        return text.set(~text.str.contains(pattern).fill_null(False), None)

    numbers = matching(_NUMBER)
    if not point_is_decimal:
        numbers = numbers.set(numbers.str.contains(".", literal=True).fill_null(False), None)
    clock = matching(_TIME).str.replace(r"^(..:..)$", "$1:00")
    typed_columns = [
        numbers.cast(pl.Float64),
        matching("(?i)^(?:true|false)$").str.to_lowercase() == "true",
        matching(_DATE).str.to_date("%Y-%m-%d", strict=False),
        matching(_DATETIME).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False),
        clock.str.to_time("%H:%M:%S", strict=False),
    ]
    return first_filled(*(cells_from_values(column) for column in typed_columns if column.count()), as_text)


def number_text(numbers: pl.Series) -> pl.Series:
    """Floats in their shortest exact spelling; whole ones have no point."""
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _cells_from_times(values: pl.Series) -> pl.Series:
    """A column of dates, times or durations as cells. A duration's text is its number of seconds."""
    if values.dtype == pl.Duration:
        microseconds = values.dt.total_microseconds()
        text = number_text(microseconds / 10**6)
        return sheet_cells(CellKind.NUMBER, text, microseconds / _MICROSECONDS_PER_DAY, DURATION_FORMAT)
    if values.dtype == pl.Time:
        days = values.cast(pl.Duration("us")).dt.total_microseconds() / _MICROSECONDS_PER_DAY
        return sheet_cells(CellKind.NUMBER, values.dt.to_string("%H:%M:%S%.f"), days, TIME_FORMAT)
    times = values.cast(pl.Datetime("us"))  # in UTC, if they had a zone
    days = times.dt.epoch("us") / _MICROSECONDS_PER_DAY + _DAY_OF_1970
    number_format = DATE_FORMAT if (days % 1 == 0).all() else DATETIME_FORMAT
    days = days.zip_with((days >= _DAY_OF_MARCH_1900).fill_null(True), days - 1)
    is_in_calendar = days.is_between(1, _DAY_OF_YEAR_10000, closed="left")
    return _numbers_or_text(times.dt.to_string("%Y-%m-%d %H:%M:%S%.f"), days, is_in_calendar, number_format)


def _numbers_or_text(
    text: pl.Series, numbers: pl.Series, is_number: pl.Series, number_format: str | None = None
) -> pl.Series:
    as_numbers = sheet_cells(CellKind.NUMBER, text, numbers, number_format)
    if is_number.all():
        return as_numbers
    return as_numbers.zip_with(is_number.fill_null(False), sheet_cells(CellKind.TEXT, text))
