"""Collects JSON records into columns of text. The fields of nested objects get dotted names."""

from __future__ import annotations

from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven.errors import quote
from breakeven.tables.nesting import Record, dotted, given_twice, is_map, keys_on_paths
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, unreadable_column
from breakeven.tables.spelling import as_text, key_of

_NO_FIELDS: Record = {}


class _Field:
    """One key of the records, or of an object in them, and what it has held so far."""

    def __init__(self, name: str, table: JsonColumns) -> None:
        self.name = name
        self._table = table
        self.fields: dict[str, _Field] = {}  # of the objects that it has held, by key
        self.cells: list[tuple[int, pl.Series]] = []  # of each batch with a plain value here, after its first row
        self.holds_objects = False
        self.holds_lists = False
        self.holds_maps = False

    def add(self, values: list[Any], first_row: int) -> None:
        """Takes its value in each record of a batch."""
        types = set(map(type, values)) - {type(None)}
        self.holds_lists |= list in types
        if dict in types:
            self._add_objects([value if type(value) is dict else _NO_FIELDS for value in values], first_row)
            values = [None if type(value) is dict else value for value in values]
        if self.holds_lists or not types - {dict}:
            return
        if bool in types:
            values = [None if value is None else as_text(value) for value in values]
        self.cells.append((first_row, pl.Series(values, dtype=pl.String)))

    def count_columns(self) -> int:
        return max(1, sum(field.count_columns() for field in self.fields.values()))

    def columns(self, rows: int) -> list[tuple[str, pl.Series]]:
        """Its own column, or those of its fields. What it has held that fits in neither gets a stand-in besides."""
        columns = [column for field in self.fields.values() for column in field.columns(rows)]
        if self.holds_lists or self.holds_maps or (self.holds_objects and (self.cells or not columns)):
            return [(self.name, unreadable_column(rows)), *columns]
        return columns or [(self.name, self._join_cells(rows))]

    def _add_objects(self, objects: list[Record], first_row: int) -> None:
        self.holds_objects = True
        keys = dict.fromkeys(key for each in objects for key in each)
        columns_before = self.count_columns()
        self.holds_maps = self.holds_maps or is_map([dotted(self.name, key) for key in self.fields | keys])
        if self.holds_maps:
            self.fields = {key: field for key, field in self.fields.items() if self._table.needs(field.name)}
            keys = {key: None for key in keys if self._table.needs(dotted(self.name, key))}
        self.fields |= {key: _Field(dotted(self.name, key), self._table) for key in keys if key not in self.fields}
        self._table.widen(self.count_columns() - columns_before)
        for key in keys:
            self.fields[key].add([each.get(key) for each in objects], first_row)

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
        self._needed_keys = keys_on_paths(options.needed_fields)
        self._rows = 0
        self._width = 0

    def needs(self, name: str) -> bool:
        """Whether a field is needed, or holds one that is."""
        return key_of(name) in self._needed_keys

    def widen(self, columns: int) -> None:
        """Counts more columns before they are filled, so that a table which is too large is refused at once."""
        self._width += columns
        self._options.check_shape(self._rows, self._width)

    def add(self, records: list[Any]) -> None:
        for number, record in enumerate(records, start=self._rows + 1):
            if not isinstance(record, dict):
                raise ValueError(f"item {number} is {quote(record)}, which is no object")
        first_row = self._rows
        self._rows += len(records)
        keys = dict.fromkeys(key for record in records for key in record)
        self.widen(len(keys.keys() - self._fields.keys()))
        for key in keys:
            field = self._fields.setdefault(key, _Field(key, self))
            field.add([record.get(key) for record in records], first_row)

    def table(self) -> RawTable:
        columns = _merge_spellings([column for field in self._fields.values() for column in field.columns(self._rows)])
        names = [name for name, _ in columns]
        "".join(names).encode()  # raises for half a surrogate pair, which is no name
        frame = pl.DataFrame({str(index): cells for index, (_, cells) in enumerate(columns)})
        table = RawTable.of(names, frame, decimal=".")
        table.rows = self._rows  # records with no keys count too
        table.is_sparse = True
        return table


def _merge_spellings(columns: list[tuple[str, pl.Series]]) -> list[tuple[str, pl.Series]]:
    """Makes one column of a dotted name that some records have flat and others nested, or in another case.

    If a record has it in two cases, as it may have HTTP headers, the column is an error only where it is read.
    """
    merged: dict[str | int, tuple[str, pl.Series]] = {}
    for index, (name, cells) in enumerate(columns):
        key = key_of(name) if "." in name else index
        if key not in merged:
            merged[key] = (name, cells)
            continue
        first_name, first_cells = merged[key]
        are_readable = first_cells.dtype == cells.dtype == pl.String
        if are_readable and not (first_cells.is_not_null() & cells.is_not_null()).any():
            merged[key] = (first_name, first_cells.zip_with(first_cells.is_not_null(), cells))
        elif are_readable and name == first_name:
            raise given_twice(name)
        else:
            merged[key] = (first_name, unreadable_column(len(cells)))
    return list(merged.values())
