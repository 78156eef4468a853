"""Tables -> rows for the kernels. The features' own types settle how each column is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.model.form import Feature
from breakeven.model.values import UNSEEN, Reader
from breakeven.tables.cells import Cells
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import is_truth_pair, key_of
from breakeven.tables.table import Table, as_floats

_EXPECTED = {"number": "a finite number", "datetime": "a date or time", "category": "a category"}


@dataclass
class EncodedTable:
    """A column for each feature; `bad` marks, by feature, the cells that could not be read and are NaN."""

    columns: list[Floats] = field(default_factory=list)
    bad: dict[int, Flags] = field(default_factory=dict)
    sources: dict[int, pl.Series] = field(default_factory=dict)
    used: dict[tuple[str, str], str] = field(default_factory=dict)  # see `Cells`

    def rows(self, start: int = 0, stop: int | None = None) -> Floats:
        return np.stack([column[start:stop] for column in self.columns], axis=1)

    def why_bad(self, row: int, place: int, feature: Feature) -> str:
        return f"{quote(feature.name)} is {quote(self.sources[place][row])}, which is not {_EXPECTED[feature.type]}."


def feature_of(name: str, table: Table) -> Feature:
    """The feature that keeps all there is in a column."""
    column, kind = table.columns[name].drop_nulls(), table.type_of(name)
    if kind == "category":
        keys = tuple(sorted(set(map(key_of, column.unique()))))
        return Feature(name, kind, keys, flag=is_truth_pair(keys))
    return Feature(name, kind, flag=kind == "number" and column.is_in([0.0, 1.0]).all())


def rows_of(table: Table, features: Sequence[Feature]) -> Floats:
    return rows_read_by(table, [Reader(feature) for feature in features])


def rows_read_by(table: Table, readers: Sequence[Reader]) -> Floats:
    """(rows, features) of a dataset. A cell that does not fit its feature is an error."""
    raw = RawTable(columns=table.columns, rows=table.rows, typed=True, decimal=".")
    encoded = encode_table(raw, readers, ReadOptions())
    for place, bad in encoded.bad.items():
        row = int(bad.argmax())
        why = encoded.why_bad(row, place, readers[place].feature)
        raise InvalidInput("invalid_record", f"In row {row + 1} of the dataset, {why}", at="/dataset")
    return encoded.rows()


def encode_table(
    table: RawTable, readers: Sequence[Reader], options: ReadOptions, *, absent_is_missing: bool = False
) -> EncodedTable:
    names = {key_of(name): name for name in table.columns}
    wanted = list(dict.fromkeys(reader.feature.name for reader in readers))
    absent = [name for name in wanted if key_of(name) not in names]
    if absent and (not absent_is_missing or len(absent) == len(wanted)):
        others = [name for name in table.columns if name not in wanted]
        raise InvalidInput(
            "absent_feature",
            f"The table has no column {quote_all(absent)}. Add each, with empty cells for missing values."
            + (f" Its other columns are {quote_all(others)}." if others else ""),
        )
    cells, encoded = Cells(table, options), EncodedTable()
    for place, reader in enumerate(readers):
        if (name := names.get(key_of(reader.feature.name))) is None:
            encoded.columns.append(np.full(table.rows, np.nan))
            continue
        values, bad = _read(cells, name, reader)
        encoded.columns.append(values)
        if bad is not None and bad.any():
            encoded.bad[place], encoded.sources[place] = bad, cells.text(name)
    encoded.used = cells.used
    return encoded


def _read(cells: Cells, name: str, reader: Reader) -> tuple[Floats, Flags | None]:
    column, feature = cells.table.columns[name], reader.feature
    if feature.type == "category":
        return _codes(cells, name, reader), None
    if feature.type == "number" and column.dtype.is_numeric() and not cells.options.missing:
        values = column.cast(pl.Float64).to_numpy()
        bad = np.isinf(values)
        return (np.where(bad, np.nan, values), bad) if bad.any() else (values, None)
    parsed = cells.numbers(name) if feature.type == "number" else cells.times(name)
    values, bad = as_floats(parsed.values), parsed.bad
    if feature.flag and bad.any():
        words = _codes(cells, name, reader)
        return np.where(bad & (words >= 0), words, values), bad & (words == UNSEEN)
    return values, bad


def _codes(cells: Cells, name: str, reader: Reader) -> Floats:
    def code(value: str) -> float:
        key = key_of(value)
        return reader.codes.get(key, math.nan if key in cells.missing_words else UNSEEN)

    column = cells.table.columns[name]
    text = column if column.dtype == pl.String else cells.text(name)
    distinct = text.unique().drop_nulls()
    codes = np.array([*map(code, distinct.to_list()), math.nan])
    places = text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    return np.asarray(codes[(places.fill_null(len(distinct)) if places.has_nulls() else places).to_numpy()])
