"""Reads one column of a raw table as numbers, times or categories."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.dates import read_dates, utc_time
from breakeven.tables.numbers import NumberReadings, finite_or_null
from breakeven.tables.options import ColumnType, DecimalMark, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of

T = TypeVar("T")

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?")

_SECONDS_PER_DAY = 86400
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
# The start of the year 1 and the end of the year 9999, in days since 1970.
_FIRST_DAY = -719_162
_LAST_DAY = 2_932_897


class ParsedColumn(NamedTuple):
    """A column's values, and which of its cells could not be read. A value is null where a cell is missing or bad."""

    values: pl.Series
    bad: Flags


class AmbiguousColumn(InvalidInput):
    """A column does not show its decimal mark or its date order. More rows might."""

    column = ""


class Cells:
    """Reads a raw table's columns under one set of options.

    `interpretations` records what each column of text was taken to mean, so that the parts of a large file can be held
    to one reading. Its keys are the column's key, and `spelling` (the decimal mark or date order) or `unit`.
    """

    def __init__(self, table: RawTable, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self._stated_missing_words = {key_of(word) for word in options.missing}
        self.missing_words = {*MISSING_WORDS, *self._stated_missing_words}
        self.interpretations: dict[tuple[str, str], str] = {}
        self._readings: dict[str, NumberReadings] = {}

    def describe_cell(self, name: str, row: int) -> str:
        """The opening of a sentence that says where a cell is and what it holds."""
        value = self.text(name)[row]
        return f"Column {quote(name)}, {self.table.describe_row(row)}, has {quote(value)}"

    def cell_parts(self, name: str, row: int) -> dict[str, Any]:
        """What `describe_cell` says, as the parts of an error."""
        return {"column": name, **self.table.row_parts(row), "value": clip(self.text(name)[row])}

    def text(self, name: str) -> pl.Series:
        """The column as text, without outer spaces."""
        cells = self.table.columns[name]
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise InvalidInput(
                "nested_column",
                f"Column {quote(name)} holds values that are no numbers, text or times, such as lists or bytes.",
                remedy="Convert it or remove it.",
                parts={"column": name},
            )
        if cells.dtype in (pl.Date, pl.Datetime) and self.times(name).bad.any():
            cells = cells.to_physical()  # a time that no calendar can spell is shown as its number
        if cells.dtype.is_decimal():  # a whole number is the same code at any scale
            return cells.cast(pl.String).str.replace(r"\.0+$", "")
        return cells.cast(pl.String).str.strip_chars()

    def present(self, name: str) -> pl.Series:
        """The text, with null for each spelling of "no number" or "no time"."""
        return _words_to_null(self.text(name), self.missing_words | {"none"})

    def categories(self, name: str) -> pl.Series:
        """The text, with null for missing. Among other codes of two capitals, `NA` is Namibia."""
        text = self.text(name)
        other_values = _words_to_null(text.unique(), self.missing_words).drop_nulls()
        holds_country_codes = len(other_values) > 0 and other_values.str.contains("^[A-Z]{2}$").all()
        if holds_country_codes and "na" not in self._stated_missing_words:
            return _words_to_null(text, self.missing_words - {"na"})
        return _words_to_null(text, self.missing_words)

    def readings(self, name: str) -> NumberReadings:
        """The column read as numbers, with each decimal mark that it may have."""
        if name not in self._readings:
            self._readings[name] = self._read_with_each_mark(name)
        return self._readings[name]

    def numbers(self, name: str) -> ParsedColumn:
        """The column as Float64. An infinity is a bad cell."""
        cells = self.table.columns[name]
        if cells.dtype.is_numeric():
            floats = cells.cast(pl.Float64)
            values = finite_or_null(floats)
            bad = np.isinf(floats.to_numpy())
        else:
            values, bad = self._numbers_from_text(name)
        if self.options.missing:  # some may be numbers, such as -999
            sentinels = pl.Series(self.options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
            values = values.replace(sentinels.drop_nulls().unique(), None)
        return ParsedColumn(values, bad)

    def times(self, name: str) -> ParsedColumn:
        """The column as UTC times. Text is read in the stated date order, or else in the one that reads more cells."""
        cells = self.table.columns[name]
        if cells.dtype in (pl.Date, pl.Datetime):
            return _typed_times(cells)
        text = self.present(name)
        readings = read_dates(text)
        day_first = readings["dmy"]
        month_first = readings["mdy"]
        differing_rows = day_first.ne_missing(month_first).arg_true()
        order = self._known_spelling(name, self.options.date_order)
        if order is None:
            if day_first.count() == month_first.count() and len(differing_rows):
                raise self._ambiguous_date(name, differing_rows[0])
            order = "dmy" if day_first.count() >= month_first.count() else "mdy"
        if len(differing_rows):
            self.interpretations[key_of(name), "spelling"] = order
        return ParsedColumn(readings[order], _unread(readings[order], text))

    def votes(self, name: str, column_type: ColumnType) -> dict[Any, int]:
        """How many of a column's cells each decimal mark, or each date order, can read."""
        text = self.present(name)
        if column_type == "datetime":
            return {order: times.count() for order, times in read_dates(text).items()}
        readings = NumberReadings.of(text, point_is_decimal=False)
        return {mark: numbers.count() for mark, numbers in readings.by_mark.items()}

    def _known_spelling(self, name: str, stated: T | None) -> T | None:
        """The decimal mark or date order that the user stated, or else that the whole of a larger file showed."""
        if stated is not None:
            return stated
        return self.options.known_spellings.get(key_of(name))

    def _read_with_each_mark(self, name: str) -> NumberReadings:
        mark = self._known_spelling(name, self.options.decimal) or self.table.decimal
        cells = self.table.columns[name]
        if mark == "." and cells.dtype == pl.String:  # the quick way, for a column of nothing but plain numbers
            plain = cells.cast(pl.Float64, strict=False)
            if finite_or_null(plain).count() == cells.count():
                return NumberReadings({".": plain})
        return NumberReadings.of(self.present(name), point_is_decimal=mark == ".")

    def _numbers_from_text(self, name: str) -> ParsedColumn:
        readings = self.readings(name)
        values = readings.by_mark[self._choose_mark(name, readings)]
        self._check_one_unit(name, readings)
        if values.null_count() > self.table.columns[name].null_count():
            return ParsedColumn(values, _unread(values, self.present(name)))
        return ParsedColumn(values, np.zeros(len(values), bool))

    def _choose_mark(self, name: str, readings: NumberReadings) -> DecimalMark:
        """The decimal mark that is stated, or else that the column shows, or else that the other columns show."""
        if "," not in readings.by_mark:
            self.interpretations[key_of(name), "spelling"] = "."
            return "."
        mark = self._known_spelling(name, self.options.decimal) or readings.shown_mark()
        if mark is None:
            ambiguous_row = readings.first_ambiguous_row()
            if ambiguous_row is None:
                return "."  # either gives the same
            mark = self._mark_of_table
            if mark is None:
                raise self._ambiguous_number(name, ambiguous_row)
        self.interpretations[key_of(name), "spelling"] = mark
        return mark

    @cached_property
    def _mark_of_table(self) -> DecimalMark | None:
        """The decimal mark that the file's number columns show, if they agree."""
        marks = set()
        for name, cells in self.table.columns.items():
            if cells.dtype == pl.String and self.readings(name).readable().sum() == self.present(name).count():
                marks.add(self.readings(name).shown_mark())
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def _check_one_unit(self, name: str, readings: NumberReadings) -> None:
        """Refuses a column that mixes currencies, or percentages with anything else. Zero is the same in any unit."""
        units = readings.units
        if units is None:
            return
        # A bare amount is in its column's currency, but a bare 5 among percentages may be 5% or 500%.
        if (units == "%").any():
            units = units.fill_null("")
        is_not_zero = (readings.by_mark["."] != 0).fill_null(True)
        rows = (readings.readable() & units.is_not_null() & is_not_zero).arg_true()
        if rows.is_empty():
            return
        first_row = rows[0]
        self.interpretations[key_of(name), "unit"] = units[first_row]
        rows_in_other_units = rows.filter(units.gather(rows) != units[first_row])
        if len(rows_in_other_units):
            other_row = rows_in_other_units[0]
            raise InvalidInput(
                "mixed_units",
                f"{self.describe_cell(name, other_row)}, and {self.table.describe_row(first_row)} has "
                f"{quote(self.text(name)[first_row])}.",
                remedy="Write the whole column in one unit.",
                parts=self.cell_parts(name, other_row),
            )

    def _ambiguous_date(self, name: str, row: int) -> AmbiguousColumn:
        error = AmbiguousColumn(
            "ambiguous_date",
            f"{self.describe_cell(name, row)}, and the column does not show whether the day or the month comes first.",
            remedy="Say which with ?date_order=dmy or ?date_order=mdy.",
            parts=self.cell_parts(name, row),
        )
        error.column = name
        return error

    def _ambiguous_number(self, name: str, row: int) -> AmbiguousColumn:
        error = AmbiguousColumn(
            "ambiguous_number",
            f"{self.describe_cell(name, row)}, and the file does not show whether that mark is a decimal or a "
            "thousands mark.",
            remedy="Name the decimal mark with ?decimal=point or ?decimal=comma.",
            parts=self.cell_parts(name, row),
        )
        error.column = name
        return error


def _typed_times(cells: pl.Series) -> ParsedColumn:
    """A Date or Datetime column in UTC. A time outside the years 1 to 9999 is a bad cell."""
    days = cells.to_physical().cast(pl.Float64).to_numpy()
    if isinstance(cells.dtype, pl.Datetime):
        days = days / (_SECONDS_PER_DAY * _TICKS_PER_SECOND[cells.dtype.time_unit])
    bad = (days < _FIRST_DAY) | (days > _LAST_DAY)
    if bad.any():
        cells = cells.set(pl.Series(bad), None)
    return ParsedColumn(cells.cast(utc_time()), bad)


def _unread(values: pl.Series, text: pl.Series) -> Flags:
    """The cells that have text, and gave no value."""
    return (values.is_null() & text.is_not_null()).to_numpy()


def _words_to_null(text: pl.Series, words: set[str]) -> pl.Series:
    """`text`, with null for each cell that is one of `words` in any case."""
    alternatives = "|".join(pl.escape_regex(word) for word in sorted(words))
    is_word = text.str.contains(f"(?i)^(?:{alternatives})$")
    return text.set(is_word.fill_null(False), None) if is_word.any() else text
