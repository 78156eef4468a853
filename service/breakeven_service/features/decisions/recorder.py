"""Stores decisions by group commit: the requests that arrive during one commit share the next."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.features.decisions.commit_guard import CommitGuard, Origin, OriginsRefused
from breakeven_service.features.decisions.commits import Undecided, commit_decisions, decide_and_commit
from breakeven_service.features.decisions.history_decisions import HistoryPolicy
from breakeven_service.features.decisions.rows import NewDecision, StoredById

_GROUP_ROWS = 5_000  # a group takes no further request once it has this many
_TIMEOUT_SECONDS = 10.0
_SLOWEST_ROWS_PER_SECOND = 5_000  # a large group gets that much more time


class _PendingRequest(NamedTuple):
    """One request's decisions, and the future on which it awaits the answer of `Recorder.store`."""

    decisions: list[NewDecision]
    origin: Origin
    undecided: Undecided | None
    answer: asyncio.Future[StoredById]

    @property
    def history_policy(self) -> HistoryPolicy | None:
        return None if self.undecided is None else self.undecided.policy


class Recorder:
    """Writes a worker's decisions to the log, on a thread and a connection of its own. Call it from the event loop."""

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)  # not the app's pool, so that no busy route can hold it up
        self._connection: Connection | None = None
        self._guard = CommitGuard()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="recorder")
        self._pending: deque[_PendingRequest] = deque()
        self._drain_task: asyncio.Task[None] | None = None

    def store(
        self, decisions: list[NewDecision], origin: Origin, undecided: Undecided | None = None
    ) -> asyncio.Future[StoredById]:
        """Stores all of a request's decisions, or none. They must be of one log, and their ids must differ.

        The future gives the earlier decisions that have any of those ids. Only if there are none was anything stored.
        It raises if, at the commit, the revision of `origin` is gone or its key is revoked.
        """
        loop = asyncio.get_running_loop()
        request = _PendingRequest(decisions, origin, undecided, loop.create_future())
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
        """The first pending request, and those that can share its commit.

        With history, those are of its revision. One that repeats an id waits, since the first has no decision yet.
        """
        policy = self._pending[0].history_policy
        group = []
        passed_over = []
        ids: set[str] = set()
        row_count = 0
        while self._pending and row_count < _GROUP_ROWS:
            request = self._pending.popleft()
            own_ids = () if policy is None else [decision.id for decision in request.decisions]
            if request.history_policy is policy and ids.isdisjoint(own_ids):
                group.append(request)
                ids.update(own_ids)
                row_count += len(request.decisions)
            else:
                passed_over.append(request)
        self._pending.extendleft(reversed(passed_over))
        return group

    async def _store_group(self, group: list[_PendingRequest]) -> None:
        """Commits a group, and gives each of its requests the answer or the error, unless it was cancelled."""
        timeout_seconds = _TIMEOUT_SECONDS + sum(len(request.decisions) for request in group) / _SLOWEST_ROWS_PER_SECOND
        try:
            async with asyncio.timeout(timeout_seconds):
                answers = await asyncio.wrap_future(self._thread.submit(self._commit_or_reconnect, group))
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

    def _commit_or_reconnect(self, group: list[_PendingRequest]) -> list[StoredById]:
        """Commits, and tries once more if the connection had died while it was idle."""
        try:
            return self._commit_or_disconnect(group)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
        return self._commit_or_disconnect(group)

    def _commit_or_disconnect(self, group: list[_PendingRequest]) -> list[StoredById]:
        """Commits. A connection that has failed is not kept, because the next group would fail on it too."""
        try:
            return self._commit(group)
        except Exception:
            self._disconnect()
            raise

    def _commit(self, group: list[_PendingRequest]) -> list[StoredById]:
        if self._connection is None:
            self._connection = self._connect()
        requests = [request.decisions for request in group]
        origins = {request.origin for request in group}
        if group[0].undecided is None:
            return commit_decisions(self._connection, self._guard, requests, origins)
        records = [request.undecided for request in group if request.undecided is not None]
        return decide_and_commit(self._connection, self._guard, requests, records, origins)

    def _connect(self) -> Connection:
        connection = self._database.engine.connect()
        if self._database.is_sqlite:
            # Random ids each touch another page of the index. Cache those pages, and seldom copy them out of the WAL.
            connection.exec_driver_sql("PRAGMA cache_size = -48000")  # negative for KiB
            connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 8000")  # in pages
            # A statement that may fail half way first copies each page that it changes, by default to a file.
            connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
        return connection

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.invalidate()
            connection.close()
