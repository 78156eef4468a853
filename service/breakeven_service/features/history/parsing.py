"""Reads a table of past records, as scoring would read their time, keys and amounts."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from breakeven._base.arrays import Floats, Ints
from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.errors import MAX_FAULTS, Fault, Notice, clip, clip_all, pointer, quote, quote_all
from breakeven.history.aggregator import UNKNOWN
from breakeven.history.inputs import InputReader
from breakeven.model.encode import EncodedTable, encode_table
from breakeven.model.form import History
from breakeven.scoring.results.sizes import check_cell_text
from breakeven.scoring.table_records import read_table_ids
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column, invalid_rows
from breakeven.tables.read import read_with_format
from breakeven_service.features.history.live_history import LiveHistory
from breakeven_service.features.history_state.reading import TimeLimit, build_past_records, outcome_of
from breakeven_service.features.history_state.records import Records
from breakeven_service.features.outcomes.parsing import read_labels


def parse_past_records(body: bytes, history: LiveHistory, options: ReadOptions) -> tuple[Records, list[Notice]]:
    """The table needs a column for each input of the live version. Any bad row refuses it all."""
    layout = history.require_view().layout
    needed = {each.identity for each in layout.inputs}
    inputs = [
        structs.replace(each, feature=structs.replace(each.feature, optional=each.identity not in needed))
        for each in history.catalog.inputs
    ]
    id_fields = history.revision.settings.id_fields()
    target = history.revision.version.details["settings"]["target"]
    fields = (*(each.feature.name for each in inputs), *id_fields)
    if body.startswith(GZIP_MAGIC):
        body = gunzip(body, options.max_bytes)
    table, _ = read_with_format(body, replace(options, needed_fields=fields))
    used_columns = [column for name in (*fields, target, "label") if (column := find_column(name, table.columns))]
    check_cell_text(table, used_columns, file_bytes=len(body))

    reader = InputReader(inputs, history.catalog.secret)
    encoded = encode_table(table, reader.readers, options)
    values = reader.standardise(encoded.rows())
    limit = TimeLimit(history.revision.version, layout)
    faults = _find_bad_times(values[:, inputs.index(layout.time)], layout, limit) | _find_bad_cells(encoded, reader)
    ids = None
    if all(find_column(name, table.columns) for name in id_fields):
        ids = read_table_ids(table, id_fields, faults, fault_limit=MAX_FAULTS)
    if faults:
        raise invalid_rows(table, faults)

    label_column = find_column(target, table.columns) or find_column("label", table.columns)
    outcomes = _read_outcomes(table, label_column, history.revision.compiled_policy.classes, options)
    warnings = list(table.warnings)
    if ids is None:
        warnings.append(_build_no_ids_warning(id_fields))
    if layout.outcome_delay is not None and label_column is None:
        warnings += _warn_of_no_labels(target, has_ids=ids is not None)
    return build_past_records(history.catalog, values, outcomes, ids, limit), warnings


def _find_bad_cells(encoded: EncodedTable, reader: InputReader) -> dict[int, Fault]:
    faults: dict[int, Fault] = {}
    for index, is_bad in encoded.bad.items():
        feature = reader.readers[index].feature
        for row in np.flatnonzero(is_bad)[:MAX_FAULTS].tolist():
            detail = f"{encoded.describe_bad_cell(row, index, feature)} Correct it."
            faults.setdefault(row, Fault(pointer("records", row, feature.name), detail))
    return faults


def _find_bad_times(times: Floats, layout: History, limit: TimeLimit) -> dict[int, Fault]:
    name = layout.time.feature.name
    faults = {}
    for row in np.flatnonzero(~(times <= limit.now()))[:MAX_FAULTS].tolist():
        problem = "has no value" if np.isnan(times[row]) else "is far in the future"
        faults[row] = Fault(pointer("records", row, name), f"{quote(name)} {problem}. Correct it, or remove the row.")
    return faults


def _read_outcomes(table: RawTable, column: str | None, classes: tuple[str, ...], options: ReadOptions) -> Ints:
    if column is None:
        return np.full(table.rows, UNKNOWN)
    labels = read_labels(table, [column], classes, options)
    outcome_by_label = {label: outcome_of(label, classes) for label in set(labels)}
    return np.array([outcome_by_label[label] for label in labels], np.int64)


def _warn_of_no_labels(target: str, *, has_ids: bool) -> list[Notice]:
    remedy = "Report them as outcomes, by id." if has_ids else "Send it again with that column, once they are known."
    cause = f"The table has no column {quote(target)}, and the version reads past outcomes."
    return [Notice("no_labels", cause, remedy=remedy, parts={"column": clip(target)})]


def _build_no_ids_warning(id_fields: tuple[str, ...]) -> Notice:
    return Notice(
        "no_ids",
        f"The table lacks {quote_all(id_fields)}, so its records have no ids. Outcomes and erasures cannot find them, "
        "and one that is then scored counts again.",
        remedy="If they have ids, send it again with those under that name. Each record still counts once.",
        parts={"columns": clip_all(id_fields)},
    )
