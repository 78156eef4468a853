"""Stores decisions in groups: requests that arrive during one commit share the next."""

import asyncio
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.models import DecisionRow

NewDecision = tuple[int, str, int, int, bytes, bytes | None]  # in the order of `_COLUMNS`
Stored = dict[str, tuple[int, bytes]]  # by id: the revision and the entry

_COLUMNS = "log_id, id, revision, decided_at, entry, record"
_TYPES = ("int", "text", "int", "bigint", "bytea", "bytea")
_INTO_POSTGRESQL = (
    f"INSERT INTO decisions ({_COLUMNS}) SELECT * FROM unnest({', '.join(f'%b::{kind}[]' for kind in _TYPES)}) "
    "ON CONFLICT DO NOTHING"
)
_GROUP_ROWS = 5_000
_STATEMENT_ROWS = 2_000
_TIMEOUT_SECONDS = 10.0
_ROWS_A_SECOND = 5_000  # more time for a large request


class _Request(NamedTuple):
    decisions: list[NewDecision]
    answer: asyncio.Future[Stored]


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)  # its own connection, which no busy route can hold up
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="recorder")
        self._waiting: deque[_Request] = deque()
        self._draining: asyncio.Task[None] | None = None

    def store(self, decisions: list[NewDecision]) -> asyncio.Future[Stored]:
        """Stores all of one log's `decisions`, whose ids differ; or none, and gives those that were there already."""
        loop = asyncio.get_running_loop()
        self._waiting.append(request := _Request(decisions, loop.create_future()))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return request.answer

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()
        self._database.close()

    async def _drain(self) -> None:
        while self._waiting:
            group, rows = [], 0
            while self._waiting and rows < _GROUP_ROWS:
                group.append(self._waiting.popleft())
                rows += len(group[-1].decisions)
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS + rows / _ROWS_A_SECOND):
                    answers = await asyncio.wrap_future(
                        self._thread.submit(self._commit, [each.decisions for each in group])
                    )
                for request, stored in zip(group, answers, strict=True):
                    if not request.answer.done():
                        request.answer.set_result(stored)
            except Exception as error:
                for request in group:
                    if not request.answer.done():
                        request.answer.set_exception(error)
        self._draining = None

    def _commit(self, requests: list[list[NewDecision]]) -> list[Stored]:
        try:
            return self._committed(requests)
        except DBAPIError as error:
            self._disconnect()
            if not error.connection_invalidated:
                raise
        return self._committed(requests)  # the connection had died while it was idle

    def _committed(self, requests: list[list[NewDecision]]) -> list[Stored]:
        connection = self._connection = self._connection or self._connect()
        answers: list[Stored] = [{} for _ in requests]
        new = list(chain.from_iterable(requests))
        while True:
            if self._database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if self._inserted(connection, new) == len(new):
                connection.commit()
                return answers
            connection.rollback()  # some id is taken, and ids are mostly new, so it was not looked for first
            answers, new = _sorted_out(connection, requests)
            connection.rollback()

    def _inserted(self, connection: Connection, decisions: list[NewDecision]) -> int:
        decisions.sort(key=lambda each: each[:2])  # writers that lock ids in one order cannot deadlock
        count = 0
        for start in range(0, len(decisions), _STATEMENT_ROWS):
            some = decisions[start : start + _STATEMENT_ROWS]
            if self._database.is_sqlite:
                # One statement, because executemany takes the interpreter back for every row.
                statement = f"INSERT OR IGNORE INTO decisions ({_COLUMNS}) VALUES " + ",".join(
                    ["(?,?,?,?,?,?)"] * len(some)
                )
                count += connection.exec_driver_sql(statement, tuple(chain.from_iterable(some))).rowcount
            else:
                count += connection.exec_driver_sql(
                    _INTO_POSTGRESQL, tuple(map(list, zip(*some, strict=True)))
                ).rowcount
        return count

    def _connect(self) -> Connection:
        connection = self._database.engine.connect()
        if self._database.is_sqlite:  # random ids touch a page of the index each: hold those, and copy them back seldom
            connection.exec_driver_sql("PRAGMA cache_size = -16000")
            connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 8000")
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.invalidate()
            connection.close()


def _sorted_out(connection: Connection, requests: list[list[NewDecision]]) -> tuple[list[Stored], list[NewDecision]]:
    """Each request's answer, and the decisions of those that meet no stored id and none of an earlier request."""
    ids: dict[int, list[str]] = defaultdict(list)
    for log_id, decision_id, *_ in chain.from_iterable(requests):
        ids[log_id].append(decision_id)
    known: dict[tuple[int, str], tuple[int, bytes]] = {}
    for log_id, own in ids.items():
        stored = select(DecisionRow.id, DecisionRow.revision, DecisionRow.entry).where(DecisionRow.log_id == log_id)
        for start in range(0, len(own), _STATEMENT_ROWS):
            rows = connection.execute(stored.where(DecisionRow.id.in_(own[start : start + _STATEMENT_ROWS])))
            known |= {(log_id, decision_id): (revision, entry) for decision_id, revision, entry in rows}
    answers: list[Stored] = []
    new: list[NewDecision] = []
    for decisions in requests:
        answers.append({each[1]: known[each[:2]] for each in decisions if each[:2] in known})
        if not answers[-1]:
            known |= {each[:2]: (each[2], each[4]) for each in decisions}
            new += decisions
    return answers, new
