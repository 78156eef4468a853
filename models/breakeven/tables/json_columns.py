"""Collects JSON records into columns of text. The fields of nested objects get dotted names."""

from __future__ import annotations

from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven.errors import quote
from breakeven.tables.nesting import Record, can_be_columns, dotted
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, unreadable_column
from breakeven.tables.spelling import as_text

_NO_FIELDS: Record = {}


class _Field:
    """One key of the records, or of an object in them, and what it has held so far."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fields: dict[str, _Field] = {}  # of the objects that it has held, by key
        self.cells: list[tuple[int, pl.Series]] = []  # of each batch with a plain value here, after its first row
        self.holds_objects = False
        self.is_unreadable = False  # it has held a list, or a map

    def add(self, values: list[Any], first_row: int) -> None:
        """Takes its value in each record of a batch."""
        types = set(map(type, values)) - {type(None)}
        if list in types:
            self._give_up()
        if self.is_unreadable:
            return
        if dict in types:
            self._add_objects([value if type(value) is dict else _NO_FIELDS for value in values], first_row)
            values = [None if type(value) is dict else value for value in values]
        if bool in types:
            values = [None if value is None else as_text(value) for value in values]
        if types - {dict}:
            self.cells.append((first_row, pl.Series(values, dtype=pl.String)))

    def count_columns(self) -> int:
        return max(1, sum(field.count_columns() for field in self.fields.values()))

    def columns(self, rows: int) -> list[tuple[str, pl.Series]]:
        """Its own column, or those of its fields. If it mixes objects and plain values, it has a stand-in besides."""
        columns = [column for field in self.fields.values() for column in field.columns(rows)]
        if self.is_unreadable or (self.holds_objects and (self.cells or not columns)):
            return [(self.name, unreadable_column(rows)), *columns]
        return columns or [(self.name, self._join_cells(rows))]

    def _add_objects(self, objects: list[Record], first_row: int) -> None:
        self.holds_objects = True
        keys = dict.fromkeys(key for each in objects for key in each)
        if not can_be_columns([dotted(self.name, key) for key in self.fields | keys]):
            self._give_up()
            return
        for key in keys:
            field = self.fields.setdefault(key, _Field(dotted(self.name, key)))
            field.add([each.get(key) for each in objects], first_row)

    def _give_up(self) -> None:
        self.is_unreadable = True
        self.fields = {}
        self.cells = []

    def _join_cells(self, rows: int) -> pl.Series:
        column = pl.Series(dtype=pl.String)
        for first_row, cells in self.cells:
            column = column.extend_constant(None, first_row - len(column)).append(cells)
        return column.extend_constant(None, rows - len(column))


class JsonColumns:
    """A column for each key of any record, in the order in which they first appear.

    A ValueError's message is the clause that says what is wrong with the records.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._fields: dict[str, _Field] = {}
        self._rows = 0

    def add(self, records: list[Any]) -> None:
        for number, record in enumerate(records, start=self._rows + 1):
            if not isinstance(record, dict):
                raise ValueError(f"item {number} is {quote(record)}, which is no object")
        first_row = self._rows
        self._rows += len(records)
        keys = dict.fromkeys(key for record in records for key in record)
        self._options.check_shape(self._rows, len(self._fields | keys))
        for key in keys:
            field = self._fields.setdefault(key, _Field(key))
            field.add([record.get(key) for record in records], first_row)
        self._options.check_shape(self._rows, sum(field.count_columns() for field in self._fields.values()))

    def table(self) -> RawTable:
        columns = [column for field in self._fields.values() for column in field.columns(self._rows)]
        names = [name for name, _ in columns]
        "".join(names).encode()  # raises for half a surrogate pair, which is no name
        frame = pl.DataFrame({str(index): cells for index, (_, cells) in enumerate(columns)})
        table = RawTable.of(names, frame, decimal=".")
        table.rows = self._rows  # records with no keys count too
        table.is_sparse = True
        return table
