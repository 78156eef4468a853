"""A worker's snapshot of the keys and live revisions, held under a short lease that a background poll renews.

A lease runs from the start of the poll that gave it, and a writer waits a lease's length before it answers
(see `db/lease.py`). So no request needs the database, and none sees a state older than an acknowledged write.
"""

import asyncio
import math
import threading
import time
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import PoolProxiedConnection, select
from sqlalchemy.orm import Session

from breakeven.errors import Unavailable
from breakeven_service.auth.caller import FIRST_ADMIN, Caller, hash_key
from breakeven_service.core.context import Credential
from breakeven_service.core.logs import log
from breakeven_service.core.settings import Settings
from breakeven_service.db.counters import is_blank
from breakeven_service.db.database import Database
from breakeven_service.db.errors import loggable_reason
from breakeven_service.db.lease import LEASE_SECONDS, SELECT_CHANGE_MARK, read_change_mark
from breakeven_service.db.models import AuditRow, KeyRow, PolicyRow, RevisionRow, VersionRow
from breakeven_service.db.revision_ids import IS_LIVE, RevisionId

_POLL_SECONDS = LEASE_SECONDS / 2.5  # so that one late poll does not let the lease run out
_POLL_TIMEOUT_SECONDS = 2.0
_WAIT_STEP_SECONDS = 0.002

_LIVE_REVISIONS = (
    select(RevisionRow.policy, RevisionRow.number, RevisionRow.created_at, VersionRow.model)
    .join_from(RevisionRow, VersionRow)
    .join(PolicyRow, IS_LIVE)
)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The keys and each policy's live revision. It is `stale` if the database could not confirm it."""

    callers: dict[str, Caller]  # by the hash of the key
    has_keys: bool  # revoked ones count: revoking the last key must not open the server
    revisions: dict[str, RevisionId]  # by policy
    stale: bool = False


class _Lease(NamedTuple):
    """One value, so that the polling thread replaces both parts at once."""

    snapshot: Snapshot
    expires_at: float  # on the clock of `time.monotonic`


class _AuditPosition(NamedTuple):
    """An entry of the audit trail. If the database no longer has it, it has gone back to an earlier state."""

    number: int
    at: datetime


class SnapshotCache:
    """Holds the latest snapshot, and polls the database from a thread of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)  # its own connections, which no busy route can exhaust
        self._connection: PoolProxiedConnection | None = None
        self._loaded_mark: int | None = None  # the change mark of the snapshot; None if it must be loaded anyway
        self._newest_entry: _AuditPosition | None = None  # when the snapshot was loaded
        self._has_seen_data = False
        self._inode: int | None = None  # of SQLite's file, at the first poll
        self._lease = _Lease(Snapshot(callers={}, has_keys=True, revisions={}), expires_at=-math.inf)
        self._is_failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_polling, name="lease", daemon=True)

    def start(self) -> Snapshot:
        """Loads the first snapshot, and starts polling."""
        self._poll()
        self._thread.start()
        return self._lease.snapshot

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_POLL_TIMEOUT_SECONDS)
        self._disconnect()
        self._database.close()

    def leased(self) -> Snapshot | None:
        """The snapshot, if its lease still runs."""
        snapshot, expires_at = self._lease
        return snapshot if time.monotonic() < expires_at else None

    async def current(self) -> Snapshot:
        """The leased snapshot, or else a refreshed one."""
        return self.leased() or await self.refreshed()

    async def refreshed(self) -> Snapshot:
        """Waits for the next poll. Only if that fails is the last snapshot given, marked stale."""
        asked_at = time.monotonic()
        while self._lease.expires_at <= asked_at and not self._is_failing:
            if time.monotonic() > asked_at + _POLL_TIMEOUT_SECONDS:
                self._is_failing = True
            await asyncio.sleep(_WAIT_STEP_SECONDS)
        snapshot, expires_at = self._lease
        if expires_at > asked_at:
            return snapshot
        if asked_at - expires_at > self._settings.max_stale_seconds:
            raise Unavailable(
                "database_unavailable", "The database has been out of reach for too long to trust what was loaded."
            )
        return replace(snapshot, stale=True)

    def _keep_polling(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._poll()
            except Exception as error:  # whatever it was, the next poll must still come
                if not self._is_failing:
                    log.error("The database failed, so answers are marked stale: %s", loggable_reason(error))
                self._is_failing = True
                self._disconnect()

    def _poll(self) -> None:
        """Renews the lease, on a new snapshot if anything has changed."""
        started = time.monotonic()
        self._check_is_same_file()
        has_changed = self._poll_change_mark() != self._loaded_mark or self._have_policies_appeared()
        snapshot = self._load_snapshot() if has_changed else self._lease.snapshot
        self._lease = _Lease(snapshot, expires_at=started + LEASE_SECONDS)
        if self._is_failing:
            log.info("The database answers again.")
            self._is_failing = False

    def _check_is_same_file(self) -> None:
        """Takes a SQLite file that was deleted or replaced for one that is out of reach.

        Open connections would go on using the old file, and all that they wrote would be lost.
        """
        if self._database.file is None:
            return
        inode = self._database.file.stat().st_ino
        if self._inode is None:
            self._inode = inode
        elif inode != self._inode:
            raise Unavailable("database_unavailable", "The database's file was replaced.", remedy="Restart the server.")

    def _poll_change_mark(self) -> int:
        """Calls the driver directly, because this runs all the time and takes the interpreter from requests."""
        if self._connection is None:
            self._connection = self._database.engine.raw_connection()
        cursor = self._connection.cursor()
        cursor.execute(SELECT_CHANGE_MARK)
        rows = cursor.fetchall()
        self._connection.rollback()
        return int(rows[0][0]) if rows else 0

    def _have_policies_appeared(self) -> bool:
        """pg_restore fills a table at a time, so the change mark can be back before the policies that it stands for."""
        if self._lease.snapshot.revisions:
            return False
        with self._database.engine.connect() as connection:
            return connection.execute(_LIVE_REVISIONS.limit(1)).first() is not None

    def _load_snapshot(self) -> Snapshot:
        """Reads everything in one transaction, and in the same few queries however many keys and policies there are."""
        with self._database.read() as session:
            self._check_not_emptied(session)
            self._log_if_gone_back(session)
            mark = read_change_mark(session.connection())
            keys = session.scalars(select(KeyRow)).all()
            live = session.execute(_LIVE_REVISIONS).all()
        revisions = {row.policy: RevisionId(row.policy, row.number, row.created_at) for row in live}
        model_by_policy = {row.policy: row.model for row in live}
        callers = {key.sha256: _build_caller(key, model_by_policy) for key in keys if key.revoked_at is None}
        if self._settings.api_key:
            callers[hash_key(self._settings.api_key.get_secret_value().strip().encode())] = FIRST_ADMIN
        self._loaded_mark = mark
        return Snapshot(callers=callers, has_keys=bool(keys or callers), revisions=revisions)

    def _check_not_emptied(self, session: Session) -> None:
        """Takes a database that has lost everything for one that is out of reach, as it is about to be restored.

        Believing it would turn every answer into a 404, and open a server on loopback to callers with no key.
        """
        if not is_blank(session):
            self._has_seen_data = True
        elif self._has_seen_data:
            raise Unavailable(
                "database_unavailable",
                "The database is empty, and was not before.",
                remedy="Restore a backup into it, or restart the server to begin afresh.",
            )

    def _log_if_gone_back(self, session: Session) -> None:
        seen = self._newest_entry
        if seen is not None and session.scalar(select(AuditRow.at).where(AuditRow.number == seen.number)) != seen.at:
            log.warning(
                "The database has gone back to a state before %s, by a restore or a failover. "
                "Check its policies, and revoke again the keys that were revoked since.",
                seen.at.isoformat(timespec="seconds"),
            )
        newest = session.execute(select(AuditRow.number, AuditRow.at).order_by(AuditRow.number.desc()).limit(1)).first()
        self._newest_entry = None if newest is None else _AuditPosition(newest.number, newest.at)

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        self._loaded_mark = None  # the next connection may reach another database
        if connection is not None:
            connection.invalidate()


def _build_caller(key: KeyRow, model_by_policy: dict[str, str]) -> Caller:
    """A key's holder. A limited key with the scope `read` may read about the models that its policies now use."""
    caller = Caller.with_scopes(key.name, Credential("database", key.sha256), key.scope_list)
    policies = key.policy_list
    if policies is None:
        return caller
    models: frozenset[str] = frozenset()
    if "read" in caller.scopes:
        models = frozenset(model_by_policy[policy] for policy in policies if policy in model_by_policy)
    return replace(caller, policies=frozenset(policies), models=models)
