"""Makes a history's records of the rows of a table."""

import time
from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision_log.kept_records import read_kept_records
from breakeven.history.aggregator import NEGATIVE, POSITIVE, UNKNOWN
from breakeven.model.form import History, HistoryInput
from breakeven.tables.labels import class_index
from breakeven.tables.table import Table
from breakeven_service.db.models import VersionRow
from breakeven_service.features.history_state.catalog import Catalog
from breakeven_service.features.history_state.matching import make_up_ids
from breakeven_service.features.history_state.records import Records

_MIN_SECONDS_AHEAD = 366 * 86_400  # appointments and due dates lie ahead with good reason


class TimeLimit:
    """The latest time that a history takes of a record: a year, or a horizon, past both today and the training rows."""

    def __init__(self, version: VersionRow, history: History | None) -> None:
        self.last_trained = 0.0
        self._seconds_ahead: float = _MIN_SECONDS_AHEAD
        if history is not None:
            last_time = version.details["validation"].get("last_time") or 0.0
            self.last_trained = last_time * history.time.seconds_per_unit
            self._seconds_ahead = max(_MIN_SECONDS_AHEAD, history.horizon)

    def now(self) -> float:
        return max(time.time(), self.last_trained) + self._seconds_ahead


def outcome_of(label: str | None, classes: tuple[str, ...]) -> int:
    """A label as a history keeps it."""
    if label is None:
        return UNKNOWN
    return POSITIVE if class_index(label, classes, at="") == len(classes) - 1 else NEGATIVE


def build_past_records(
    catalog: Catalog,
    values: Floats,
    outcomes: Ints,
    ids: list[str] | None,
    limit: TimeLimit,
    actions: list[str] | None = None,
) -> Records:
    """The rows that have a time within the limit. Without `ids`, or where one is empty, a row gets a made-up one."""
    ids = [""] * len(values) if ids is None else list(ids)
    nameless = [index for index, record_id in enumerate(ids) if not record_id]
    for index, made_up in zip(nameless, make_up_ids(values[nameless]), strict=True):
        ids[index] = made_up
    records = Records.build(catalog, ids, values, outcomes, actions)
    return records.take(np.asarray(records.times <= limit.now()))


def read_kept_inputs(records: list[bytes], inputs: Sequence[HistoryInput]) -> Table:
    """The fields of kept records that a history reads. What is absent or unreadable is missing."""
    features = {each.feature.name: each.feature for each in inputs}
    types = {name: feature.type for name, feature in features.items()}
    notations = {name: feature.notation for name, feature in features.items() if feature.notation is not None}
    return read_kept_records(records, types, required=(), notations=notations, optional=types)
