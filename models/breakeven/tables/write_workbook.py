"""Writes a table as an Excel workbook. Text is written as text, and never as a formula or a link."""

from __future__ import annotations

import io
from functools import cache
from typing import Any

import xlsxwriter

from breakeven._base.lazy_imports import pl
from breakeven.tables.sheet_cells import DATETIME_FORMAT, CellKind, cells_from_values

# The errors that XlsxWriter can write, each as a formula of nothing but itself. Any other is written as text.
_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")

# Of a column, in characters.
_MIN_WIDTH = 12
_MAX_WIDTH = 40


def write_workbook(frame: pl.DataFrame) -> bytes:
    """A workbook of one sheet, with a bold header that stays in view. A column may hold `sheet_cells`."""
    file = io.BytesIO()
    columns = [cells_from_values(column.alias("")).struct.unnest() for column in frame.get_columns()]
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:

        @cache
        def style_of(number_format: str | None) -> Any:
            return None if number_format is None else book.add_format({"num_format": number_format})

        sheet = book.add_worksheet("Decisions")
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        for index, (name, cells) in enumerate(zip(frame.columns, columns, strict=True)):
            sheet.set_column(index, index, _column_width(name, cells))
            _write_text(sheet, 0, index, name)
        rows = zip(*(cells.iter_rows() for cells in columns), strict=True)
        for row, row_cells in enumerate(rows, start=1):
            for index, (kind, text, number, number_format) in enumerate(row_cells):
                if kind == CellKind.NUMBER and _keeps_whole_digits(number):
                    sheet.write_number(row, index, number, style_of(number_format))
                elif kind == CellKind.BOOLEAN:
                    sheet.write_boolean(row, index, bool(number))
                elif kind == CellKind.ERROR and text in _ERRORS:
                    sheet.write_formula(row, index, f"={text}", None, text)
                elif kind is not None:
                    _write_text(sheet, row, index, text)
    return file.getvalue()


def _column_width(name: str, cells: pl.DataFrame) -> int:
    """Wide enough for the name, and for a formatted number, which Excel would else show as ####."""
    min_width = len(DATETIME_FORMAT) + 1 if cells["format"].count() else _MIN_WIDTH
    return min(max(len(name) + 3, min_width), _MAX_WIDTH)


def _keeps_whole_digits(number: float) -> bool:
    """XlsxWriter writes 16 digits, which would make two long ids equal."""
    return abs(number) < 1e16 or float(f"{number:.16G}") == number


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>"):
        # XlsxWriter would copy such text into the file as markup. In fragments, of which it wants three, it escapes it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
