"""Labels for some rows of one table, joined to the labelled rows of another."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table
from breakeven.training.options import CHOSEN_FROM


def source_of(digest: str) -> str:
    """A chosen row's mark is this, and then its number in the table that has that digest."""
    return digest.removeprefix("sha256:")[:12] + "/"


def taken_from(labelled: Table, source: str, rows: int) -> Flags:
    """Which of a table's `rows` were chosen into `labelled` already."""
    taken = np.zeros(rows, np.bool_)
    if (name := find_column(CHOSEN_FROM, labelled.columns)) is not None:
        marks = labelled.columns[name].cast(pl.String)
        numbers = marks.filter(marks.str.starts_with(source)).str.slice(len(source)).cast(pl.Int64, strict=False)
        taken[numbers.filter(numbers.is_between(0, rows - 1)).to_numpy()] = True
    return taken


def filled_in(table: Table, labels: Mapping[int, str], *, target: str, source: str | None) -> Table:
    """`table` with these labels. With a `source`, each row that had none is marked as chosen."""
    columns, rows = dict(table.columns), sorted(labels)
    target, mark = (find_column(name, columns) or name for name in (target, CHOSEN_FROM))
    nothing = pl.repeat(None, table.rows, dtype=pl.String, eager=True)
    old, given = _alike(columns.get(target, nothing), pl.Series([labels[row] for row in rows]))
    columns[target] = old.clone().scatter(rows, given)
    if source is not None and (new := [row for row in rows if old[row] is None]):
        marks = columns.get(mark, nothing).cast(pl.String).clone()
        columns[mark] = marks.scatter(new, [f"{source}{row}" for row in new])
    return Table(columns)


def added_to(base: Table, table: Table, labels: Mapping[int, str], *, target: str, source: str | None) -> Table:
    """`base`, and then those rows of `table`, in the columns of `base`. A row that was chosen before is replaced."""
    rows = sorted(labels)
    marks = pl.Series([source and f"{source}{row}" for row in rows], dtype=pl.String)
    columns = dict(base.columns)
    target, mark = (find_column(name, columns) or name for name in (target, CHOSEN_FROM))
    if source is not None or mark in columns:
        columns[mark] = columns.get(mark, pl.repeat(None, base.rows, eager=True)).cast(pl.String)
        is_kept = ~columns[mark].is_in(marks.implode()).fill_null(False)
        columns = {name: column.filter(is_kept) for name, column in columns.items()}
    lacking = []
    for name, old in columns.items():
        if name == target:
            old, new = _alike(old, pl.Series([labels[row] for row in rows]))
        elif name == mark:
            new = marks
        elif (own := find_column(name, table.columns)) is not None:
            old, new = _of_one_type(name, old, table.columns[own][rows])
        else:
            new = pl.repeat(None, len(rows), dtype=old.dtype, eager=True)
            lacking.append(name)
        columns[name] = pl.concat([old, new.alias(old.name)])
    return Table(columns, [f"The new rows have no {quote_all(lacking)}, so it is missing there."] if lacking else [])


def _as_texts(column: pl.Series) -> pl.Series:
    distinct = column.drop_nulls().unique()
    return column.replace_strict(distinct, [*map(as_text, distinct)], default=None, return_dtype=pl.String)


def _alike(old: pl.Series, labels: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Labels and their column, in one type, with each known label spelled as it is there."""
    numbers = labels.cast(pl.Float64, strict=False)
    if old.dtype == pl.Float64 and numbers.is_finite().fill_null(False).all():
        return old, numbers
    old = _as_texts(old) if old.dtype != pl.String else old
    spellings = {key_of(label): label for label in old.drop_nulls().unique(maintain_order=True).head(1000)}
    return old, pl.Series([spellings.setdefault(key_of(label), label) for label in labels])


def _of_one_type(name: str, old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series]:
    if old.dtype == new.dtype or not new.count():
        return old, new.cast(old.dtype)
    if not old.count():
        return old.cast(new.dtype), new
    if old.dtype == pl.String:  # codes that happened to look like numbers
        return old, _as_texts(new)
    if old.dtype == pl.Float64 and new.dtype == pl.String:
        numbers = new.cast(pl.Float64, strict=False)
        if numbers.is_finite().sum() == new.count():
            return old, numbers
    kind = Table({name: old}).type_of(name)
    raise InvalidInput(
        "mixed_column",
        f"{quote(name)} is of type {kind} in the labelled rows, and a new row has {quote(new.drop_nulls()[0])}. "
        f"Upload the new rows with ?types={name}:{kind}.",
        at="/add_to",
    )
