"""Stores decisions by group commit: the requests that arrive during one commit share the next."""

import asyncio
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple
from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import has_id_in
from breakeven_service.db.lease import SELECT_CHANGE_MARK
from breakeven_service.db.log_time import POSTGRESQL_CLOCK
from breakeven_service.db.models import DecisionRow
from breakeven_service.features.decisions.commit_guard import CommitGuard, Origin, OriginsRefused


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

_GROUP_ROWS = 5_000  # a group takes no further request once it has this many
_ROWS_PER_STATEMENT = 2_000
_TIMEOUT_SECONDS = 10.0
_SLOWEST_ROWS_PER_SECOND = 5_000  # a large group gets that much more time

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


class _PendingRequest(NamedTuple):
    """One request's decisions, and the future on which it awaits the answer of `Recorder.store`."""

    decisions: list[NewDecision]
    origin: Origin
    answer: asyncio.Future[StoredById]


class Recorder:
    """Writes a worker's decisions to the log, on a thread and a connection of its own. Call it from the event loop."""

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)  # not the app's pool, so that no busy route can hold it up
        self._connection: Connection | None = None
        self._guard = CommitGuard()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="recorder")
        self._pending: deque[_PendingRequest] = deque()
        self._drain_task: asyncio.Task[None] | None = None

    def store(self, decisions: list[NewDecision], origin: Origin) -> asyncio.Future[StoredById]:
        """Stores all of a request's decisions, or none. They must be of one log, and their ids must differ.

        The future gives the earlier decisions that have any of those ids. Only if there are none was anything stored.
        It raises if, at the commit, the revision of `origin` is gone or its key is revoked.
        """
        loop = asyncio.get_running_loop()
        request = _PendingRequest(decisions, origin, loop.create_future())
        self._pending.append(request)
        if self._drain_task is None:
            self._drain_task = loop.create_task(self._drain())
        return request.answer

    def close(self) -> None:
        """Waits for the commit that is under way, and disconnects."""
        self._thread.shutdown()
        self._disconnect()
        self._database.close()

    # On the event loop.

    async def _drain(self) -> None:
        """Commits one group after another, until no request is pending."""
        while self._pending:
            await self._store_group(self._take_group())
        self._drain_task = None

    def _take_group(self) -> list[_PendingRequest]:
        group = []
        row_count = 0
        while self._pending and row_count < _GROUP_ROWS:
            request = self._pending.popleft()
            group.append(request)
            row_count += len(request.decisions)
        return group

    async def _store_group(self, group: list[_PendingRequest]) -> None:
        """Commits a group, and gives each of its requests the answer or the error, unless it was cancelled."""
        requests = [request.decisions for request in group]
        origins = {request.origin for request in group}
        timeout_seconds = _TIMEOUT_SECONDS + sum(map(len, requests)) / _SLOWEST_ROWS_PER_SECOND
        try:
            async with asyncio.timeout(timeout_seconds):
                answers = await asyncio.wrap_future(self._thread.submit(self._commit_or_reconnect, requests, origins))
        except OriginsRefused as refusal:
            self._refuse_or_requeue(group, refusal)
            return
        except Exception as error:
            for request in group:
                if not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request, answer in zip(group, answers, strict=True):
            if not request.answer.done():
                request.answer.set_result(answer)

    def _refuse_or_requeue(self, group: list[_PendingRequest], refusal: OriginsRefused) -> None:
        """Fails the requests that were refused. The others of their group come first in the next."""
        for request in reversed(group):
            if request.origin not in refusal.errors:
                self._pending.appendleft(request)
            elif not request.answer.done():
                request.answer.set_exception(refusal.errors[request.origin])

    # On the recorder's thread.

    def _commit_or_reconnect(self, requests: list[list[NewDecision]], origins: set[Origin]) -> list[StoredById]:
        """Commits, and tries once more if the connection had died while it was idle."""
        try:
            return self._commit_or_disconnect(requests, origins)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
        return self._commit_or_disconnect(requests, origins)

    def _commit_or_disconnect(self, requests: list[list[NewDecision]], origins: set[Origin]) -> list[StoredById]:
        """Commits. A connection that has failed is not kept, because the next group would fail on it too."""
        try:
            return self._commit(requests, origins)
        except Exception:
            self._disconnect()
            raise

    def _commit(self, requests: list[list[NewDecision]], origins: set[Origin]) -> list[StoredById]:
        """Stores the requests whose ids are all new, in one transaction. Returns each request's earlier decisions.

        Nearly all ids are new, so they are inserted without being looked up. If one turns out to be taken, the
        insert is rolled back, and tried again without the requests that have such an id.

        Nearly always, too, the guard has confirmed the origins. The first insert then checks that the change mark
        still stands, because a statement of its own would cost a tenth of the rate. Any later try asks the guard.
        """
        if self._connection is None:
            self._connection = self._connect()
        connection = self._connection
        answers: list[StoredById] = [{} for _ in requests]
        to_insert = list(chain.from_iterable(requests))
        change_mark = self._guard.mark_that_confirms(origins)
        while True:
            if self._database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if self._insert(connection, to_insert, change_mark) == len(to_insert):
                if change_mark is None:
                    self._guard.commit(connection, origins)
                else:
                    connection.commit()
                return answers
            change_mark = None
            connection.rollback()
            answers = _find_earlier_decisions(connection, requests)
            connection.rollback()  # ends the transaction that the look-up began
            to_insert = []
            for decisions, earlier in zip(requests, answers, strict=True):
                if not earlier:
                    to_insert += decisions

    def _insert(self, connection: Connection, decisions: list[NewDecision], change_mark: int | None) -> int:
        """Inserts the decisions whose ids are free, and returns how many those were. Sorts `decisions`.

        With a `change_mark`, it inserts none once that has been replaced.
        """
        decisions.sort(key=_primary_key)  # writers that lock ids in the same order cannot deadlock
        insert_rows = _insert_into_sqlite if self._database.is_sqlite else _insert_into_postgresql
        inserted = 0
        for start in range(0, len(decisions), _ROWS_PER_STATEMENT):
            inserted += insert_rows(connection, decisions[start : start + _ROWS_PER_STATEMENT], change_mark)
        return inserted

    def _connect(self) -> Connection:
        connection = self._database.engine.connect()
        if self._database.is_sqlite:
            # Random ids each touch another page of the index. Cache those pages, and seldom copy them out of the WAL.
            connection.exec_driver_sql("PRAGMA cache_size = -16000")  # negative for KiB
            connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 8000")  # in pages
        return connection

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.invalidate()
            connection.close()


def _insert_into_sqlite(connection: Connection, decisions: list[NewDecision], change_mark: int | None) -> int:
    """Inserts with one statement of many rows, because `executemany` takes the GIL back for every row."""
    rows = ",".join([_SQLITE_ROW] * len(decisions))
    statement = f"{_SQLITE_INSERT}(VALUES {rows}) {_SQLITE_CONDITION}"
    values = (time.time_ns() // 1000, *chain.from_iterable(map(astuple, decisions)), change_mark)
    return connection.exec_driver_sql(statement, values).rowcount


def _insert_into_postgresql(connection: Connection, decisions: list[NewDecision], change_mark: int | None) -> int:
    """Inserts with one statement, which takes an array for each column."""
    rows = map(astuple, decisions)
    columns = tuple(list(column) for column in zip(*rows, strict=True))
    return connection.exec_driver_sql(_POSTGRESQL_INSERT, (*columns, change_mark)).rowcount


def _find_earlier_decisions(connection: Connection, requests: list[list[NewDecision]]) -> list[StoredById]:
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
    for start in range(0, len(ids), _ROWS_PER_STATEMENT):
        query = columns.where(has_id_in(connection.dialect, log_id, ids[start : start + _ROWS_PER_STATEMENT]))
        for decision_id, revision, entry in connection.execute(query):
            stored[decision_id] = StoredDecision(revision, entry)
    return stored
