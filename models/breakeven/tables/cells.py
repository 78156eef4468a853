"""Reads one column of a raw table as numbers, times or categories."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.tables.dates import read_dates, utc_time
from breakeven.tables.numbers import Readings, finite
from breakeven.tables.options import ColumnType, DateOrder, Decimal, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of

T = TypeVar("T")

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?")

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_MIDDLE_DAY, _DAYS_EITHER_SIDE = 1_106_867.5, 1_826_029.5  # the years 1 to 9999, in days since 1970


class Parsed(NamedTuple):
    """`values` is null where a cell is missing or `bad`."""

    values: pl.Series
    bad: Flags


class Ambiguous(InvalidInput):
    """More rows might settle it."""

    column = ""


class Cells:
    """`used` has what it took each column of text to mean: by the column's key, and `spelling` or `unit`."""

    def __init__(self, table: RawTable, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.missing_words = {*MISSING_WORDS, *map(key_of, options.missing)}
        self.used: dict[tuple[str, str], str] = {}
        self._readings: dict[str, Readings] = {}

    def place(self, name: str, row: int) -> str:
        return f"Column {quote(name)}, row {self.options.rows_before + row + 1} under the header,"

    def text(self, name: str) -> pl.Series:
        cells = self.table.columns[name]
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise InvalidInput(
                "nested_column",
                f"Column {quote(name)} holds values that are no numbers, text or times, such as lists or bytes. "
                "Convert it or remove it.",
            )
        if cells.dtype in (pl.Date, pl.Datetime) and self.times(name).bad.any():
            cells = cells.to_physical()  # which no calendar can spell
        return cells.cast(pl.String).str.strip_chars()

    def present(self, name: str) -> pl.Series:
        """The text, with null for each spelling of "no number" or "no time"."""
        return _without(self.text(name), self.missing_words | {"none"})

    def categories(self, name: str) -> pl.Series:
        text = self.text(name)
        others = _without(text.unique(), self.missing_words).drop_nulls()
        among_countries = len(others) > 0 and others.str.contains("^[A-Z]{2}$").all()
        stated = "na" in map(key_of, self.options.missing)
        return _without(text, self.missing_words - ({"na"} if among_countries and not stated else set()))

    def readings(self, name: str) -> Readings:
        if name not in self._readings:
            point_is_decimal = (self._stated(name, self.options.decimal) or self.table.decimal) == "."
            cells = self.table.columns[name]
            plain = cells.cast(pl.Float64, strict=False) if cells.dtype == pl.String else None
            if point_is_decimal and plain is not None and finite(plain).count() == cells.count():
                self._readings[name] = Readings({".": plain})
            else:
                self._readings[name] = Readings.of(self.present(name), point_is_decimal=point_is_decimal)
        return self._readings[name]

    def numbers(self, name: str) -> Parsed:
        cells = self.table.columns[name]
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64)
            parsed = Parsed(finite(values), np.isinf(values.to_numpy()))
        else:
            readings = self.readings(name)
            values = readings.by_mark[self._mark(name, readings)]
            self._check_units(name, readings)
            unread = values.null_count() > cells.null_count()
            parsed = Parsed(values, _unread(values, self.present(name)) if unread else np.zeros(len(cells), bool))
        if self.options.missing:  # such as -999
            stated = pl.Series(self.options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
            return Parsed(parsed.values.replace(stated.drop_nulls().unique(), None), parsed.bad)
        return parsed

    def times(self, name: str) -> Parsed:
        cells = self.table.columns[name]
        if cells.dtype in (pl.Date, pl.Datetime):
            per_day = 1 if cells.dtype == pl.Date else 86400 * _PER_SECOND[getattr(cells.dtype, "time_unit", "us")]
            bad = np.abs(cells.to_physical().cast(pl.Float64).to_numpy() / per_day - _MIDDLE_DAY) > _DAYS_EITHER_SIDE
            return Parsed((cells.set(pl.Series(bad), None) if bad.any() else cells).cast(utc_time()), bad)
        text = self.present(name)
        readings = read_dates(text)
        day_first, month_first = readings["dmy"], readings["mdy"]
        stated = self._stated(name, self.options.date_order)
        order: DateOrder = stated or ("dmy" if day_first.count() >= month_first.count() else "mdy")
        differ = day_first.ne_missing(month_first).arg_true()
        if not stated and day_first.count() == month_first.count() and len(differ):
            raise _ambiguous(
                name,
                "ambiguous_date",
                f"{self.place(name, differ[0])} has {quote(text[differ[0]])}, and the column does not show whether "
                "the day or the month comes first. Say which with ?date_order=dmy or ?date_order=mdy.",
            )
        if len(differ):
            self.used[key_of(name), "spelling"] = order
        return Parsed(readings[order], _unread(readings[order], text))

    def votes(self, name: str, kind: ColumnType) -> dict[Any, int]:
        """How many of a column's cells each decimal mark, or each date order, can read."""
        text = self.present(name)
        readings: Any = read_dates(text) if kind == "datetime" else Readings.of(text, point_is_decimal=False).by_mark
        return {spelling: values.count() for spelling, values in readings.items()}

    def _stated(self, name: str, for_all: T | None) -> T | None:
        return for_all or self.options.settled.get(key_of(name))

    def _mark(self, name: str, readings: Readings) -> Decimal:
        if "," not in readings.by_mark:
            self.used[key_of(name), "spelling"] = "."
            return "."
        row = readings.first_ambiguous()
        shown_mark = self._stated(name, self.options.decimal) or readings.shown_mark()
        if shown_mark is None and row is None:
            return "."  # either gives the same
        mark = shown_mark or self._table_mark
        if mark is None:
            assert row is not None
            raise _ambiguous(
                name,
                "ambiguous_number",
                f"{self.place(name, row)} has {quote(self.text(name)[row])}, and the file does not show whether that "
                "mark is a decimal or a thousands mark. Name the decimal mark with ?decimal=point or "
                "?decimal=comma.",
            )
        self.used[key_of(name), "spelling"] = mark
        return mark

    @cached_property
    def _table_mark(self) -> Decimal | None:
        """The decimal mark that the file's number columns show, if they agree."""
        marks = set()
        for name, cells in self.table.columns.items():
            if cells.dtype == pl.String and self.readings(name).readable().sum() == self.present(name).count():
                marks.add(self.readings(name).shown_mark())
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def _check_units(self, name: str, readings: Readings) -> None:
        if readings.units is None:
            return
        # A bare amount is in its column's currency, but a bare 5 among percentages may be 5% or 500%.
        units = readings.units.fill_null("") if (readings.units == "%").any() else readings.units
        numbered = readings.readable() & units.is_not_null() & (readings.by_mark["."] != 0).fill_null(True)
        rows = numbered.arg_true()
        others = rows.filter(units.gather(rows) != units[rows[0]]) if len(rows) else rows
        if len(rows):
            self.used[key_of(name), "unit"] = units[rows[0]]
        if len(others):
            text = self.text(name)
            raise InvalidInput(
                "mixed_units",
                f"{self.place(name, others[0])} has {quote(text[others[0]])}, and row "
                f"{self.options.rows_before + rows[0] + 1} has {quote(text[rows[0]])}. "
                "Write the whole column in one unit.",
            )


def _ambiguous(column: str, code: str, detail: str) -> Ambiguous:
    error = Ambiguous(code, detail)
    error.column = column
    return error


def _unread(values: pl.Series, text: pl.Series) -> Flags:
    return (values.is_null() & text.is_not_null()).to_numpy()


def _without(text: pl.Series, words: set[str]) -> pl.Series:
    is_word = text.str.contains("(?i)^(?:" + "|".join(map(pl.escape_regex, sorted(words))) + ")$")
    return text.set(is_word.fill_null(False), None) if is_word.any() else text
