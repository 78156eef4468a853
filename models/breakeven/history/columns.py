"""Gives a dataset a column for each feature of a history."""

from dataclasses import replace

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.history.aggregator import Aggregator
from breakeven.history.inputs import InputReader
from breakeven.model.form import History
from breakeven.tables.table import Table


def with_history_columns(table: Table, history: History, outcomes: Ints) -> Table:
    """The table with the features that its rows have when they are each other's only past."""
    values = InputReader(history.inputs).read_dataset(table)
    return with_feature_columns(table, history, Aggregator(history).compute_features(values, outcomes))


def with_feature_columns(table: Table, history: History, features: Floats) -> Table:
    """The table with `features` (rows, features) under their names."""
    columns = {each.name: pl.Series(features[:, index]) for index, each in enumerate(history.features)}
    return replace(table, columns=table.columns | columns)
