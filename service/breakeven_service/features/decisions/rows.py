"""Inserts decisions into the log, and finds the earlier ones that have their ids."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, select

from breakeven_service.db.bulk_rows import in_chunks
from breakeven_service.db.decision_ids import has_id_in
from breakeven_service.db.lease import SELECT_CHANGE_MARK
from breakeven_service.db.log_time import POSTGRESQL_CLOCK
from breakeven_service.db.models import DecisionRow


class NewDecision(msgspec.Struct, gc=False):
    """A row to insert into `decisions`. The fields are named after its columns.

    It has no `decided_at`, which is read from the clock once the table is locked (see `db/log_time.py`).
    """

    log_id: int
    id: str
    revision: int
    entry: bytes
    record: bytes | None


class StoredDecision(msgspec.Struct, gc=False):
    """As much of an earlier decision as it takes to replay it."""

    revision: int
    entry: bytes


StoredById = dict[str, StoredDecision]

_COLUMNS = ", ".join(NewDecision.__struct_fields__)
# Its parameter is the change mark that must still stand, or null for any.
_IF_MARK_STANDS = f"WHERE coalesce(coalesce(({SELECT_CHANGE_MARK}), 0) = {{parameter}}, TRUE)"
_SQLITE_CONDITION = _IF_MARK_STANDS.format(parameter="?")
_POSTGRESQL_CONDITION = _IF_MARK_STANDS.format(parameter="%b::bigint")
_SQLITE_INSERT = f"INSERT OR IGNORE INTO decisions (decided_at, {_COLUMNS}) SELECT ?, * FROM "
_SQLITE_ROW = "(?,?,?,?,?)"
_POSTGRESQL_INSERT = (
    f"INSERT INTO decisions (decided_at, {_COLUMNS}) SELECT (SELECT ({POSTGRESQL_CLOCK} * 1e6)::bigint), * "
    "FROM unnest(%b::int[], %b::text[], %b::int[], %b::bytea[], %b::bytea[]) "
    f"{_POSTGRESQL_CONDITION} ON CONFLICT DO NOTHING"
)

_primary_key = attrgetter("log_id", "id")


def insert_decisions(connection: Connection, decisions: list[NewDecision], change_mark: int | None) -> bool:
    """Inserts the decisions whose ids are free, and returns whether those were all.

    With a `change_mark`, it inserts none once that has been replaced.
    """
    ordered = sorted(decisions, key=_primary_key)  # writers that lock ids in the same order cannot deadlock
    insert_rows = _insert_into_sqlite if connection.dialect.name == "sqlite" else _insert_into_postgresql
    return sum(insert_rows(connection, chunk, change_mark) for chunk in in_chunks(ordered)) == len(decisions)


def _insert_into_sqlite(connection: Connection, decisions: Sequence[NewDecision], change_mark: int | None) -> int:
    """Inserts with one statement of many rows, because `executemany` takes the GIL back for every row."""
    rows = ",".join([_SQLITE_ROW] * len(decisions))
    statement = f"{_SQLITE_INSERT}(VALUES {rows}) {_SQLITE_CONDITION}"
    values = (time.time_ns() // 1000, *chain.from_iterable(map(astuple, decisions)), change_mark)
    return connection.exec_driver_sql(statement, values).rowcount


def _insert_into_postgresql(connection: Connection, decisions: Sequence[NewDecision], change_mark: int | None) -> int:
    """Inserts with one statement, which takes an array for each column."""
    rows = map(astuple, decisions)
    columns = tuple(list(column) for column in zip(*rows, strict=True))
    return connection.exec_driver_sql(_POSTGRESQL_INSERT, (*columns, change_mark)).rowcount


def find_earlier_decisions(connection: Connection, requests: list[list[NewDecision]]) -> list[StoredById]:
    """For each request, the decisions that have its ids: those stored, and those of a request ahead of it.

    A request ahead of it counts only if that one has no earlier decisions itself, and so is about to be stored.
    """
    ids_by_log: dict[int, list[str]] = defaultdict(list)
    for decision in chain.from_iterable(requests):
        ids_by_log[decision.log_id].append(decision.id)
    known_by_log = {log_id: _read_stored(connection, log_id, ids) for log_id, ids in ids_by_log.items()}

    answers = []
    for decisions in requests:
        earlier = {}
        for decision in decisions:
            known = known_by_log[decision.log_id]
            if decision.id in known:
                earlier[decision.id] = known[decision.id]
        if not earlier:
            for decision in decisions:
                known_by_log[decision.log_id][decision.id] = StoredDecision(decision.revision, decision.entry)
        answers.append(earlier)
    return answers


def _read_stored(connection: Connection, log_id: int, ids: list[str]) -> StoredById:
    """The stored decisions of one log that have any of these ids."""
    columns = select(DecisionRow.id, DecisionRow.revision, DecisionRow.entry)
    stored = {}
    for some_ids in in_chunks(ids):
        query = columns.where(has_id_in(connection.dialect, log_id, some_ids))
        for decision_id, revision, entry in connection.execute(query):
            stored[decision_id] = StoredDecision(revision, entry)
    return stored
