"""A history's records as arrays, and their rows in the database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sqlalchemy import ColumnElement, Connection, select

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.history.aggregator import UNKNOWN
from breakeven_service.db.bulk_rows import BulkTable
from breakeven_service.db.models import HistoryRecordRow
from breakeven_service.features.history_state.catalog import NO_ACTION, AssumedOutcomes, Catalog

RECORDS_PER_TRANSACTION = 10_000
WITHDRAWN = -2  # an outcome that was taken back. It counts as `UNKNOWN`, but no stored file brings it back

_TABLE = BulkTable(
    HistoryRecordRow.__tablename__,
    owner="history_id",
    column_types={"id": "text", "time": "float8", "inputs": "bytea", "action": "text", "outcome": "int2"},
)
_FLOAT = np.dtype("<f8")
_MISSING_VALUE = np.array(np.nan, _FLOAT).tobytes()


@dataclass(frozen=True)
class Records:
    """Some records of one history. `values` is (records, the catalog's inputs), and `outcomes` are as reported."""

    ids: list[str]
    times: Floats
    values: Floats
    actions: list[str]
    outcomes: Ints

    @classmethod
    def build(
        cls, catalog: Catalog, ids: list[str], values: Floats, outcomes: Ints, actions: list[str] | None = None
    ) -> Self:
        """Records whose time is the first that they have. Versions seldom differ in the field of their time."""
        times = np.full(len(ids), np.nan)
        for column, each in enumerate(catalog.inputs):
            if each.role == "time":
                times = np.where(np.isnan(times), values[:, column], times)
        return cls(ids, times, values, [NO_ACTION] * len(ids) if actions is None else actions, outcomes)

    @classmethod
    def from_rows(cls, rows: Sequence[Any], catalog: Catalog) -> Self:
        ids, times, inputs, actions, outcomes = zip(*rows, strict=True) if rows else [()] * 5
        width = len(catalog.inputs)
        padded = [each + _MISSING_VALUE * (width - len(each) // _FLOAT.itemsize) for each in inputs]
        values = np.frombuffer(bytearray().join(padded), _FLOAT).reshape(len(rows), width)
        return cls(list(ids), np.array(times, np.float64), values, list(actions), np.array(outcomes, np.int64))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [record_id for part in parts for record_id in part.ids],
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.values for part in parts]),
            [action for part in parts for action in part.actions],
            np.concatenate([part.outcomes for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, selection: Flags | Ints | Sequence[int] | slice) -> "Records":
        indices = np.arange(len(self))[selection].tolist()
        ids = [self.ids[index] for index in indices]
        actions = [self.actions[index] for index in indices]
        return Records(ids, self.times[indices], self.values[indices], actions, self.outcomes[indices])

    def outcomes_under(self, assumed: AssumedOutcomes) -> Ints:
        """Each record's reported outcome, or else the one that is assumed after its action."""
        if not assumed:
            return np.maximum(self.outcomes, UNKNOWN)
        assumed_by_action = dict(assumed)
        if_unreported = np.array([assumed_by_action.get(action, UNKNOWN) for action in self.actions], np.int64)
        return np.where(self.outcomes <= UNKNOWN, if_unreported, self.outcomes)


def read_records(connection: Connection, catalog: Catalog, ids: Sequence[str]) -> Records:
    """The stored records that have any of these ids, in no order."""
    return Records.from_rows(list(_TABLE.select(connection, ", ".join(_TABLE.column_types), catalog.id, ids)), catalog)


def read_next_records(
    connection: Connection, catalog: Catalog, after_id: str, *conditions: ColumnElement[bool]
) -> Records:
    """A transaction's worth of the records that meet `conditions`, in the order of their ids."""
    columns = [HistoryRecordRow.__table__.c[name] for name in _TABLE.column_types]
    query = select(*columns).where(HistoryRecordRow.history_id == catalog.id, HistoryRecordRow.id > after_id)
    rows = connection.execute(query.where(*conditions).order_by(HistoryRecordRow.id).limit(RECORDS_PER_TRANSACTION))
    return Records.from_rows(rows.all(), catalog)


def scan_records(connection: Connection, catalog: Catalog, *conditions: ColumnElement[bool]) -> Iterator[Records]:
    """All the records that meet `conditions`, a chunk at a time."""
    after_id = ""
    while records := read_next_records(connection, catalog, after_id, *conditions):
        yield records
        after_id = records.ids[-1]


def write_records(connection: Connection, catalog: Catalog, records: Records, *, replace: bool) -> int:
    """Returns how many it wrote. Without `replace`, it leaves out those whose ids are taken."""
    data = records.values.astype(_FLOAT, copy=False).tobytes()
    row_bytes = _FLOAT.itemsize * records.values.shape[1]
    inputs = [data[start : start + row_bytes] for start in range(0, len(data), row_bytes)]
    columns = (records.ids, records.times.tolist(), inputs, records.actions, records.outcomes.tolist())
    return _TABLE.insert(connection, catalog.id, columns, replace=replace)


def delete_records(connection: Connection, history_id: int, ids: Sequence[str]) -> None:
    _TABLE.delete(connection, history_id, ids)
