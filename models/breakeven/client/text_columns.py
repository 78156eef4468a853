"""Parses the numbers and times that a table holds as text, before it is cut into chunks for the server.

One chunk alone may not show a column's decimal mark or date order.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from breakeven._base.lazy_imports import pl
from breakeven.errors import Fault, pointer, quote
from breakeven.scoring.bulk.spellings import SpellingUsed
from breakeven.tables.cells import Cells
from breakeven.tables.notation import Notation
from breakeven.tables.numbers import as_percentages
from breakeven.tables.options import STRING_TYPES, ColumnType, ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.sheet_errors import find_failed_cells, without_failed_cells
from breakeven.tables.spelling import key_of

ISO_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"


class LiveFields(NamedTuple):
    """A policy's live revision, the type and the notation of each field that it reads, and the fields of its ids."""

    revision: int | None
    types: Mapping[str, ColumnType]
    notations: Mapping[str, Notation]
    id_fields: tuple[str, ...]


UNKNOWN_FIELDS = LiveFields(None, {}, {}, ())


@dataclass
class ParsedTable:
    """A table as it was read, and its `columns` as they are to be sent.

    `failed_cells` has, by row, the faults that the server could not find in those columns. With `is_respelt`, the
    caller's decimal mark has been applied, and no longer describes them.
    """

    table: RawTable
    columns: dict[str, pl.Series]
    failed_cells: dict[int, Fault] = field(default_factory=dict)
    is_respelt: bool = False
    spellings_used: set[SpellingUsed] = field(default_factory=set)
    doubtful_keys: set[str] = field(default_factory=set)  # of the columns that more rows might show to mean otherwise
    plain_columns: set[str] = field(default_factory=set)  # of plain numbers alone, whose point is known as decimal


def text_columns_to_parse(table: RawTable, fields: LiveFields) -> dict[str, ColumnType]:
    """The columns of text that the policy reads as numbers or times, each with the type that it is read as."""
    names_by_key = {key_of(name): name for name, column in table.columns.items() if column.dtype == pl.String}
    return {
        names_by_key[key_of(name)]: field_type
        for name, field_type in fields.types.items()
        if key_of(name) in names_by_key and field_type not in STRING_TYPES
    }


def parse_text_columns(table: RawTable, fields: LiveFields, options: ReadOptions) -> ParsedTable:
    """Parses a whole column at a time.

    A cell that cannot be parsed stays as it is, for the server to point at; the rest of its column is then sent as text
    that can be read in only one way. So are percentages, because the server judges a number that has no sign.
    """
    cells = Cells(table, options, fields.notations)
    parsed = ParsedTable(table, dict(table.columns), find_failed_cells(cells, fields.types))
    for name, field_type in text_columns_to_parse(table, fields).items():
        parsed.is_respelt = True
        if field_type == "number":
            _parse_numbers(parsed, cells, name)
        else:
            _parse_times(parsed, cells, name)
    for id_field in fields.id_fields:
        id_column = find_column(id_field, table.sheet_columns)
        if id_column is not None:
            parsed.columns[id_column] = without_failed_cells(table, id_column)
    parsed.spellings_used = {SpellingUsed(key, aspect, value) for (key, aspect), value in cells.interpretations.items()}
    return parsed


def _parse_numbers(parsed: ParsedTable, cells: Cells, name: str) -> None:
    values, is_bad = cells.numbers(name)
    if is_bad.any() and cells.interpretations.get((key_of(name), "spelling")) == ",":
        _fail_here(parsed, name, pl.Series(is_bad) & cells.readings(name).by_mark["."].is_not_null(), "a finite number")
    if cells.has_percentages(name):
        values = parsed.columns[name].zip_with(pl.Series(is_bad), as_percentages(values))
    elif is_bad.any():
        values = parsed.columns[name].zip_with(pl.Series(is_bad), values.cast(pl.String))
    parsed.columns[name] = values

    readings = cells.readings(name)
    if "," not in readings.by_mark:
        parsed.plain_columns.add(name)
    elif cells.options.decimal is None and readings.shown_mark() is None and readings.first_ambiguous_row() is not None:
        parsed.doubtful_keys.add(key_of(name))


def _parse_times(parsed: ParsedTable, cells: Cells, name: str) -> None:
    values, is_bad = cells.times(name)
    if is_bad.any():
        _fail_here(parsed, name, pl.Series(is_bad) & cells.is_date(name), "a date or time")
        values = parsed.columns[name].zip_with(pl.Series(is_bad), values.dt.to_string(ISO_TIME_FORMAT))
    parsed.columns[name] = values
    if cells.options.date_order is None and (key_of(name), "spelling") in cells.interpretations:
        parsed.doubtful_keys.add(key_of(name))  # one slip among the first days of a month can seem to show the order


def _fail_here(parsed: ParsedTable, name: str, is_misspelt: pl.Series, expected: str) -> None:
    """Notes the faults of cells in another spelling than their column's, which the server would take as they are."""
    text = parsed.table.columns[name]
    for row in is_misspelt.arg_true():
        cause = f"{quote(name)} is {quote(text[row].strip())}, which is not {expected}."
        detail = f"{cause} Correct it, or leave the cell empty for no value."
        parsed.failed_cells.setdefault(row, Fault(pointer("records", row, name), detail))
