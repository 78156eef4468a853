"""A worker's snapshot of the keys and live revisions, held under a short lease that a background poll renews.

A lease runs from the start of the poll that gave it, and a writer waits a lease's length before it answers
(see `db/lease.py`). So no request needs the database, and none sees a state older than an acknowledged write.
"""

import asyncio
import math
import threading
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import PoolProxiedConnection, select
from sqlalchemy.orm import Session

from breakeven.errors import Unavailable
from breakeven_service.auth.caller import FIRST_ADMIN, Caller, hash_key
from breakeven_service.core.logs import log
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import loggable_reason
from breakeven_service.db.lease import CHANGE_COUNTER, LEASE_SECONDS
from breakeven_service.db.models import KeyRow, PolicyRow, RevisionRow, VersionRow

_POLL_SECONDS = LEASE_SECONDS / 2.5  # so that one late poll does not let the lease run out
_POLL_TIMEOUT_SECONDS = 2.0
_WAIT_STEP_SECONDS = 0.002


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The keys and each policy's live revision. It is `stale` if the database could not confirm it."""

    callers: dict[str, Caller]  # by the hash of the key
    has_keys: bool  # revoked ones count: revoking the last key must not open the server
    revisions: dict[str, int]  # by policy
    stale: bool = False


class _Lease(NamedTuple):
    """One value, so that the polling thread replaces both parts at once."""

    snapshot: Snapshot
    expires_at: float  # on the clock of `time.monotonic`


class SnapshotCache:
    """Holds the latest snapshot, and polls the database from a thread of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)  # its own connections, which no busy route can exhaust
        self._connection: PoolProxiedConnection | None = None
        self._loaded_at_change: int | None = None  # the change counter when the snapshot was loaded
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
        change = self._read_change_counter()
        snapshot = self._lease.snapshot if change == self._loaded_at_change else self._load_snapshot()
        self._loaded_at_change = change
        self._lease = _Lease(snapshot, expires_at=started + LEASE_SECONDS)
        if self._is_failing:
            log.info("The database answers again.")
            self._is_failing = False

    def _read_change_counter(self) -> int:
        """Calls the driver directly, because this runs all the time and takes the interpreter from requests."""
        if self._connection is None:
            self._connection = self._database.engine.raw_connection()
        cursor = self._connection.cursor()
        cursor.execute(f"SELECT last FROM counters WHERE name = '{CHANGE_COUNTER}'")
        rows = cursor.fetchall()
        self._connection.rollback()
        return int(rows[0][0]) if rows else 0

    def _load_snapshot(self) -> Snapshot:
        with self._database.read() as session:
            keys = session.scalars(select(KeyRow)).all()
            revisions = dict(session.execute(select(PolicyRow.name, PolicyRow.revision)).all())
            callers = {key.sha256: _load_caller(session, key) for key in keys if key.revoked_at is None}
        if self._settings.api_key:
            callers[hash_key(self._settings.api_key.get_secret_value().strip().encode())] = FIRST_ADMIN
        return Snapshot(callers=callers, has_keys=bool(keys or callers), revisions=revisions)

    def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.invalidate()


def _load_caller(session: Session, key: KeyRow) -> Caller:
    """A key's holder. A limited key with the scope `read` may read about the models that its policies now use."""
    caller = Caller.with_scopes(key.name, key.scope_list)
    if key.policy_list is None:
        return caller
    caller = replace(caller, policies=frozenset(key.policy_list))
    if "read" not in caller.scopes:
        return caller
    is_live = (PolicyRow.name == RevisionRow.policy) & (PolicyRow.revision == RevisionRow.number)
    live_models = select(VersionRow.model).join(RevisionRow).join(PolicyRow, is_live)
    return replace(caller, models=frozenset(session.scalars(live_models.where(PolicyRow.name.in_(key.policy_list)))))
