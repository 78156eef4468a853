"""The input columns that are carried through to a table of results: which, under what names, and as what."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from breakeven._base.lazy_imports import pl
from breakeven.tables.cells import Cells
from breakeven.tables.nesting import fields_of
from breakeven.tables.numbers import NumberReadings
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.sheet_cells import cells_from_text, cells_from_values
from breakeven.tables.table import column_named
from breakeven.tables.write import TableFormat

INPUT_PREFIX = "input."

_TEXT_FORMATS = ("csv", "tsv")


def names_to_keep(table: RawTable, keep: Sequence[str]) -> list[str]:
    """The table's columns that `keep` names, in its order. `["*"]` is all of them, unless one has that name.

    An object's name stands for its fields.
    """
    if list(keep) == ["*"] and "*" not in table.columns:
        return list(table.columns)
    names = []
    for name in keep:
        fields = [] if find_column(name, table.columns) else fields_of(name, table.columns)
        names += fields or [column_named(name, table.columns, at="/keep")]
    return list(dict.fromkeys(names))


def title_of(name: str, table: RawTable, is_reserved: Callable[[str], bool]) -> str:
    """A kept column's name among the results. If they need its own, it gets `input.` in front until it is unique."""
    if not is_reserved(name):
        return name
    title = INPUT_PREFIX + name
    while title in table.columns:
        title = INPUT_PREFIX + title
    return title


def kept_column(table: RawTable, name: str, options: ReadOptions, output_format: TableFormat) -> pl.Series:
    """A column as the output's format takes it. Refuses one that could not be written."""
    if name in table.sheet_columns:
        cells = table.sheet_columns[name].cells
        return cells if output_format == "xlsx" else cells.struct.field("text").alias("")
    column = table.columns[name]
    if column.dtype != pl.String and (output_format in (*_TEXT_FORMATS, "xlsx") or column.dtype == pl.Binary):
        text = Cells(table, options).text(name)  # refuses lists and bytes
        if output_format in _TEXT_FORMATS:
            return text
    if output_format != "xlsx":
        return column
    if table.typed or column.dtype != pl.String:
        return cells_from_values(column)
    mark = options.decimal or table.decimal or NumberReadings.of(column, point_is_decimal=False).shown_mark()
    return cells_from_text(column, point_is_decimal=mark == ".")
