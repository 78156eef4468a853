"""The cells of a workbook that hold no result: Excel's errors, and formulas whose value was not saved.

Each is an error in any column that is read, unless its text stands for no value, as `#N/A` does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote as quote_for_url

from breakeven._base.lazy_imports import pl
from breakeven.errors import Fault, InvalidInput, pointer, quote
from breakeven.tables.cells import Cells
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.sheet_cells import CellKind

_SAVE_WITH_VALUES = "Open the workbook in Excel or LibreOffice, have it calculated, and save it."


class _FailedCell(NamedTuple):
    row: int
    kind: str
    text: str


def check_no_cell_failed(cells: Cells) -> None:
    """Refuses a workbook that has such a cell in any column. The option that it advises covers all of its errors."""
    failed = [(name, cell) for name in cells.table.sheet_columns for cell in _failed_cells(cells, name)]
    for name, cell in failed:
        if cell.kind == CellKind.UNSAVED_FORMULA:
            cause = f"{cells.describe_cell(name, cell.row)}, which is a formula with no saved value."
            parts = cells.cell_parts(name, cell.row)
            raise InvalidInput("unsaved_formula", cause, remedy=_SAVE_WITH_VALUES, parts=parts)
    if not failed:
        return
    name, cell = failed[0]
    words = list(dict.fromkeys([*cells.options.missing, *(other.text for _, other in failed)]))
    count = f" The sheet has {len(failed):,} such cells." if len(failed) > 1 else ""
    option = ",".join(quote_for_url(word, safe="") for word in words)
    raise InvalidInput(
        "error_cell",
        f"{cells.describe_cell(name, cell.row)}, which is an error of Excel's.{count}",
        remedy=f"Correct the cell; or upload with ?missing={option} if that stands for no value.",
        parts=cells.cell_parts(name, cell.row) | {"missing": words},
    )


def find_failed_cells(cells: Cells, fields: Iterable[str]) -> dict[int, Fault]:
    """By row, the fault of the first such cell among the columns of these fields."""
    faults: dict[int, Fault] = {}
    for field in fields:
        name = find_column(field, cells.table.sheet_columns)
        if name is None:
            continue
        for row, kind, text in _failed_cells(cells, name):
            finding = f"{quote(field)} is {quote(text)} in cell {cells.table.cell_address(row, name)}"
            if kind == CellKind.UNSAVED_FORMULA:
                detail = f"{finding}, which is a formula with no saved value. {_SAVE_WITH_VALUES}"
            else:
                detail = f"{finding}, which is an error of Excel's. Correct it, or leave the cell empty for no value."
            faults.setdefault(row, Fault(pointer("records", row, field), detail))
    return faults


def without_failed_cells(table: RawTable, name: str) -> pl.Series:
    """A column with null for each error, even `#N/A`, and each unsaved formula. None of those is an id."""
    if name not in table.sheet_columns:
        return table.columns[name]
    return table.columns[name].set(_is_failed(table.sheet_columns[name].cells), None)


def _failed_cells(cells: Cells, name: str) -> Iterator[_FailedCell]:
    column = cells.table.sheet_columns[name].cells
    is_failed = _is_failed(column)
    if not is_failed.any():
        return
    rows = (is_failed & cells.present(name).is_not_null()).arg_true()
    for row, cell in zip(rows, column.gather(rows), strict=True):
        yield _FailedCell(row, cell["kind"], cell["text"])


def _is_failed(column: pl.Series) -> pl.Series:
    return column.struct.field("kind").is_in([CellKind.ERROR.value, CellKind.UNSAVED_FORMULA.value]).fill_null(False)
