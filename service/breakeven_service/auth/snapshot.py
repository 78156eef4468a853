"""A worker's view of keys and policies, under a short lease that a background poll renews.

A lease runs from the start of the poll that gave it, and a writer waits a lease's length before it answers
(see `live_change`). So no request needs the database, and none sees a state older than an acknowledged write.
"""

import asyncio
import logging
import threading
import time
from dataclasses import dataclass, replace

from sqlalchemy import PoolProxiedConnection, select
from sqlalchemy.orm import Session

from breakeven.errors import Unavailable
from breakeven_service.auth.caller import FIRST_ADMIN, Caller, hash_of
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import database_reason
from breakeven_service.db.lease import CHANGES, LEASE_SECONDS
from breakeven_service.db.models import KeyRow, PolicyRow, RevisionRow, VersionRow

log = logging.getLogger("breakeven")

_POLL_SECONDS = LEASE_SECONDS / 2.5
_POLL_TIMEOUT_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    callers: dict[str, Caller]  # by the hash of the key
    has_keys: bool  # revoked ones count: revoking the last key must not open the server
    revisions: dict[str, int]  # by policy
    stale: bool = False


class SnapshotCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)  # its own connections, which no busy route can exhaust
        self._connection: PoolProxiedConnection | None = None
        self._changes: object = None
        self._lease: tuple[Snapshot, float] = Snapshot(callers={}, has_keys=True, revisions={}), -float("inf")
        self._failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_polling, name="lease", daemon=True)

    def start(self) -> Snapshot:
        self._poll()
        self._thread.start()
        return self._lease[0]

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_POLL_TIMEOUT_SECONDS)
        self._disconnect()
        self._database.close()

    def leased(self) -> Snapshot | None:
        snapshot, until = self._lease
        return snapshot if time.monotonic() < until else None

    async def current(self) -> Snapshot:
        return self.leased() or await self.refreshed()

    async def refreshed(self) -> Snapshot:
        """Waits for the next poll. Only if that fails is the last snapshot given, marked stale."""
        asked = time.monotonic()
        while self._lease[1] <= asked and not self._failing:
            if time.monotonic() > asked + _POLL_TIMEOUT_SECONDS:
                self._failing = True
            await asyncio.sleep(0.002)
        snapshot, until = self._lease
        if until > asked:
            return snapshot
        if asked - until > self._settings.max_stale_seconds:
            raise Unavailable(
                "database_unavailable", "The database has been out of reach for too long to trust what was loaded."
            )
        return replace(snapshot, stale=True)

    def _keep_polling(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._poll()
            except Exception as error:  # whatever it was, the next poll must still come
                if not self._failing:
                    log.error("The database failed, so answers are marked stale: %s", database_reason(error))
                self._failing = True
                self._disconnect()

    def _poll(self) -> None:
        started = time.monotonic()
        # The driver is called directly: this runs all the time, and takes the interpreter from requests.
        self._connection = self._connection or self._database.engine.raw_connection()
        cursor = self._connection.cursor()
        cursor.execute(f"SELECT last FROM counters WHERE name = '{CHANGES}'")
        changes = cursor.fetchall()
        self._connection.rollback()
        snapshot = self._lease[0] if changes == self._changes else self._load()
        self._changes, self._lease = changes, (snapshot, started + LEASE_SECONDS)
        if self._failing:
            log.info("The database answers again.")
            self._failing = False

    def _load(self) -> Snapshot:
        with self._database.read() as session:
            keys = session.scalars(select(KeyRow)).all()
            revisions = dict(session.execute(select(PolicyRow.name, PolicyRow.revision)).all())
            callers = {key.sha256: _caller(session, key) for key in keys if key.revoked_at is None}
        if first := self._settings.api_key:
            callers[hash_of(first.get_secret_value().strip().encode())] = FIRST_ADMIN
        return Snapshot(callers=callers, has_keys=bool(keys or callers), revisions=revisions)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.invalidate()


def _caller(session: Session, key: KeyRow) -> Caller:
    caller = Caller.of(key.name, key.scopes.split())
    if key.policies is None:
        return caller
    policies = frozenset(key.policies.split())
    is_live = (PolicyRow.name == RevisionRow.policy) & (PolicyRow.revision == RevisionRow.number)
    used = select(VersionRow.model).join(RevisionRow).join(PolicyRow, is_live).where(PolicyRow.name.in_(policies))
    return replace(
        caller, policies=policies, models=frozenset(session.scalars(used) if "read" in caller.scopes else ())
    )
