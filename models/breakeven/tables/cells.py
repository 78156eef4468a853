"""Reads one column of a raw table as numbers, times or categories."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Flags
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.dates import DOTTED_DATE, read_dates, utc_time
from breakeven.tables.missing import MISSING_WORDS, NO_NUMBER_WORDS, is_na_a_code, words_to_null
from breakeven.tables.notation import PERCENT, PLAIN, Notation, missing_numbers, missing_times
from breakeven.tables.numbers import NumberReadings, finite_or_null
from breakeven.tables.options import ColumnType, DateOrder, DecimalMark, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of

T = TypeVar("T")

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
# The start of the year 1 and the end of the year 9999, in days since 1970.
_FIRST_DAY = -719_162
_LAST_DAY = 2_932_897

_IN_THOUSANDS = r"^[-+]?(?:0|[1-9][0-9]{0,2}(?:\.[0-9]{3})?)$"  # 950 or 1.100
_JSON_FRACTION = re.compile(r"[:,\[]\s*(?P<number>-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?)(?=[\s,}\]])")


class ParsedColumn(NamedTuple):
    """A column's values, and which of its cells could not be read. A value is null where a cell is missing or bad."""

    values: pl.Series
    bad: Flags


class AmbiguousColumn(InvalidInput):
    """A column does not show its decimal mark or its date order. More rows might."""

    column = ""


class Cells:
    """Reads a raw table's columns under one set of options.

    `notations` say, by column name, how a model's fields were written in training. Their words for no value and their
    units always hold. Their decimal marks and date orders settle what neither the options nor the cells show.

    `interpretations` records what each column of text was taken to mean, so that the parts of a large file can be held
    to one reading. Its keys are the column's key, and `spelling` (the decimal mark or date order) or `unit`.
    `assumed_spellings` names the columns that were read by custom, because nothing showed their mark or order.
    """

    def __init__(self, table: RawTable, options: ReadOptions, notations: Mapping[str, Notation] | None = None) -> None:
        self.table = table
        self.options = options
        self.interpretations: dict[tuple[str, str], str] = {}
        self.assumed_spellings: set[str] = set()
        self._notations = {key_of(name): notation for name, notation in (notations or {}).items()}
        self._readings: dict[str, NumberReadings] = {}
        self._date_readings: dict[str, dict[DateOrder, pl.Series]] = {}

    def stated_missing_words(self, name: str) -> tuple[str, ...]:
        """The words for no value that the options and the column's notation add to the usual ones."""
        return (*self.options.missing, *self._notation(name).missing)

    def take_for_missing(self, name: str, word: str) -> None:
        """Reads `word` as no value in this column from now on."""
        notation = self._notation(name)
        self._notations[key_of(name)] = replace(notation, missing=(*notation.missing, word))
        self._readings.pop(name, None)
        self._date_readings.pop(name, None)

    def describe_cell(self, name: str, row: int) -> str:
        """The opening of a sentence that says where a cell is and what it holds."""
        value = self.text(name)[row]
        return f"Column {quote(name)}, {self.table.describe_row(row, name)}, has {quote(value)}"

    def cell_parts(self, name: str, row: int) -> dict[str, Any]:
        """What `describe_cell` says, as the parts of an error."""
        return {"column": name, **self.table.row_parts(row, name), "value": clip(self.text(name)[row])}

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
        if cells.dtype in (pl.Date, pl.Datetime) and _typed_times(cells).bad.any():
            cells = cells.to_physical()  # a time that no calendar can spell is shown as its number
        if cells.dtype.is_decimal():  # a whole number is the same code at any scale
            return cells.cast(pl.String).str.replace(r"\.0+$", "")
        return cells.cast(pl.String).str.strip_chars()

    def present(self, name: str) -> pl.Series:
        """The text, with null for each spelling of "no number" or "no time"."""
        return words_to_null(self.text(name), [*NO_NUMBER_WORDS, *self.stated_missing_words(name)])

    def categories(self, name: str) -> pl.Series:
        """The text, with null for missing. Among codes of countries or regions, `NA` is one of them."""
        text = self.text(name)
        stated_words = self.stated_missing_words(name)
        other_values = words_to_null(text.unique(), [*MISSING_WORDS, *stated_words]).drop_nulls()
        usual_words = [word for word in MISSING_WORDS if word != "na"] if is_na_a_code(other_values) else MISSING_WORDS
        return words_to_null(text, [*usual_words, *stated_words])

    def readings(self, name: str) -> NumberReadings:
        """The column read as numbers, with each decimal mark that it may have."""
        if name not in self._readings:
            self._readings[name] = self._read_with_each_mark(name)
        return self._readings[name]

    def date_readings(self, name: str) -> dict[DateOrder, pl.Series]:
        """The column read as dates, day first and month first."""
        if name not in self._date_readings:
            self._date_readings[name] = read_dates(self.present(name))
        return self._date_readings[name]

    def is_date(self, name: str) -> pl.Series:
        """Whether each cell is a date in either order."""
        readings = self.date_readings(name)
        return readings["dmy"].is_not_null() | readings["mdy"].is_not_null()

    def numbers(self, name: str) -> ParsedColumn:
        """The column as Float64. An infinity is a bad cell, and so is a value in another unit than its notation's."""
        cells = self.table.columns[name]
        if cells.dtype.is_numeric():
            floats = cells.cast(pl.Float64)
            values = finite_or_null(floats)
            bad = np.isinf(floats.to_numpy())
        else:
            values, bad = self._numbers_from_text(name)
        sentinels = missing_numbers(self.stated_missing_words(name))
        if sentinels:
            values = values.set(values.is_in(sentinels).fill_null(False), None)
            if bad.any():  # an infinity may stand for no value too
                bad = bad & ~np.isin(self.text(name).cast(pl.Float64, strict=False).to_numpy(), sentinels)
        if self._notation(name).unit is not None:
            in_other_unit = self._is_in_other_unit(name, values)
            values = values.set(in_other_unit, None)
            bad = bad | in_other_unit.to_numpy()
        return ParsedColumn(values, bad)

    def times(self, name: str) -> ParsedColumn:
        """The column as UTC times."""
        cells = self.table.columns[name]
        order = None
        if cells.dtype in (pl.Date, pl.Datetime):
            values, bad = _typed_times(cells)
            if bad.any():
                bad = bad & self.present(name).is_not_null().to_numpy()
        else:
            text = self.present(name)
            readings = self.date_readings(name)
            order = self._choose_order(name, text, readings)
            values = readings[order or "dmy"]
            bad = _unread(values, text)
        order = order or self.options.date_order or self._notation(name).date_order
        sentinels = missing_times(self.stated_missing_words(name), order)
        if sentinels:
            values = values.set(pl.Series(np.isin(values.dt.epoch("us").to_numpy() / 1e6, sentinels)), None)
        return ParsedColumn(values, bad)

    def check_implied_point(self, name: str, numbers: pl.Series) -> None:
        """Refuses a column such as 1.100 in a comma-separated file, if the file hints that its points part thousands.

        `numbers` are the column's values.
        """
        is_implied = self.options.decimal is None and self.table.decimal == "." and not self.table.is_sparse
        if not is_implied or self.table.columns[name].dtype != pl.String:
            return
        fraction_rows = (numbers != numbers.floor()).arg_true()
        first_fraction = self.table.columns[name].gather(fraction_rows.head(1)).str.strip_chars()
        if first_fraction.is_empty() or not first_fraction.str.contains(_IN_THOUSANDS).all():
            return
        text = self.text(name).filter(numbers.is_not_null())
        if not text.str.contains(_IN_THOUSANDS).all():
            return
        # What writes 1.1 as 1.100 would write 950 as 950.000.
        is_unevenly_padded = text.str.contains(r"\...0$").any() and text.str.contains("^[1-9][0-9]*$").any()
        if is_unevenly_padded or "," in self._shown_marks.values():
            raise self._ambiguous_number(name, fraction_rows[0])
        self.assumed_spellings.add(name)

    def has_percentages(self, name: str) -> bool:
        """Whether a column of text writes any of its numbers with a percent sign."""
        units = self.readings(name).units
        return units is not None and (units == PERCENT).any()

    def votes(self, name: str, column_type: ColumnType) -> dict[Any, int]:
        """How many of a column's cells each decimal mark, or each date order, can read."""
        if column_type == "datetime":
            return {order: times.count() for order, times in self.date_readings(name).items()}
        readings = NumberReadings.of(self.present(name), point_is_decimal=False)
        return {mark: numbers.count() for mark, numbers in readings.by_mark.items()}

    def _notation(self, name: str) -> Notation:
        return self._notations.get(key_of(name), PLAIN) if self._notations else PLAIN

    def _known_spelling(self, name: str, stated: T | None) -> T | None:
        """The decimal mark or date order that the user stated, or else that the whole of a larger file showed."""
        if stated is not None:
            return stated
        return self.options.known_spellings.get(key_of(name))

    def _read_with_each_mark(self, name: str) -> NumberReadings:
        mark = self._known_spelling(name, self.options.decimal)
        if mark is None and (self._notation(name).decimal != "," or name in self.table.number_columns):
            mark = self.table.decimal
        cells = self.table.columns[name]
        if mark == "." and cells.dtype == pl.String:  # the quick way, for a column of nothing but plain numbers
            plain = cells.cast(pl.Float64, strict=False)
            if finite_or_null(plain).count() == cells.count():
                return NumberReadings({".": plain})
        return NumberReadings.of(self.present(name), point_is_decimal=mark == ".")

    def _numbers_from_text(self, name: str) -> ParsedColumn:
        readings = self.readings(name)
        values = readings.by_mark[self._choose_mark(name, readings)]
        if self._notation(name).unit is None:
            self._check_one_unit(name, readings)
        if values.null_count() > self.table.columns[name].null_count():
            return ParsedColumn(values, _unread(values, self.present(name)))
        return ParsedColumn(values, np.zeros(len(values), bool))

    def _choose_mark(self, name: str, readings: NumberReadings) -> DecimalMark:
        """The decimal mark that is stated, or else that the column shows, or else that its context suggests."""
        if "," not in readings.by_mark:
            self.interpretations[key_of(name), "spelling"] = "."
            return "."
        mark = self._known_spelling(name, self.options.decimal) or readings.shown_mark()
        if mark is None:
            ambiguous_row = readings.first_ambiguous_row()
            if ambiguous_row is None:
                return "."  # either gives the same
            mark = self._mark_from_context(name)
            if mark is None:
                raise self._ambiguous_number(name, ambiguous_row)
        self.interpretations[key_of(name), "spelling"] = mark
        return mark

    def _mark_from_context(self, name: str) -> DecimalMark | None:
        """The mark that the column had in training, unless this file is written otherwise. Then, that of the file."""
        if name in self.table.number_columns:
            return "."
        notation = self._notation(name)
        shown_marks = self._shown_marks
        implies_point = self.table.decimal == "." and not self.table.typed and not self.table.sheet_columns
        if self.table.json_text and notation.decimal == ",":
            is_number = self._is_json_number(name)
            if not is_number.any():  # a JSON number always has a point, which says nothing of how text is written
                shown_marks = {
                    other: mark for other, mark in shown_marks.items() if not self._is_json_number(other).any()
                }
                implies_point = False
            elif not is_number.all():
                return None
        # A column that shows a mark which it did not have in training is a sign of another way of writing.
        changed_marks = {
            mark
            for other, mark in shown_marks.items()
            if key_of(other) not in self._notations or mark != (self._notation(other).decimal or ".")
        }
        # So is a format that implies a point. Among JSON numbers it always is.
        if implies_point and (self.table.is_sparse or not notation.overrules_format):
            changed_marks.add(".")
        if notation.decimal is not None and changed_marks <= {notation.decimal}:
            return notation.decimal
        marks = set(shown_marks.values())
        return marks.pop() if len(marks) == 1 else None

    def _is_json_number(self, name: str) -> pl.Series:
        """For each of a column's cells that has a point, whether the file has it outside quotes."""
        cells = self.table.columns[name]
        return cells.filter(cells.str.contains(".", literal=True)).is_in(self._json_fractions)

    @cached_property
    def _json_fractions(self) -> list[str]:
        return list({match["number"] for match in _JSON_FRACTION.finditer(self.table.json_text)})

    @cached_property
    def _shown_marks(self) -> dict[str, DecimalMark]:
        """The decimal mark of each column of numbers that were written as text, where it shows one."""
        marks = {}
        other_types = {key_of(name) for name, column_type in self.options.types.items() if column_type != "number"}
        for name, cells in self.table.columns.items():
            if cells.dtype != pl.String or key_of(name) in other_types:
                continue
            if name in self.table.number_columns and self._notations:
                continue
            mark = self.readings(name).shown_mark()
            if mark is not None and self.readings(name).readable().sum() == self.present(name).count():
                marks[name] = mark
        return marks

    def _choose_order(self, name: str, text: pl.Series, readings: dict[DateOrder, pl.Series]) -> DateOrder | None:
        """The date order that is stated, or else that the column shows or had in training. None if it is all one."""
        day_first = readings["dmy"]
        month_first = readings["mdy"]
        differing_rows = day_first.ne_missing(month_first).arg_true()
        if differing_rows.is_empty():
            return None
        order = self._known_spelling(name, self.options.date_order)
        if order is None and day_first.count() != month_first.count():
            order = "dmy" if day_first.count() > month_first.count() else "mdy"
        order = order or self._notation(name).date_order
        if order is None and text.gather(differing_rows).str.contains(DOTTED_DATE).all():
            order = "dmy"
            self.assumed_spellings.add(name)
        if order is None:
            only_day_first = (day_first.is_not_null() & month_first.is_null()).arg_true()
            only_month_first = (month_first.is_not_null() & day_first.is_null()).arg_true()
            if len(only_day_first):
                raise self._both_date_orders(name, only_day_first[0], only_month_first[0])
            raise self._ambiguous_date(name, differing_rows[0])
        self.interpretations[key_of(name), "spelling"] = order
        return order

    def _is_in_other_unit(self, name: str, values: pl.Series) -> pl.Series:
        """Whether each value is in another unit than its column's notation has. Zero is the same in any unit."""
        notation = self._notation(name)
        units = None if self.table.columns[name].dtype.is_numeric() else self.readings(name).units
        if units is None:
            units = pl.repeat(None, len(values), dtype=pl.String, eager=True)
        in_other_unit = (units != notation.unit) & (values != 0)
        if notation.max_fraction is not None:
            in_other_unit |= units.is_null() & (values.abs() > notation.max_fraction)
        return in_other_unit.fill_null(False)

    def _check_one_unit(self, name: str, readings: NumberReadings) -> None:
        """Refuses a column that mixes currencies, or percentages with anything else. Zero is the same in any unit."""
        units = readings.units
        if units is None:
            return
        # A bare amount is in its column's currency, but a bare 5 among percentages may be 5% or 500%.
        if (units == PERCENT).any():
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

    def _both_date_orders(self, name: str, day_first_row: int, month_first_row: int) -> AmbiguousColumn:
        error = AmbiguousColumn(
            "ambiguous_date",
            f"{self.describe_cell(name, day_first_row)}, with the day first. "
            f"{self.describe_cell(name, month_first_row)}, with the month first.",
            remedy="Write the whole column in one order.",
            parts=self.cell_parts(name, day_first_row) | {"other_value": clip(self.text(name)[month_first_row])},
        )
        error.column = name
        return error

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
        days = days / (SECONDS_PER_DAY * _TICKS_PER_SECOND[cells.dtype.time_unit])
    bad = (days < _FIRST_DAY) | (days > _LAST_DAY)
    if bad.any():
        cells = cells.set(pl.Series(bad), None)
    return ParsedColumn(cells.cast(utc_time()), bad)


def _unread(values: pl.Series, text: pl.Series) -> Flags:
    """The cells that have text, and gave no value."""
    return (values.is_null() & text.is_not_null()).to_numpy()
