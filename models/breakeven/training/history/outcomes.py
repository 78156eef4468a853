"""Reads the outcomes that a table's rows give to a history. Training and a policy's past read them alike."""

from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.history.aggregator import NEGATIVE, UNKNOWN, Aggregator, outcomes_of_classes
from breakeven.history.columns import with_feature_columns
from breakeven.history.inputs import InputReader
from breakeven.model.fitted import Validation
from breakeven.model.form import History, HistoryInput
from breakeven.tables.labels import class_codes
from breakeven.tables.table import Table


def read_outcomes(table: Table, target: str, classes: Sequence[str], times: Floats, mature_until: float | None) -> Ints:
    """Each row's outcome. It is `UNKNOWN` with no label, and for a negative after `mature_until`, which may yet turn.

    `times` and `mature_until` are in seconds, as an `InputReader` gives them.
    """
    outcomes = outcomes_of_classes(class_codes(table.columns[target], tuple(classes)), len(classes))
    if mature_until is None:
        return outcomes
    return np.where((outcomes == NEGATIVE) & (times > mature_until), UNKNOWN, outcomes)


def find_mature_until(validation: Validation, time: HistoryInput) -> float | None:
    """The time in seconds after which training found rows too young, if it found any.

    A validation's `last_time` is in the column's own unit.
    """
    if not validation.young_rows or validation.last_time is None:
        return None
    return validation.last_time * time.seconds_per_unit


def with_training_history(
    table: Table, history: History, target: str, classes: Sequence[str], validation: Validation
) -> Table:
    """A version's training table, with the columns from history that it was trained on."""
    values = InputReader(history.inputs).read_dataset(table)
    aggregator = Aggregator(history)
    mature_until = find_mature_until(validation, history.time)
    outcomes = read_outcomes(table, target, classes, values[:, aggregator.time_column], mature_until)
    return with_feature_columns(table, history, aggregator.compute_features(values, outcomes))
