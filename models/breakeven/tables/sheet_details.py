"""Adds what only a cell's formula or number format tells: that it has no value, or is a code or a duration.

openpyxl reads those, and takes several times as long as reading the values. `Markup` tells when it is not needed.
"""

import io
import re
import zipfile
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

import polars as pl

from breakeven.tables import sheet_formats
from breakeven.tables.options import ReadOptions
from breakeven.tables.sheet_cells import DATE_FORMAT, DATETIME_FORMAT, TIME_FORMAT

_MAX_EXACT_INTEGER = 2**53  # in a float
_LAST_YEAR_OF_DURATIONS = 1904  # a number of hours that is taken for a date falls in a workbook's first years
_DAY_OF_1905 = 1828  # as Excel counts

# The formats that a workbook has without spelling them out (ECMA-376, 18.8.30): money, percent, and mm:ss.
_TELLING_BUILT_IN_FORMATS = {"5", "6", "7", "8", "9", "10", "42", "44", "45", "47"}
_END_OF_FORMULA = rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f\s[^>]*/>|<(?:\w+:)?f/>)"
_FORMULA_WITHOUT_VALUE = re.compile(_END_OF_FORMULA + rb"(?!\s*<(?:\w+:)?v>[^<])")
_FORMULA_WITH_ZERO = re.compile(_END_OF_FORMULA + rb"\s*<(?:\w+:)?v>0<")
_CALCULATE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


class UnsavedFormula(NamedTuple):
    """A formula whose value the file does not hold."""

    formula: str


class Code(NamedTuple):
    """A number that its format pads with zeros."""

    text: str
    number: float


@dataclass
class Column:
    """A column's values from the sheet's row 1 on, and by row the number formats that were read."""

    values: list[Any]
    formats: dict[int, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class Markup:
    """What a search of a workbook's XML shows that any of its sheets may have. It errs only towards too much."""

    has_sheets: bool = False  # in XML, as an .xlsx workbook has them
    has_merged_cells: bool = False
    has_negative_numbers: bool = False
    has_unsaved_formulas: bool = False
    has_telling_formats: bool = False
    asks_for_calculation: bool = False  # it was written by a program that does not work formulas out

    @classmethod
    def of(cls, data: bytes) -> Self:
        markup = cls()
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if name.endswith(".xml")]
            for name in names:
                if name.endswith("workbook.xml"):
                    markup.asks_for_calculation |= _CALCULATE_ON_LOAD.search(archive.read(name)) is not None
                elif name.endswith("styles.xml"):
                    markup.has_telling_formats |= _has_telling_formats(archive.read(name))
            for name in names:
                if "sheet" in name.lower():
                    markup._search_sheet(archive.read(name))
        return markup

    @property
    def needs_details(self) -> bool:
        """Whether `add_details` is needed, whatever the values are."""
        return self.has_sheets and (self.has_unsaved_formulas or self.has_telling_formats)

    def may_be_misread(self, cells: pl.Series) -> bool:
        """Whether a column's `sheet_cells` need `add_details`.

        calamine rounds a long integer, takes a date before 1900 for a time of day, and 30:00 for a date.
        """
        number = pl.col("number")
        is_early_date = pl.col("format").is_in([DATE_FORMAT, DATETIME_FORMAT]) & (number < _DAY_OF_1905)
        is_suspect = (number.abs() >= _MAX_EXACT_INTEGER) | is_early_date
        if self.has_negative_numbers:
            is_suspect |= pl.col("format") == TIME_FORMAT
        return self.has_sheets and bool(cells.struct.unnest().select(is_suspect.any()).item())

    def _search_sheet(self, xml: bytes) -> None:
        self.has_sheets = True
        self.has_merged_cells |= b"mergeCell" in xml
        self.has_negative_numbers |= b"v>-" in xml
        if b"/f>" in xml or b":f>" in xml:
            self.has_unsaved_formulas |= _FORMULA_WITHOUT_VALUE.search(xml) is not None
            if self.asks_for_calculation:
                self.has_unsaved_formulas |= _FORMULA_WITH_ZERO.search(xml) is not None


def add_details(columns: dict[int, Column], data: bytes, name: str, markup: Markup, options: ReadOptions) -> None:
    """Corrects `columns`, which hold the values of the sheet `name`, and adds their formats. They may grow."""
    import openpyxl  # slow to import

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
    sheet = book[name]
    sheet.reset_dimensions()  # some programs state too few rows
    formulas: dict[int, dict[int, str]] = {}  # by column and row
    for row, cells in enumerate(sheet.iter_rows()):
        for index, cell in enumerate(cells):
            if cell.value is None:
                continue
            if cell.data_type == "f":
                formulas.setdefault(index, {})[row] = _formula_text(cell.value)
            column = columns.get(index)
            if cell.data_type != "s" and column is not None and row < len(column.values):
                _apply_format(column, row, cell, book.epoch)
    unsaved = {index: _unsaved(of_column, columns.get(index), markup) for index, of_column in formulas.items()}
    _insert_formulas(columns, {index: of_column for index, of_column in unsaved.items() if of_column}, options)
    for column in columns.values():
        _unify_durations(column)


def _has_telling_formats(styles_xml: bytes) -> bool:
    """Whether any cell may have a format that changes what its number means."""
    styles = ElementTree.fromstring(styles_xml)
    used_ids = {style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/{*}xf")}
    for definition in styles.iterfind("{*}numFmts/{*}numFmt"):
        if definition.get("numFmtId") in used_ids and sheet_formats.is_telling(definition.get("formatCode", "")):
            return True
    return not used_ids.isdisjoint(_TELLING_BUILT_IN_FORMATS)


def _is_early_date(value: object) -> bool:
    return isinstance(value, date) and value.year <= _LAST_YEAR_OF_DURATIONS


def _formula_text(formula: Any) -> str:
    """openpyxl gives an array formula or a data table as an object."""
    return formula if isinstance(formula, str) else getattr(formula, "text", "=")


def _apply_format(column: Column, row: int, cell: Any, epoch: datetime) -> None:
    """Notes the format of openpyxl's `cell`, and corrects the value that calamine read for it."""
    value = column.values[row]
    number_format = cell.number_format
    if number_format != "General":
        column.formats[row] = number_format
    if type(value) is float:
        template = sheet_formats.code_template(number_format)
        if type(cell.value) is int and abs(value) >= _MAX_EXACT_INTEGER:
            column.values[row] = str(cell.value)
        elif template is not None and value >= 0 and value.is_integer():
            column.values[row] = Code(sheet_formats.as_code(int(value), template), value)
    elif type(value) is time:
        if isinstance(cell.value, datetime) and cell.value < epoch:
            column.values[row] = cell.value
        elif sheet_formats.is_stopwatch(number_format):
            column.values[row] = _since_midnight(value)
    elif _is_early_date(value) and sheet_formats.shows_no_date(number_format):
        from openpyxl.utils.datetime import to_excel

        column.values[row] = timedelta(milliseconds=round(to_excel(value, epoch) * 86_400_000))


def _since_midnight(clock: time) -> timedelta:
    return datetime.combine(date.min, clock) - datetime.min


def _unify_durations(column: Column) -> None:
    """Among durations, 09:30 is nine and a half hours."""
    if timedelta in set(map(type, column.values)):
        column.values = [_since_midnight(value) if type(value) is time else value for value in column.values]


def _unsaved(formulas: dict[int, str], column: Column | None, markup: Markup) -> dict[int, str]:
    """Those of a column's formulas, by row, that have no saved value.

    Some programs save 0 for each formula, and ask Excel to work them out. A column of nothing but those has no values.
    """
    values = [] if column is None else column.values
    saved = {row: values[row] for row in formulas if row < len(values) and values[row] is not None}
    if markup.asks_for_calculation and all(map(_is_zero, saved.values())):
        return formulas
    return {row: formula for row, formula in formulas.items() if row not in saved}


def _is_zero(value: object) -> bool:
    if isinstance(value, Code):
        return value.number == 0
    return value is not False and value in (0, time(), timedelta())


def _insert_formulas(columns: dict[int, Column], formulas: dict[int, dict[int, str]], options: ReadOptions) -> None:
    """Puts in the unsaved formulas, by column and row. They may lie outside the rectangle of the values."""
    if not formulas:
        return
    last_formula_row = max(max(of_column) for of_column in formulas.values())
    height = max([last_formula_row + 1, *(len(column.values) for column in columns.values())])
    indices = range(min([*columns, *formulas]), max([*columns, *formulas]) + 1)
    options.check_shape(height - 1, len(indices))
    for index in indices:
        values = columns.setdefault(index, Column([])).values
        values += [None] * (height - len(values))
        for row, formula in formulas.get(index, {}).items():
            values[row] = UnsavedFormula(formula)
