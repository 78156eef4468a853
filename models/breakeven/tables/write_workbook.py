"""Writes a table as an Excel workbook. Text is written as text, and never as a formula or a link."""

import io
import math
from datetime import date
from typing import Any

import polars as pl
import xlsxwriter

# At most 15 digits before the point, and no leading zero: anything else is a code, and stays text.
_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?$"
_TIME = r"^(?:19|[2-9][0-9])[0-9]{2}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$"

# Of a column, in characters.
_MIN_WIDTH = 12
_MIN_WIDTH_OF_TIMES = 20
_MAX_WIDTH = 40


def write_workbook(frame: pl.DataFrame) -> bytes:
    """A workbook of one sheet, with a bold header that stays in view."""
    file = io.BytesIO()
    columns = [_restore_type(column.alias("")) for column in frame.get_columns()]
    with xlsxwriter.Workbook(file, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet("Decisions")
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        time_formats: dict[object, object] = {
            pl.Date: book.add_format({"num_format": "yyyy-mm-dd"}),
            pl.Datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for index, (name, column) in enumerate(zip(frame.columns, columns, strict=True)):
            time_format = time_formats.get(column.dtype.base_type())
            min_width = _MIN_WIDTH if time_format is None else _MIN_WIDTH_OF_TIMES
            sheet.set_column(index, index, min(max(len(name) + 3, min_width), _MAX_WIDTH), time_format)
            _write_cell(sheet, 0, index, name)
        rows = pl.DataFrame({str(index): column for index, column in enumerate(columns)}).iter_rows()
        for row, values in enumerate(rows, start=1):
            for index, value in enumerate(values):
                _write_cell(sheet, row, index, value)
    return file.getvalue()


def _restore_type(column: pl.Series) -> pl.Series:
    """Turns text that is all numbers or all dates back into those, because a sheet's cells were read as text."""
    if column.dtype != pl.String or column.count() == 0:
        return column
    if column.str.contains(_NUMBER).all():
        return column.cast(pl.Float64)
    if column.str.contains(_TIME).all():
        times = column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        if times.count() == column.count():
            all_at_midnight = (times == times.dt.truncate("1d")).all()
            return times.dt.date() if all_at_midnight else times
    return column


def _write_cell(sheet: Any, row: int, column: int, value: object) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(row, column, value)
    elif isinstance(value, date):
        sheet.write_datetime(row, column, value)
    elif isinstance(value, str) and value.startswith("<r>"):
        # XlsxWriter would copy such text into the file as markup. In fragments, of which it wants three, it escapes it.
        sheet.write_rich_string(row, column, value[0], value[1], value[2:])
    elif value is not None:
        sheet.write_string(row, column, str(value))
