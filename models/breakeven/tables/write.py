"""Tables out. Text in a CSV file stays text in a spreadsheet."""

from __future__ import annotations

import io
from typing import Literal

from breakeven.errors import TooLarge
from breakeven.frames import pl

TableFormat = Literal["csv", "arrow", "parquet", "xlsx"]

_SHEET_ROWS = 2**20
_STARTS_FORMULA = r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^0-9.,eE+-]|^\s*[-+].*[0-9.][-+]"


def check_fits(rows: int, kind: TableFormat) -> None:
    if kind == "xlsx" and rows >= _SHEET_ROWS:
        raise TooLarge("too_many_rows", f"A sheet holds {_SHEET_ROWS - 1:,} rows under its header. Use CSV.")


def write_table(frame: pl.DataFrame, kind: TableFormat, *, with_header: bool = True) -> bytes:
    check_fits(len(frame), kind)
    if kind == "xlsx":
        from breakeven.tables.write_workbook import write_workbook  # only a worker that writes one loads its library

        return write_workbook(frame)
    file = io.BytesIO()
    if kind == "arrow":
        frame.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())
    elif kind == "parquet":
        frame.write_parquet(file, compression="snappy", statistics=False)
    else:
        header = pl.DataFrame([_inert(pl.Series(frame.columns))]).transpose()
        header.head(with_header).write_csv(file, include_header=False)
        columns = {str(place): _inert(column.alias("")) for place, column in enumerate(frame.get_columns())}
        pl.DataFrame(columns).write_csv(file, include_header=False)
    return file.getvalue()


def _inert(column: pl.Series) -> pl.Series:
    """Puts a ' before text that a spreadsheet would run as a formula."""
    if column.dtype != pl.String or not (is_live := column.str.contains("(?s)" + _STARTS_FORMULA)).any():
        return column
    return ("'" + column).zip_with(is_live.fill_null(False), column)
