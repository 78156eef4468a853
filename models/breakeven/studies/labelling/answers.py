"""Adds a labeller's answers to a table: in place, or by appending the answered rows to another table.

A row that was picked for labelling gets a *mark* in the column `CHOSEN_FROM`, so that training can tell it from the
random rows. The mark is its table's `source` prefix, followed by its row number there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, clip_all, quote, quote_all
from breakeven.tables.infer import types_option
from breakeven.tables.notation import check_same_unit
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table
from breakeven.training.options import CHOSEN_FROM

_DIGEST_CHARACTERS = 12
_MAX_KNOWN_SPELLINGS = 1000


def mark_prefix(digest: str) -> str:
    """The prefix of the marks of rows that are picked from the table with this digest."""
    return digest.removeprefix("sha256:")[:_DIGEST_CHARACTERS] + "/"


def find_picked_rows(labelled: Table, source: str, row_count: int) -> Flags:
    """A mask over the source table's rows, of those that were already picked into `labelled`."""
    is_taken = np.zeros(row_count, np.bool_)
    mark_column = find_column(CHOSEN_FROM, labelled.columns)
    if mark_column is None:
        return is_taken
    marks = labelled.columns[mark_column].cast(pl.String)
    marks = marks.filter(marks.str.starts_with(source))
    rows = marks.str.slice(len(source)).cast(pl.Int64, strict=False)
    is_taken[rows.filter(rows.is_between(0, row_count - 1)).to_numpy()] = True
    return is_taken


def fill_in_labels(table: Table, labels: Mapping[int, str], *, target: str, source: str | None) -> Table:
    """A copy of `table` with these labels, by row. With a `source`, each row that had no label gets a mark."""
    columns = dict(table.columns)
    rows = sorted(labels)
    target = _spell_as_in(table, target)
    mark_column = _spell_as_in(table, CHOSEN_FROM)
    empty_column = pl.repeat(None, table.rows, dtype=pl.String, eager=True)
    answers = pl.Series([labels[row] for row in rows])
    old_labels, answers = _unify_labels(columns.get(target, empty_column), answers)
    columns[target] = old_labels.clone().scatter(rows, answers)

    newly_labelled = [row for row in rows if old_labels[row] is None]
    if source is not None and newly_labelled:
        marks = columns.get(mark_column, empty_column).cast(pl.String).clone()
        columns[mark_column] = marks.scatter(newly_labelled, [f"{source}{row}" for row in newly_labelled])
    return Table(columns, notations=table.notations, string_types=table.string_types)


def append_labelled_rows(
    base: Table,
    table: Table,
    labels: Mapping[int, str],
    *,
    target: str,
    source: str | None,
    unlabelled: Sequence[int] = (),
) -> Table:
    """`base` followed by the labelled rows of `table`, in the columns of `base`. A row picked before is replaced.

    The rows `unlabelled` of `table` come last, with no label and no mark.
    """
    rows = sorted(labels)
    marks = pl.Series([None if source is None else f"{source}{row}" for row in rows], dtype=pl.String)
    columns = dict(base.columns)
    target = _spell_as_in(base, target)
    mark_column = _spell_as_in(base, CHOSEN_FROM)
    if source is not None or mark_column in columns:
        columns[mark_column] = columns.get(mark_column, pl.repeat(None, base.rows, eager=True)).cast(pl.String)
        is_replaced = columns[mark_column].is_in(marks.implode()).fill_null(False)
        columns = {name: column.filter(~is_replaced) for name, column in columns.items()}

    missing_columns = []
    for name, old in columns.items():
        name_in_table = find_column(name, table.columns)
        if name == target:
            old, new = _unify_labels(old, pl.Series([labels[row] for row in rows]))
        elif name == mark_column:
            new = marks
        elif name_in_table is not None:
            check_same_unit(name, base.notations.get(name), table.notations.get(name_in_table), at="/add_to")
            old, new = _unify_types(name, old, table.columns[name_in_table][[*rows, *unlabelled]])
        else:
            new = pl.repeat(None, len(rows), dtype=old.dtype, eager=True)
            missing_columns.append(name)
        new = new.extend_constant(None, len(rows) + len(unlabelled) - len(new))
        columns[name] = pl.concat([old, new.alias(old.name)])

    warnings = []
    if missing_columns:
        warnings.append(
            Notice(
                "absent_columns",
                f"The new rows have no {quote_all(missing_columns)}, so it is missing there.",
                parts={"columns": clip_all(missing_columns)},
            )
        )
    return Table(columns, warnings, base.notations, string_types=base.string_types)


def _spell_as_in(table: Table, name: str) -> str:
    """The table's own spelling of a column's name, or the name as given if it has no such column."""
    spelling = find_column(name, table.columns)
    return name if spelling is None else spelling


def _convert_to_text(column: pl.Series) -> pl.Series:
    distinct = column.drop_nulls().unique()
    texts = [as_text(value) for value in distinct]
    return column.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def _unify_labels(old: pl.Series, answers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The old labels and the answers in one type, with each known label spelled as it is among the old."""
    numbers = answers.cast(pl.Float64, strict=False)
    if old.dtype == pl.Float64 and numbers.is_finite().fill_null(False).all():
        return old, numbers
    if old.dtype != pl.String:
        old = _convert_to_text(old)
    known_labels = old.drop_nulls().unique(maintain_order=True).head(_MAX_KNOWN_SPELLINGS)
    spellings = {key_of(label): label for label in known_labels}
    # A new label keeps the spelling of its first answer.
    return old, pl.Series([spellings.setdefault(key_of(label), label) for label in answers])


def _unify_types(name: str, old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column's old and new values in one type, which is the old one unless all the old values are missing."""
    if old.dtype == new.dtype or new.count() == 0:
        return old, new.cast(old.dtype)
    if old.count() == 0:
        return old.cast(new.dtype), new
    if old.dtype == pl.String:
        # The new values are codes that happened to look like numbers.
        return old, _convert_to_text(new)
    if old.dtype == pl.Float64 and new.dtype == pl.String:
        numbers = new.cast(pl.Float64, strict=False)
        if numbers.is_finite().sum() == new.count():
            return old, numbers
    column_type = Table({name: old}).type_of(name)
    value = new.drop_nulls()[0]
    raise InvalidInput(
        "mixed_column",
        f"{quote(name)} is of type {column_type} in the labelled rows, and a new row has {quote(value)}.",
        remedy=f"Upload the new rows with {types_option(name, column_type)}.",
        parts={"column": clip(name), "type": column_type, "value": clip(value)},
        at="/add_to",
    )
