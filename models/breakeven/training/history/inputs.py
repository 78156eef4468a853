"""Describes a table's columns as the inputs of a history."""

import numpy as np

from breakeven._base.arrays import Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.encode import notation_of
from breakeven.model.form import Feature, HistoryInput
from breakeven.tables.table import Table, as_floats
from breakeven.training.validation.timelines import read_timeline

_FIRST_DATE_WITH_A_DAY = 1000_01_01


def describe_time(table: Table, name: str, rows: Ints) -> HistoryInput:
    """The time, in the unit that its values in these `rows` show. A step of a time with no unit counts as a day."""
    if table.type_of(name) == "datetime":
        return HistoryInput("time", Feature(name, "datetime", notation=table.notations.get(name)))
    feature = Feature(name, "number", notation=notation_of(name, table))
    timeline = read_timeline(table, name, rows)
    if not timeline.has_unit:
        return HistoryInput("time", feature, float(SECONDS_PER_DAY))
    numbers = as_floats(table.columns[name])[rows]
    largest = np.nanargmax(np.abs(numbers))
    seconds_per_unit = float(f"{timeline.times[largest] / numbers[largest]:.9g}") if numbers[largest] else 1.0
    if not np.allclose(numbers * seconds_per_unit, timeline.times, rtol=1e-12, equal_nan=True):
        remedy = f"Upload the file again with ?types={clip(name)}:datetime."
        parts = {"column": clip(name), "option": "types"}
        if numbers[largest] < _FIRST_DATE_WITH_A_DAY:
            remedy = "Write its months as 2024-01, and upload the file again."
            del parts["option"]
        raise InvalidInput(
            "time_is_not_dates",
            f"The time {quote(name)} holds dates as numbers, such as {numbers[largest]:.0f}. History cannot tell from "
            "those how far apart two records are.",
            remedy=remedy,
            parts=parts,
            at="/time",
        )
    return HistoryInput("time", feature, seconds_per_unit)


def describe_key_field(table: Table, name: str) -> HistoryInput:
    feature = Feature(name, "category", notation=table.notations.get(name))
    return HistoryInput("key", feature, holds_numbers=table.type_of(name) == "number")


def describe_amount(table: Table, name: str) -> HistoryInput:
    return HistoryInput("amount", Feature(name, "number", notation=notation_of(name, table)))
