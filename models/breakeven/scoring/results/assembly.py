"""Assembles a batch's results: by record, as lists by column, or as a frame.

In each shape a replay takes the place of the fresh result. It has the first decision's values, and none where that
decision has none: an explanation, say, is not logged. Only the fields that describe the request are the fresh ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.lazy_imports import pl
from breakeven.decision.choice import ACTION, BY_CLASS
from breakeven.scoring.bad_rows import WARNING_COLUMN
from breakeven.scoring.batch import Batch, Replay
from breakeven.scoring.results.fields import (
    CORE_FIELDS,
    CoreResult,
    ResultColumn,
    ResultLayout,
    ValueType,
    keyed_column_name,
    layout_of,
)

ALL_RECORDS = slice(None)

Result = dict[str, Any]


def assemble_records(batch: Batch, records: slice = ALL_RECORDS) -> Sequence[CoreResult | Result]:
    """A result for each record in the slice, ready to be encoded as JSON."""
    action_indices, *numbers = batch.decisions[:BY_CLASS, records].tolist()
    actions = map(batch.decider.action_by_index.__getitem__, action_indices)
    core_results = list(map(CoreResult, actions, *numbers))
    layout = layout_of(batch)
    if not layout.optional_fields:
        return core_results  # structs are quicker to build and to encode than dicts

    results = list(map(msgspec.structs.asdict, core_results))
    for field in layout.optional_fields:
        if field.read is None:
            continue
        name = field.name
        values = field.read(batch, records)
        if field.keys is None:
            for result, value in zip(results, values, strict=True):
                result[name] = value
        else:
            keys = layout.keys[name]
            for result, values_by_key in zip(results, values.T.tolist(), strict=True):
                result[name] = dict(zip(keys, values_by_key, strict=True))
    if batch.annotations.replays:
        _replay_records(results, batch.annotations.replays, layout, first_index=records.start or 0)
    return results


def assemble_columns(batch: Batch) -> dict[str, list[Any]]:
    """The results as a list of plain values for each column of the batch's layout."""
    columns = dict(zip(CORE_FIELDS, batch.decisions[:BY_CLASS].tolist(), strict=True))
    columns["action"] = list(map(batch.decider.action_by_index.__getitem__, columns["action"]))
    layout = layout_of(batch)
    for field in layout.optional_fields:
        if field.read is None:
            columns[field.name] = [None] * len(batch.logits)
            continue
        values = field.read(batch, ALL_RECORDS)
        if field.keys is None:
            columns[field.name] = values
            continue
        for key, key_values in zip(layout.keys[field.name], values.tolist(), strict=True):
            columns[keyed_column_name(field.name, key)] = key_values

    replays = batch.annotations.replays
    if replays:
        for name, first_values in _replayed_columns(replays, layout).items():
            for index, value in zip(replays, first_values, strict=True):
                columns[name][index] = value
    return columns


def assemble_frame(batch: Batch, warnings: Mapping[str, Flags]) -> pl.DataFrame:
    """The results as a frame, with null for NaN. `warnings` has, for each sentence, a mask of the records it is for."""
    layout = layout_of(batch)
    arrays = _read_arrays(batch, layout)
    columns = {column.name: arrays[column.name] for column in layout.columns if not column.is_from_log}
    columns[WARNING_COLUMN] = _join_warnings(warnings, len(batch.logits))
    columns |= {column.name: arrays[column.name] for column in layout.columns if column.is_from_log}
    frame = pl.DataFrame(columns, nan_to_null=True)

    replays = batch.annotations.replays
    if not replays:
        return frame
    series = frame.to_dict()
    indices = list(replays)
    for name, first_values in _replayed_columns(replays, layout).items():
        series[name] = series[name].clone().scatter(indices, pl.Series(first_values, dtype=series[name].dtype))
    return pl.DataFrame(series)


def null_text(length: int) -> pl.Series:
    """A column of text that has only nulls."""
    return pl.repeat(None, length, dtype=pl.String, eager=True)


def _read_arrays(batch: Batch, layout: ResultLayout) -> dict[str, Any]:
    """Each column's fresh values, as an array or a series. No number becomes a Python object on the way."""
    arrays: dict[str, Any] = dict(zip(CORE_FIELDS, batch.decisions[:BY_CLASS], strict=True))
    arrays["action"] = pl.Series(batch.decider.compiled_policy.costs.actions).gather(
        batch.decisions[ACTION].astype(np.uint32)
    )
    for field in layout.optional_fields:
        if field.read is None:
            arrays[field.name] = pl.repeat(None, len(batch.logits), dtype=_polars_type(field.type), eager=True)
            continue
        values = field.read(batch, ALL_RECORDS)
        if field.keys is None:
            arrays[field.name] = _to_series(values, field.type)
            continue
        for key, key_values in zip(layout.keys[field.name], values, strict=True):
            arrays[keyed_column_name(field.name, key)] = key_values
    return arrays


def _to_series(values: list[Any], value_type: ValueType) -> pl.Series:
    if value_type is ValueType.REASONS:
        values = ["; ".join(map(str, reasons)) for reasons in values]
    return pl.Series(values, dtype=_polars_type(value_type))


def _polars_type(value_type: ValueType) -> type[pl.DataType]:
    """The mapping is no constant, because polars is imported only once a table is scored."""
    return {
        ValueType.TEXT: pl.String,
        ValueType.REASONS: pl.String,
        ValueType.NUMBER: pl.Float64,
        ValueType.INTEGER: pl.Int64,
        ValueType.FLAG: pl.Boolean,
    }[value_type]


def _join_warnings(warnings: Mapping[str, Flags], record_count: int) -> pl.Series:
    """Each record's warnings as one text, or null."""
    if not warnings:
        return null_text(record_count)
    sentences = [pl.when(pl.Series(mask)).then(pl.lit(sentence)) for sentence, mask in warnings.items()]
    joined = pl.concat_str(sentences, separator=" ", ignore_nulls=True)
    return pl.select(joined.replace("", None)).to_series()


def _first_result(replay: Replay) -> Result:
    """What a replay's result takes from the first decision."""
    return replay.result | {"revision": replay.revision}


def _replay_records(
    results: list[Result], replays: Mapping[int, Replay], layout: ResultLayout, *, first_index: int
) -> None:
    """Replaces, in place, the `results` that have a replay. The first of them is the record at `first_index`."""
    request_fields = [field.name for field in layout.optional_fields if field.describes_request]
    for position, fresh in enumerate(results):
        replay = replays.get(first_index + position)
        if replay is None:
            continue
        result = _first_result(replay)
        for name in request_fields:
            result[name] = fresh[name]
        results[position] = result


def _replayed_columns(replays: Mapping[int, Replay], layout: ResultLayout) -> dict[str, list[Any]]:
    """For each column that replays overwrite: their values, in the order of `replays`."""
    first_results = [_first_result(replay) for replay in replays.values()]
    return {
        column.name: _read_column(first_results, column) for column in layout.columns if not column.describes_request
    }


def _read_column(results: list[Result], column: ResultColumn) -> list[Any]:
    """The column's value in each result, or None where the result lacks it."""
    name = column.field_name
    if column.key is None:
        return [result.get(name) for result in results]
    return [result.get(name, {}).get(column.key) for result in results]
