"""The rows of a dataset of decisions that teach nothing, and are there for the history of those that do."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.history.aggregator import NEGATIVE, POSITIVE
from breakeven.history.inputs import InputReader
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table, as_floats
from breakeven_service.db.models import MICROSECONDS
from breakeven_service.features.outcomes.policy_past import PolicyPast


def build_past_rows(
    past: PolicyPast,
    decided: Table,
    decided_ids: Collection[str],
    training_keys: Table,
    *,
    target: str,
    classes: Sequence[str],
    id_fields: Sequence[str],
) -> Table:
    """The records of `past` that are not in `decided` and that those saw, oldest first, in some of its columns.

    A history keeps only hashes of keys. So a key is given where `decided` or `training_keys` has the same one. Any
    other is missing, which changes the features of no row in `decided`.
    """
    history = past.history
    decided_times = as_floats(decided.columns[history.time.feature.name]) * history.time.seconds_per_unit
    earliest = np.nanmin(decided_times, initial=np.inf) - history.horizon - (history.outcome_delay or 0)
    times = past.values[:, 0]
    is_kept = (times >= earliest) & (times <= np.nanmax(decided_times, initial=-np.inf))
    is_kept &= np.array([record_id not in decided_ids for record_id in past.ids], np.bool_)
    rows = np.flatnonzero(is_kept)[np.argsort(times[is_kept], kind="stable")]

    columns = {}
    for index, each in enumerate(history.inputs):
        name = each.feature.name
        values = past.values[rows, index] / each.seconds_per_unit
        if each.role == "key":
            column = _spell_keys(values, past.reader, index, [training_keys, decided])
        elif each.feature.type == "datetime":
            column = pl.Series(np.rint(values * MICROSECONDS).astype(np.int64))
        else:
            column = pl.Series(values, nan_to_null=True)
        columns[name] = column.cast(decided.columns[name].dtype, strict=False)
    labels = {NEGATIVE: classes[0], POSITIVE: classes[-1]}
    columns[target] = pl.Series(past.outcomes[rows]).replace_strict(labels, default=None, return_dtype=pl.String)
    if len(id_fields) == 1 and decided.type_of(id_fields[0]) == "category":
        ids = [past.ids[row] for row in rows.tolist()]
        own_ids = [each if each and each.isprintable() else None for each in ids]  # a made-up one is not printable
        columns.setdefault(id_fields[0], pl.Series(own_ids, dtype=pl.String))
    return Table(columns)


def stack_tables(main: Table, tables: Sequence[Table]) -> Table:
    """The rows of `tables` in the columns of `main`. A column that one lacks is missing there."""
    columns = {}
    for name, column in main.columns.items():
        parts = [each.columns.get(name, pl.repeat(None, each.rows, eager=True)) for each in tables]
        columns[name] = pl.concat([part.cast(column.dtype).alias("") for part in parts])
    return replace(main, columns=columns)


def _spell_keys(hashes: Floats, reader: InputReader, index: int, tables: Sequence[Table]) -> pl.Series:
    """The values that have these hashes as the reader's input at `index`, as far as `tables` have them."""
    spellings: dict[float, str] = {}
    for table in tables:
        name = find_column(reader.inputs[index].feature.name, table.columns)
        if name is not None:
            distinct = table.columns[name].drop_nulls().unique().sort()
            distinct_hashes = reader.read_dataset(replace(table, columns={name: distinct}))[:, index]
            spellings.update(zip(distinct_hashes.tolist(), map(as_text, distinct), strict=True))
    return pl.Series([spellings.get(each) for each in hashes.tolist()], dtype=pl.String)
