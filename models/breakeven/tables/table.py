"""A table whose columns have their types: what a dataset holds, and what a model is trained on."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, quote, suggestion
from breakeven.tables.cells import Cells
from breakeven.tables.find_text import looks_like_text
from breakeven.tables.notation import PLAIN, Notation
from breakeven.tables.options import ColumnType, ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.spelling import MAX_TRUTH_SPELLINGS, TRUTH, is_truth_pair, key_of

_NAMES_KEY = "breakeven.columns"
_NOTATIONS_KEY = "breakeven.notations"
_ASSUMED_KEY = "breakeven.assumed_spellings"
_STRING_TYPES_KEY = "breakeven.string_types"
_NEAREST_TO_CELLS = ("category", "number", "datetime")  # a column of each type can be read again as a later one


@dataclass(frozen=True)
class Table:
    """Typed columns: Float64 numbers, String categories or text, and UTC times, with null for missing.

    `notations` say how columns were written, for those that were not plain. `assumed_spellings` names those whose
    file left the decimal mark or the date order open, and that were read by custom. `string_types` has the
    columns that were stated to be categories or text. None of these is part of the digest.
    """

    columns: dict[str, pl.Series]
    warnings: list[Notice] = field(default_factory=list)
    notations: dict[str, Notation] = field(default_factory=dict)
    assumed_spellings: frozenset[str] = frozenset()
    string_types: dict[str, ColumnType] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def type_of(self, name: str) -> ColumnType:
        """What a column's values are. Any strings are categories here: `holds_text` says which are text as well."""
        dtype = self.columns[name].dtype
        if dtype == pl.String:
            return "category"
        return "number" if dtype == pl.Float64 else "datetime"

    def holds_text(self, name: str) -> bool:
        """Whether a column is text: as was stated, or else as its values show."""
        if self.type_of(name) != "category":
            return False
        if name in self.string_types:
            return self.string_types[name] == "text"
        return looks_like_text(self.columns[name])

    def take(self, rows: Ints, *, only: Collection[str] | None = None) -> Table:
        """These rows, of every column or of `only` some."""
        names = self.columns if only is None else only
        notations = {name: self.notations[name] for name in names if name in self.notations}
        columns = {name: self.columns[name][rows] for name in names}
        return Table(columns, [], notations, self.assumed_spellings, self.string_types)

    def digest(self) -> str:
        """A hash that is the same for the same names and values, whatever file they came in."""
        digest = hashlib.sha256()
        for name, column in self.columns.items():
            digest.update(json.dumps([name, self.type_of(name), len(column)]).encode())
            digest.update(column.is_null().to_numpy().tobytes())
            present = column.drop_nulls()
            if column.dtype == pl.String:
                digest.update(present.str.len_bytes().to_numpy().astype("<u4").tobytes())
                digest.update(present.str.join("").item().encode())
            else:
                digest.update((as_floats(present) + 0.0).astype("<f8").tobytes())  # adding 0.0 turns -0.0 into 0.0
        return "sha256:" + digest.hexdigest()

    def is_spelling_of(self, other: Table, *, retyped: Collection[str] = ()) -> bool:
        """Whether they differ in nothing that a model sees: only in case, Unicode form, or the words for no and yes.

        The columns of this table that are `retyped` may also hold the other's cells, read as another type.
        """
        if self.rows != other.rows:
            return False
        if [key_of(name) for name in self.columns] != [key_of(name) for name in other.columns]:
            return False
        for name, other_name in zip(self.columns, other.columns, strict=True):
            if name not in retyped or self.type_of(name) == other.type_of(other_name):
                is_same = _mean_the_same(self.columns[name], other.columns[other_name])
            elif _NEAREST_TO_CELLS.index(self.type_of(name)) < _NEAREST_TO_CELLS.index(other.type_of(other_name)):
                is_same = self._reads_as(name, other, other_name)
            else:
                is_same = other._reads_as(other_name, self, name)
            if not is_same:
                return False
        return True

    def to_parquet(self) -> bytes:
        """The stored form. Columns are numbered, and their names go in the metadata, so polars never parses one."""
        frame = pl.DataFrame({str(index): column for index, column in enumerate(self.columns.values())})
        file = io.BytesIO()
        metadata = {_NAMES_KEY: json.dumps(list(self.columns))}
        if self.notations:
            metadata[_NOTATIONS_KEY] = msgspec.json.encode(self.notations).decode()
        if self.assumed_spellings:
            metadata[_ASSUMED_KEY] = json.dumps(sorted(self.assumed_spellings))
        if self.string_types:
            metadata[_STRING_TYPES_KEY] = json.dumps(self.string_types)
        frame.write_parquet(file, compression_level=1, metadata=metadata)
        return file.getvalue()

    @classmethod
    def from_parquet(cls, data: bytes, *, only: Collection[str] | None = None) -> Self:
        """Reads what `to_parquet` wrote, or `only` some of its columns."""
        metadata = pl.read_parquet_metadata(io.BytesIO(data))
        names = json.loads(metadata[_NAMES_KEY])
        names_by_number = {str(index): name for index, name in enumerate(names) if only is None or name in only}
        frame = pl.read_parquet(io.BytesIO(data), columns=list(names_by_number))
        columns = {name: frame.get_column(number).alias("") for number, name in names_by_number.items()}
        notations = msgspec.json.decode(metadata.get(_NOTATIONS_KEY, "{}"), type=dict[str, Notation])
        return cls(
            columns,
            notations={name: notations[name] for name in columns if name in notations},
            assumed_spellings=frozenset(json.loads(metadata.get(_ASSUMED_KEY, "[]"))),
            string_types=json.loads(metadata.get(_STRING_TYPES_KEY, "{}")),
        )

    def _reads_as(self, name: str, other: Table, other_name: str) -> bool:
        """Whether this column, read in the type and the notation of the other's, gives the other's values."""
        notation = other.notations.get(other_name, PLAIN)
        options = ReadOptions(decimal=notation.decimal, date_order=notation.date_order, missing=notation.missing)
        cells = Cells(RawTable(columns={name: self.columns[name]}, rows=self.rows, decimal="."), options)
        try:
            parsed = cells.numbers(name) if other.type_of(other_name) == "number" else cells.times(name)
        except InvalidInput:
            return False
        return not parsed.bad.any() and parsed.values.equals(other.columns[other_name])


def column_named(name: str, names: Collection[str], *, at: str) -> str:
    """The one of `names` that a user's `name` means. If there is none, the error points `at` the name."""
    column = find_column(name, names)
    if column is None:
        cause = f"The table has no column {quote(name)}."
        raise InvalidInput("unknown_column", cause, remedy=suggestion(name, names), parts={"column": clip(name)}, at=at)
    return column


def as_floats(column: pl.Series) -> Floats:
    """Numbers as they are and times as seconds since 1970, with NaN for missing."""
    if column.dtype == pl.Float64:
        return column.to_numpy()
    return np.asarray(column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)


def _mean_the_same(one: pl.Series, other: pl.Series) -> bool:
    if pl.String not in (one.dtype, other.dtype) or not one.is_null().equals(other.is_null()):
        return one.equals(other, check_dtypes=True)
    pairs = pl.DataFrame({"one": one, "other": other}).drop_nulls().unique()
    key_pairs = ((key_of(left), key_of(right)) for left, right in pairs.iter_rows())
    if len(pairs) <= MAX_TRUTH_SPELLINGS and _is_yes_or_no(pairs["one"]) and _is_yes_or_no(pairs["other"]):
        return all(TRUTH[left] == TRUTH[right] for left, right in key_pairs)
    return all(left == right for left, right in key_pairs)


def _is_yes_or_no(column: pl.Series) -> bool:
    return is_truth_pair({key_of(value) for value in column})
