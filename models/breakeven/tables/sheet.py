"""The process that `workbook.py` starts: a line of JSON and a workbook in; a line of JSON and one sheet's cells out.

calamine reads the values. It knows no formulas and no number formats, so `sheet_details.py` adds those where needed.
"""

import gc
import io
import json
import sys
from contextlib import suppress
from types import NoneType
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from breakeven.errors import BreakevenError, InvalidInput, quote, quote_all, status_of
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.sheet_cells import CellKind, cells_from_values, first_filled, number_text, sheet_cells
from breakeven.tables.sheet_details import Code, Column, Markup, UnsavedFormula, add_details
from breakeven.tables.workbook import REFUSED


def read_cells(data: bytes, options: ReadOptions) -> tuple[pl.DataFrame, int]:
    """The cells of one sheet from its row 1 on, and how many of them were filled in from a merged cell above.

    Each column is named by its index in the sheet.
    """
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    name = _choose_sheet(book, options.sheet)
    markup = Markup.of(data)
    sheet = book.get_sheet_by_name(name, load_merged_cells=markup.has_merged_cells)
    options.check_shape(sheet.height - 1, sheet.width)

    def read(*, with_details: bool) -> tuple[pl.DataFrame, int]:
        columns = _read_columns(sheet)
        if with_details:
            add_details(columns, data, name, markup, options)
        filled_cells = _fill_merged_cells(columns, sheet) if markup.has_merged_cells else 0
        return pl.DataFrame({str(index): _as_cells(columns[index]) for index in sorted(columns)}), filled_cells

    if not markup.needs_details:
        cells, filled_cells = read(with_details=False)
        if not any(map(markup.may_be_misread, cells.get_columns())):
            return cells, filled_cells
    return read(with_details=True)


def _choose_sheet(book: CalamineWorkbook, stated_name: str | None) -> str:
    """The sheet that the user named; or else the only one that is visible and not empty."""
    names = book.sheet_names
    if stated_name is not None:
        name = find_column(stated_name, names)
        if name is None:
            raise InvalidInput(
                "unknown_sheet",
                f"There is no sheet {quote(stated_name)}.",
                remedy=f"Name one of {quote_all(names)}.",
                parts={"value": stated_name, "sheets": names},
            )
        return name
    candidates = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(candidates) > 1:
        candidates = [name for name in candidates if book.get_sheet_by_name(name, load_merged_cells=False).width]
    if len(candidates) > 1:
        raise InvalidInput(
            "ambiguous_sheet",
            f"The workbook has the sheets {quote_all(candidates)}.",
            remedy="Name one with ?sheet=.",
            parts={"sheets": candidates},
        )
    return candidates[0] if candidates else names[0]


def _read_columns(sheet: CalamineSheet) -> dict[int, Column]:
    """The columns by their index, from the first that has a value to the last."""
    if sheet.start is None:
        return {}
    first_row, first_column = sheet.start
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    return {
        index: Column([None] * first_row + list(values))
        for index, values in enumerate(zip(*rows, strict=True), start=first_column)
    }


def _fill_merged_cells(columns: dict[int, Column], sheet: CalamineSheet) -> int:
    """Gives a cell that spans several rows to each of them that is not otherwise empty. Returns how many it filled."""
    filled_cells = 0
    for (top, index), (bottom, _) in sheet.merged_cell_ranges:
        column = columns.get(index)
        if column is None:
            continue
        for row in range(top + 1, min(bottom + 1, len(column.values))):
            is_gap = column.values[row] is None and column.values[top] is not None
            if is_gap and any(other.values[row] is not None for other in columns.values()):
                column.values[row] = column.values[top]
                if top in column.formats:
                    column.formats[row] = column.formats[top]
                filled_cells += 1
    return filled_cells


def _as_cells(column: Column) -> pl.Series:
    """The column as `sheet_cells`, converted one type at a time."""
    values = column.values
    value_types = set(map(type, values)) - {NoneType} or {str}
    cells = first_filled(
        *(
            _cells_of_type([value if type(value) is value_type else None for value in values], value_type)
            for value_type in value_types
        )
    )
    if not column.formats:
        return cells
    formats = cells.struct.field("format").scatter(list(column.formats), list(column.formats.values()))
    return cells.struct.unnest().with_columns(formats).to_struct()


def _cells_of_type(values: list[Any], value_type: type) -> pl.Series:
    """Cells for values that are all of one type, or None."""

    def texts(attribute: str) -> pl.Series:
        return pl.Series([None if value is None else getattr(value, attribute) for value in values], dtype=pl.String)

    if value_type is CellError:
        return sheet_cells(CellKind.ERROR, texts("value"))
    if value_type is UnsavedFormula:
        return sheet_cells(CellKind.UNSAVED_FORMULA, texts("formula"))
    if value_type is Code:
        numbers = pl.Series([None if code is None else code.number for code in values], dtype=pl.Float64)
        return sheet_cells(CellKind.NUMBER, texts("text"), numbers)
    if value_type is float:
        numbers = pl.Series(values, dtype=pl.Float64)
        return sheet_cells(CellKind.NUMBER, number_text(numbers), numbers)
    return cells_from_values(pl.Series(values, dtype=pl.DataType.from_python(value_type)))


def _limit_resources(unpacked_bytes: int) -> None:
    """Caps this process, because the reader allocates the whole rectangle that cells span, however few they are."""
    try:
        import resource
    except ImportError:  # Windows has no such limits
        return
    limits = {
        resource.RLIMIT_DATA: 2**30 + 8 * unpacked_bytes,
        resource.RLIMIT_CPU: 30 + unpacked_bytes // 2**20,  # in seconds
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
            resource.setrlimit(kind, (limit, limit))


def main() -> None:
    gc.disable()  # it would walk every row again and again, and the process is short-lived
    request = json.loads(sys.stdin.buffer.readline())
    _limit_resources(request.pop("unpacked_bytes"))
    try:
        cells, filled_cells = read_cells(sys.stdin.buffer.read(), ReadOptions(**request))
    except BreakevenError as error:
        refusal = {"code": error.code, "cause": error.cause, "remedy": error.remedy, "parts": error.parts}
        print(json.dumps({"status": status_of(error), **refusal}))
        sys.exit(REFUSED)
    print(json.dumps({"filled_cells": filled_cells}), flush=True)
    cells.write_ipc_stream(sys.stdout.buffer)


if __name__ == "__main__":
    main()
