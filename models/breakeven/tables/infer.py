"""Decides each column's type from all of its cells."""

from __future__ import annotations

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.tables.cells import Cells, Parsed
from breakeven.tables.dates import read_dates
from breakeven.tables.options import ColumnType, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import TRUTH, as_text, key_of
from breakeven.tables.table import Table, column_named

# Codes, not amounts: a leading zero, or more digits than a float holds.
_CODE = r"^(?:0[0-9]+|[-+]?[0-9]{16,})$"


def typed_table(raw: RawTable, options: ReadOptions) -> Table:
    cells = Cells(raw, options)
    stated = {column_named(name, raw.columns, at="/types"): kind for name, kind in options.types.items()}
    columns: dict[str, pl.Series] = {}
    warnings = list(raw.warnings)
    for name in raw.columns:
        kind = stated.get(name) or _infer(cells, name, warnings)
        if kind == "category":
            columns[name] = _one_way_to_say_yes(cells.categories(name), name, warnings)
        else:
            parsed = cells.numbers(name) if kind == "number" else cells.times(name)
            columns[name] = _whole(parsed, cells, name, kind)
    filled = pl.repeat(False, raw.rows, eager=True)
    for column in columns.values():
        filled |= column.is_not_null()
    if not filled.any():
        raise InvalidInput("empty_file", "The file has no rows with values. Send a header and rows under it.")
    if not filled.all():
        warnings.append(f"Empty rows were left out: {raw.rows - int(filled.sum()):,}.")
        columns = {name: column.filter(filled) for name, column in columns.items()}
    return Table(columns, warnings)


def _infer(cells: Cells, name: str, warnings: list[str]) -> ColumnType:
    column = cells.table.columns[name]
    if column.dtype in (pl.Date, pl.Datetime):
        return "datetime"
    if column.count() == 0 or column.dtype.is_float() or column.dtype.is_decimal():
        return "number"
    text = cells.present(name)
    if column.dtype.is_integer() or not cells.table.typed:
        readable = text.is_not_null() if column.dtype.is_integer() else cells.readings(name).readable()
        if _mostly(text, readable) and (text.count() or not cells.categories(name).count()):
            codes = text.filter(text.str.contains(_CODE))
            if codes.is_empty():
                return "number"
            warnings.append(
                f"Column {quote(name)} was read as a category, because it has codes such as {quote(codes[0])}. "
                f"If they are amounts, upload with ?types={name}:number."
            )
            return "category"
    dates = read_dates(text)
    is_date = dates["dmy"].is_not_null() | dates["mdy"].is_not_null()
    return "datetime" if is_date.any() and _mostly(text, is_date) else "category"


def _one_way_to_say_yes(column: pl.Series, name: str, warnings: list[str]) -> pl.Series:
    """A column that mixes yes, TRUE and 1 has two values. Single letters alone may be codes, and stay apart."""
    distinct = column.unique().drop_nulls()
    keys = [key_of(each) for each in distinct.head(100)]
    if len(distinct) > 100 or len(set(keys)) <= 2 or not set(keys) <= TRUTH.keys() or max(map(len, keys)) == 1:
        return column
    warnings.append(f"Column {quote(name)} spells no and yes in several ways, and was read as false and true.")
    return column.replace_strict(distinct, [as_text(bool(TRUTH[key])) for key in keys], default=None)


def _mostly(text: pl.Series, readable: pl.Series) -> bool:
    """Whether the unreadable cells look like slips in a column of values, and not like its categories."""
    cells, good = text.count(), int(readable.sum())
    if good == cells:
        return True
    if cells - good <= max(1, cells // 100) and good >= 0.6 * cells:
        return True
    values, words = text.filter(readable).n_unique(), text.filter(~readable).drop_nulls().n_unique()
    return values > 20 and words <= max(3, values // 20)


def _whole(parsed: Parsed, cells: Cells, name: str, kind: ColumnType) -> pl.Series:
    rows = np.flatnonzero(parsed.bad).tolist()
    if not rows:
        return parsed.values
    value = cells.text(name)[rows[0]]
    others = f" ({len(rows):,} of its cells are not)" if len(rows) > 1 else ""
    if value.casefold() == name.casefold():
        remedy = "The header is repeated there: remove that row."
    else:
        remedy = (
            f"Correct the cell; or upload with ?missing={value[:30]} if it stands for no value, "
            f"or with ?types={name}:category if the column holds codes."
        )
    noun = "a finite number like the rest" if kind == "number" else "a date like the rest"
    raise InvalidInput(
        "mixed_column", f"{cells.place(name, rows[0])} has {quote(value)}, which is not {noun}{others}. {remedy}"
    )
