"""A table as an Excel workbook. Text is written as text, and never as a formula or a link."""

import io
import math
from datetime import date
from typing import Any

import polars as pl
import xlsxwriter

# At most 15 digits before the point, and no leading zero: anything else is a code, and stays text.
_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?$"
_TIME = r"^(?:19|[2-9][0-9])[0-9]{2}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?$"


def write_workbook(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    columns = [_typed(column.alias("")) for column in frame.get_columns()]
    with xlsxwriter.Workbook(file, {"constant_memory": True, "remove_timezone": True, "use_zip64": True}) as book:
        sheet, bold = book.add_worksheet("Decisions"), book.add_format({"bold": True})
        days, times = (book.add_format({"num_format": each}) for each in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, bold)
        for place, (name, column) in enumerate(zip(frame.columns, columns, strict=True)):
            style = days if column.dtype == pl.Date else times if column.dtype == pl.Datetime else None
            sheet.set_column(place, place, min(max(len(name) + 3, 20 if style else 12), 40), style)
            _write_cell(sheet, 0, place, name)
        rows = pl.DataFrame({str(place): column for place, column in enumerate(columns)}).iter_rows()
        for row, values in enumerate(rows, start=1):
            for place, value in enumerate(values):
                _write_cell(sheet, row, place, value)
    return file.getvalue()


def _typed(column: pl.Series) -> pl.Series:
    """A sheet is read as text. A column that was all numbers or all dates goes back as such."""
    if column.dtype != pl.String or not column.count():
        return column
    if column.str.contains(_NUMBER).all():
        return column.cast(pl.Float64)
    if column.str.contains(_TIME).all():
        times = column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        if times.count() == column.count():
            return times.dt.date() if (times == times.dt.truncate("1d")).all() else times
    return column


def _write_cell(sheet: Any, row: int, place: int, value: object) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, place, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(row, place, value)
    elif isinstance(value, date):
        sheet.write_datetime(row, place, value)
    elif isinstance(value, str) and value.startswith("<r>"):  # which XlsxWriter would copy into the file as markup
        sheet.write_rich_string(row, place, value[0], value[1], value[2:])
    elif value is not None:
        sheet.write_string(row, place, str(value))
